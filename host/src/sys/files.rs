//! Files' modes, owners, links and locks, and paths as bytes.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// A time as seconds since 1970, and nanoseconds.
pub type FileTime = (i64, i64);

/// What the system knows of a file beyond what every system does.
pub trait FileStatus {
    fn inode(&self) -> u64;

    fn device(&self) -> u64;

    /// How many names the file has.
    fn link_count(&self) -> u64;

    /// Who may read, write and run it, as `chmod` counts.
    fn mode_bits(&self) -> u32;

    fn modified_time(&self) -> FileTime;

    /// When its content, name or mode last changed. No program can set this time.
    fn changed_time(&self) -> FileTime;

    fn is_executable(&self) -> bool {
        self.mode_bits() & 0o111 != 0
    }
}

impl FileStatus for Metadata {
    fn inode(&self) -> u64 {
        self.ino()
    }

    fn device(&self) -> u64 {
        self.dev()
    }

    fn link_count(&self) -> u64 {
        self.nlink()
    }

    fn mode_bits(&self) -> u32 {
        self.mode() & 0o7777
    }

    fn modified_time(&self) -> FileTime {
        (self.mtime(), self.mtime_nsec())
    }

    fn changed_time(&self) -> FileTime {
        (self.ctime(), self.ctime_nsec())
    }
}

pub fn permissions(mode_bits: u32) -> Permissions {
    Permissions::from_mode(mode_bits)
}

/// Creates a folder, and any parents, that only the user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Creates an empty file that only the user can read, unless there is one. An existing file is not even opened, as
/// closing it would free this process's locks on it.
pub fn create_private_file(path: &Path) -> io::Result<()> {
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Deletes a folder with all that it holds, even where that is read-only, as Go's cache of modules is.
pub fn remove_tree(folder: &Path) -> io::Result<()> {
    if std::fs::remove_dir_all(folder).is_ok() {
        return Ok(());
    }
    let mut pending = vec![folder.to_owned()];
    while let Some(next) = pending.pop() {
        std::fs::set_permissions(&next, permissions(0o700))?;
        let entries = next.read_dir()?.flatten();
        pending.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
    std::fs::remove_dir_all(folder)
}

pub fn have_same_owner(first: &Path, second: &Path) -> bool {
    let owner = |path: &Path| path.symlink_metadata().ok().map(|found| found.uid());
    owner(first) == owner(second)
}

/// Gives `target` the owner, the mode and the extended attributes of `source`.
pub fn copy_attributes(source: &File, target: &File) -> io::Result<()> {
    use xattr::FileExt;

    let found = source.metadata()?;
    std::os::unix::fs::fchown(target, Some(found.uid()), Some(found.gid()))?;
    target.set_permissions(found.permissions())?;
    for name in source.list_xattr().into_iter().flatten() {
        if let Some(value) = source.get_xattr(&name)? {
            target.set_xattr(&name, &value)?;
        }
    }
    Ok(())
}

/// It leaves the file's own position where it is.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

/// It leaves the file's own position where it is.
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// A path or a name from the bytes that git and our stores keep.
pub fn os_str(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

pub fn os_string(bytes: Vec<u8>) -> OsString {
    OsString::from_vec(bytes)
}

/// Locks one byte of a file, and waits for it if another process has it.
pub fn lock_byte(file: &File, byte: i64) -> io::Result<()> {
    set_lock(file, libc::F_SETLKW, libc::F_WRLCK as _, byte)
}

/// The same without waiting. Gives whether it got the lock.
pub fn try_lock_byte(file: &File, byte: i64) -> io::Result<bool> {
    match set_lock(file, libc::F_SETLK, libc::F_WRLCK as _, byte) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
        result => result.map(|()| true),
    }
}

pub fn unlock_byte(file: &File, byte: i64) -> io::Result<()> {
    set_lock(file, libc::F_SETLK, libc::F_UNLCK as _, byte)
}

/// rustix can lock only a whole file.
fn set_lock(file: &File, command: libc::c_int, kind: libc::c_short, byte: i64) -> io::Result<()> {
    let range = libc::flock { l_type: kind, l_whence: libc::SEEK_SET as _, l_start: byte, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open and `range` outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &range) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// A file that no path leads to. Where it can be, it is kept in memory, which is quicker to set up.
pub fn nameless_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    if let Ok(file) = rustix::fs::memfd_create("context", rustix::fs::MemfdFlags::CLOEXEC) {
        return Ok(file.into());
    }
    tempfile::tempfile()
}
