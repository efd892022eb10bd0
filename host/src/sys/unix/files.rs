//! Files' modes, owners and links.

use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use tempfile::NamedTempFile;

pub fn set_mode(path: &Path, mode_bits: u32) -> io::Result<()> {
    std::fs::set_permissions(path, Permissions::from_mode(mode_bits))
}

pub fn set_file_mode(file: &File, mode_bits: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode_bits))
}

/// Makes a file under a name that starts so, which is deleted unless it is put in another's place.
pub fn create_draft(folder: &Path, prefix: &str, mode_bits: u32) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(mode_bits)).tempfile_in(folder)
}

/// Gives a draft the name `path` in one step, whether or not a file is there.
pub fn put_in_place(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    Ok(draft.persist(path).map(drop)?)
}

/// Waits until the names in a folder are on the disk.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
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

/// Whether the system or the shell would run a file, given its name alone.
pub fn can_be_run(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.mode() & 0o111 != 0)
}

/// Deletes a file or a link.
pub fn remove_file(path: &Path) -> io::Result<()> {
    std::fs::remove_file(path)
}

/// Makes a link of the same kind as `model`. Its target need not exist yet.
pub fn link_like(_model: &Path, target: &Path, link: &Path) -> io::Result<()> {
    symlink(target, link)
}

/// Makes a file appear under another name too, without copying it.
pub fn link_file(original: &Path, link: &Path) -> io::Result<()> {
    symlink(original, link)
}

/// Deletes a folder with all that it holds, even where that is read-only, as Go's cache of modules is.
pub fn remove_tree(folder: &Path) -> io::Result<()> {
    if std::fs::remove_dir_all(folder).is_ok() {
        return Ok(());
    }
    let mut pending = vec![folder.to_owned()];
    while let Some(next) = pending.pop() {
        set_mode(&next, 0o700)?;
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

/// A file that no path leads to. Where it can be, it is kept in memory, which is quicker to set up.
pub fn nameless_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    if let Ok(file) = rustix::fs::memfd_create("context", rustix::fs::MemfdFlags::CLOEXEC) {
        return Ok(file.into());
    }
    tempfile::tempfile()
}
