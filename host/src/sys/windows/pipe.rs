//! Pipes from other processes. Windows cannot wait on an unnamed pipe without reading it, and a thread that read ahead
//! could not say when it has all that was written. So we look at intervals, which grow while nothing comes.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::System::Pipes::{CreatePipe, PeekNamedPipe};

use super::calls::{checked, owned};

/// A writer that fills the pipe must wait for our next look, so it is a large one.
const CAPACITY: usize = 1 << 20;
const BUFFER_BYTES: usize = 64 << 10;
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_millis(30);

pub fn pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let mut reader = null_mut();
    let mut writer = null_mut();
    // SAFETY: the call gives two new handles.
    unsafe {
        checked(CreatePipe(&mut reader, &mut writer, null(), CAPACITY as u32))?;
        Ok((owned(reader)?.into(), owned(writer)?.into()))
    }
}

/// How many bytes could be read now. It fails once the pipe is empty and has no writer, and for what is no pipe.
pub fn pending_bytes(pipe: impl AsHandle) -> io::Result<usize> {
    let mut count = 0;
    let handle = pipe.as_handle().as_raw_handle();
    // SAFETY: the handle is open, and all that we do not ask for may be null.
    checked(unsafe { PeekNamedPipe(handle, null_mut(), 0, null_mut(), &mut count, null_mut()) })?;
    Ok(count as usize)
}

pub struct Pipe {
    reader: PipeReader,
    buffer: Vec<u8>,
    pub is_open: bool,
}

impl Pipe {
    pub fn new(reader: PipeReader) -> io::Result<Self> {
        Ok(Pipe { reader, buffer: vec![0; BUFFER_BYTES], is_open: true })
    }

    pub async fn next(&mut self, take: impl FnOnce(&[u8])) {
        // A writer that never pauses must not keep the runtime from its other work.
        tokio::task::yield_now().await;
        let mut pause = SHORTEST_PAUSE;
        while self.is_open {
            if let bytes @ [_, ..] = self.read_pending() {
                return take(bytes);
            }
            if self.is_open {
                tokio::time::sleep(pause).await;
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    pub fn drain(&mut self, mut take: impl FnMut(&[u8])) {
        let mut taken = 0;
        while taken <= CAPACITY
            && let bytes @ [_, ..] = self.read_pending()
        {
            take(bytes);
            taken += bytes.len();
        }
    }

    fn read_pending(&mut self) -> &[u8] {
        let read = pending_bytes(&self.reader).and_then(|pending| match pending {
            0 => Ok(0),
            _ => self.reader.read(&mut self.buffer),
        });
        self.is_open &= read.is_ok();
        &self.buffer[..read.unwrap_or(0)]
    }
}
