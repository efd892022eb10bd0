//! Named pipes between the user's own processes. Each has a file in a private folder, by which it is found.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::Duration;

use tokio::net::windows::named_pipe::{ClientOptions, ServerOptions};
pub use tokio::net::windows::named_pipe::{NamedPipeClient as Stream, NamedPipeServer as Accepted};
use tokio::sync::Mutex;
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;

use super::calls::{Allocation, checked, wide};
use super::processes::is_running;

/// Only the pipe's owner may open it. By default, every user could read from it.
const FOR_OWNER_ONLY: &str = "D:P(A;;GA;;;OW)";
/// A pipe is busy from one client's arrival until the server is ready for the next.
const RETRY_AFTER: Duration = Duration::from_millis(10);
const MOST_TRIES: usize = 200;

pub struct Listener {
    name: String,
    /// The instance of the pipe that the next client gets.
    waiting: Mutex<Accepted>,
    file: PathBuf,
}

fn address(name: &str) -> String {
    format!(r"\\.\pipe\context-code-{name}")
}

fn create_instance(name: &str, is_first: bool) -> io::Result<Accepted> {
    let mut descriptor = Allocation::default();
    let text = wide(FOR_OWNER_ONLY);
    // SAFETY: the text ends in a NUL, and the descriptor outlives the call that reads it.
    unsafe {
        let parse = ConvertStringSecurityDescriptorToSecurityDescriptorW;
        checked(parse(text.as_ptr(), SDDL_REVISION_1, &mut descriptor.0, null_mut()))?;
        let mut attributes = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor.0,
            bInheritHandle: 0,
        };
        let mut options = ServerOptions::new();
        options.first_pipe_instance(is_first).reject_remote_clients(true);
        options.create_with_security_attributes_raw(address(name), (&raw mut attributes).cast())
    }
}

impl Listener {
    pub fn bind(folder: &Path, name: &str) -> io::Result<Listener> {
        fs::create_dir_all(folder)?;
        let name = format!("{name}.{}", std::process::id());
        let waiting = Mutex::new(create_instance(&name, true)?);
        let file = folder.join(&name);
        fs::write(&file, "")?;
        Ok(Listener { name, waiting, file })
    }

    pub async fn accept(&self) -> io::Result<Accepted> {
        let mut waiting = self.waiting.lock().await;
        waiting.connect().await?;
        Ok(std::mem::replace(&mut waiting, create_instance(&self.name, false)?))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        fs::remove_file(&self.file).ok();
    }
}

pub fn connect_all(folder: &Path) -> io::Result<Vec<Stream>> {
    let mut streams = Vec::new();
    for entry in folder.read_dir().into_iter().flatten() {
        let name = entry?.file_name().to_string_lossy().into_owned();
        // Once its process is gone, any user could make a pipe of that name.
        let is_alive = name.rsplit('.').next().and_then(|process| process.parse().ok()).is_some_and(is_running);
        match if is_alive { connect(&name) } else { Err(io::ErrorKind::NotFound.into()) } {
            Ok(stream) => streams.push(stream),
            // It was started by an administrator, and we were not.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => drop(fs::remove_file(folder.join(name))),
            Err(error) => return Err(error),
        }
    }
    Ok(streams)
}

fn connect(name: &str) -> io::Result<Stream> {
    let open = || ClientOptions::new().open(address(name));
    for _ in 1..MOST_TRIES {
        match open() {
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY as i32) => std::thread::sleep(RETRY_AFTER),
            opened => return opened,
        }
    }
    open()
}
