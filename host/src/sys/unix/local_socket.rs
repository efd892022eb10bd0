//! Sockets between the user's own processes, each with a name in a private folder.

use std::io;
use std::os::unix::net;
use std::path::{Path, PathBuf};

pub use tokio::net::{UnixStream as Accepted, UnixStream as Stream};

/// Dropping it removes the socket's name.
pub struct Listener {
    socket: net::UnixListener,
    path: PathBuf,
}

/// A socket's address has room for about 100 bytes, so on Linux the folder is named by a descriptor.
fn with_address<T>(folder: &Path, name: &str, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    if !cfg!(target_os = "linux") {
        return act(&folder.join(name));
    }
    let folder = std::fs::File::open(folder)?;
    act(format!("/proc/self/fd/{}/{name}", std::os::fd::AsRawFd::as_raw_fd(&folder)).as_ref())
}

impl Listener {
    pub fn bind(folder: &Path, name: &str) -> io::Result<Listener> {
        super::files::create_private_dir(folder)?;
        // Others remove a name that refuses them, so it appears only once it is listening.
        let draft = format!(".{name}");
        let socket = with_address(folder, &draft, |address| net::UnixListener::bind(address))?;
        socket.set_nonblocking(true)?;
        let path = folder.join(name);
        std::fs::rename(folder.join(draft), &path)?;
        Ok(Listener { socket, path })
    }

    /// Waits for a connection from a process of this user. It is safe to cancel.
    pub async fn accept(&self) -> io::Result<Accepted> {
        let socket = tokio::net::UnixListener::from_std(self.socket.try_clone()?)?;
        loop {
            let (stream, _) = socket.accept().await?;
            if stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw()) {
                return Ok(stream);
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}

/// Connects to every socket in a folder, and removes those whose process is gone.
pub fn connect_all(folder: &Path) -> io::Result<Vec<Stream>> {
    let mut streams = Vec::new();
    for entry in folder.read_dir().into_iter().flatten() {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') {
            continue;
        }
        match with_address(folder, &name, |address| net::UnixStream::connect(address)) {
            Ok(stream) => {
                stream.set_nonblocking(true)?;
                streams.push(Stream::from_std(stream)?);
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                drop(std::fs::remove_file(folder.join(name)));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(streams)
}
