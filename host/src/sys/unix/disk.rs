//! What file systems offer beyond reading and writing.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use context_language::message;
use rustix::fs::{Access, SeekFrom};

use crate::sys::status::to_system_time;

/// Opens a regular file for reading. It follows no link, and does not wait on a pipe that has taken the file's place.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other(message!("it is not a regular file"))) }
}

/// Makes a new file that shares the blocks of `source`. It fails where the file system cannot do that.
#[cfg(target_os = "linux")]
pub fn clone_file(source: &File, target: &Path) -> io::Result<()> {
    let clone = File::options().write(true).create_new(true).mode(0o600).open(target)?;
    if let Err(error) = rustix::fs::ioctl_ficlone(&clone, source) {
        std::fs::remove_file(target)?;
        return Err(error.into());
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn clone_file(source: &File, target: &Path) -> io::Result<()> {
    Ok(rustix::fs::fclonefileat(source, rustix::fs::CWD, target, rustix::fs::CloneFlags::empty())?)
}

/// The parts of a file that are not holes.
pub fn data_ranges(file: &File, length: u64) -> Vec<Range<u64>> {
    let mut ranges = Vec::new();
    let mut position = 0;
    while position < length {
        let start = match rustix::fs::seek(file, SeekFrom::Data(position)) {
            Ok(start) => start.min(length),
            Err(rustix::io::Errno::NXIO) => break,
            Err(_) => position,
        };
        let hole = rustix::fs::seek(file, SeekFrom::Hole(start)).ok().filter(|hole| *hole > start);
        position = hole.unwrap_or(length).min(length);
        ranges.push(start..position);
    }
    ranges
}

/// How many bytes a file takes on the disk. For a sparse file that is less than its length.
pub fn allocated_bytes(found: &Metadata) -> u64 {
    found.len().min(found.blocks().saturating_mul(512))
}

/// How many more bytes the user may write to the disk that holds `path`.
pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// A time that no later change to a file is dated before. Linux dates files by a clock that lags the exact one.
pub fn file_clock() -> SystemTime {
    #[cfg(target_os = "linux")]
    let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    #[cfg(not(target_os = "linux"))]
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
    to_system_time((now.tv_sec, now.tv_nsec))
}

/// Whether we may list a folder and look at what it holds.
pub fn can_list(folder: &Path, found: &Metadata) -> bool {
    const EVERYONE_MAY_LIST: u32 = 0o555;
    found.mode() & EVERYONE_MAY_LIST == EVERYONE_MAY_LIST
        || rustix::fs::access(folder, Access::READ_OK | Access::EXEC_OK).is_ok()
}
