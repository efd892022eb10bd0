//! Files' attributes, owners and links.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::os::windows::fs::{FileExt, FileTypeExt, symlink_dir, symlink_file};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::time::Duration;

use context_language::message;
use tempfile::NamedTempFile;
use windows_sys::Win32::Security::Authorization::{GetNamedSecurityInfoW, SE_FILE_OBJECT};
use windows_sys::Win32::Security::{EqualSid, OWNER_SECURITY_INFORMATION, PSID};
use windows_sys::Win32::Storage::FileSystem::{REPLACEFILE_IGNORE_MERGE_ERRORS, ReplaceFileW};

use super::calls::{Allocation, checked, wide};

const PROGRAM_ENDINGS: [&str; 6] = ["exe", "com", "cmd", "bat", "ps1", "vbs"];
/// A virus scanner or an indexer often has a new file open for a moment.
const RENAME_TRIES: usize = 10;
const RETRY_AFTER: Duration = Duration::from_millis(50);
const OWNER_MAY_WRITE: u32 = 0o200;

fn with_mode(mut permissions: Permissions, mode_bits: u32) -> Permissions {
    permissions.set_readonly(mode_bits & OWNER_MAY_WRITE == 0);
    permissions
}

pub fn set_mode(path: &Path, mode_bits: u32) -> io::Result<()> {
    let found = path.metadata()?;
    if found.is_dir() { Ok(()) } else { fs::set_permissions(path, with_mode(found.permissions(), mode_bits)) }
}

pub fn set_file_mode(file: &File, mode_bits: u32) -> io::Result<()> {
    file.set_permissions(with_mode(file.metadata()?.permissions(), mode_bits))
}

/// A new file has the access rights of its folder.
pub fn create_draft(folder: &Path, prefix: &str, _: u32) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(prefix).make_in(folder, |path| File::create_new(path))
}

/// The access rights and the streams of a file that is there are kept.
pub fn put_in_place(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    let is_read_only = draft.as_file().metadata()?.permissions().readonly();
    // Windows replaces a file only if neither is read-only, and only with one that is closed.
    let mut draft = draft.into_temp_path();
    set_mode(&draft, OWNER_MAY_WRITE)?;
    if path.is_symlink() {
        remove_file(path)?;
    }
    let earlier = path.symlink_metadata().ok().filter(fs::Metadata::is_file);
    if earlier.is_some() {
        set_mode(path, OWNER_MAY_WRITE)?;
    }
    let is_replaced = earlier.is_some() && replace(path, &draft).is_ok();
    if !is_replaced && let Err(error) = rename_patiently(&draft, path) {
        // A replacement can fail after it has removed the old file. Then the draft is the only copy.
        if earlier.is_some() && !path.exists() {
            draft.disable_cleanup(true);
            return Err(io::Error::other(message!("{error}. Its content is in {}", draft.display())));
        }
        return Err(error);
    }
    if is_read_only { set_mode(path, 0) } else { Ok(()) }
}

fn rename_patiently(from: &Path, to: &Path) -> io::Result<()> {
    for _ in 1..RENAME_TRIES {
        if fs::rename(from, to).is_ok() {
            return Ok(());
        }
        std::thread::sleep(RETRY_AFTER);
    }
    fs::rename(from, to)
}

fn replace(old: &Path, new: &Path) -> io::Result<()> {
    let [old, new] = [old, new].map(wide);
    // SAFETY: both names end in a NUL, and the rest may be null.
    checked(unsafe {
        ReplaceFileW(old.as_ptr(), new.as_ptr(), null(), REPLACEFILE_IGNORE_MERGE_ERRORS, null(), null())
    })
}

/// NTFS keeps names in its journal.
pub fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

/// All that lies in the user's profile is closed to other users.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

pub fn create_private_file(path: &Path) -> io::Result<()> {
    match File::create_new(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    let link = link.as_ref();
    link_like(&link.with_file_name("").join(&target), target.as_ref(), link)
}

/// A link needs Developer Mode or an administrator. Without those, a folder gets a junction.
pub fn link_like(model: &Path, target: &Path, link: &Path) -> io::Result<()> {
    // A link does not work with `/` in its target.
    let target: PathBuf = target.components().collect();
    if !model.is_dir() {
        return symlink_file(target, link);
    }
    symlink_dir(&target, link).or_else(|_| junction::create(link.with_file_name("").join(target), link))
}

/// Git Bash runs a script that has no ending too.
pub fn can_be_run(path: &Path) -> bool {
    path.extension().is_none_or(|own| PROGRAM_ENDINGS.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}

/// A link to a folder is itself a kind of folder here.
pub fn remove_file(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.file_type().is_symlink_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
}

/// Where links are not allowed, it is copied after all. A hard link would let a change reach the original.
pub fn link_file(original: &Path, link: &Path) -> io::Result<()> {
    symlink_file(original, link).or_else(|_| fs::copy(original, link).map(drop))
}

pub fn remove_tree(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder)
}

pub fn have_same_owner(first: &Path, second: &Path) -> bool {
    let (Some(first), Some(second)) = (Owner::of(first), Owner::of(second)) else { return false };
    // SAFETY: each id lives as long as its owner.
    unsafe { EqualSid(first.id, second.id) != 0 }
}

struct Owner {
    id: PSID,
    /// The id lies within this.
    descriptor: Allocation,
}

impl Owner {
    fn of(path: &Path) -> Option<Owner> {
        let mut owner = Owner { id: null_mut(), descriptor: Allocation::default() };
        // SAFETY: the name ends in a NUL, and the parts that we do not ask for may be null.
        let error = unsafe {
            GetNamedSecurityInfoW(
                wide(path).as_ptr(),
                SE_FILE_OBJECT,
                OWNER_SECURITY_INFORMATION,
                &mut owner.id,
                null_mut(),
                null_mut(),
                null_mut(),
                &mut owner.descriptor.0,
            )
        };
        (error == 0 && !owner.id.is_null()).then_some(owner)
    }
}

/// Here `put_in_place` carries them over.
pub fn copy_attributes(_: &File, _: &File) -> io::Result<()> {
    Ok(())
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    keeping_position(file, |file| file.seek_read(buffer, offset))
}

pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    keeping_position(file, |mut file| {
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)
    })
}

fn keeping_position<T>(mut file: &File, act: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
    let position = file.stream_position()?;
    let result = act(file);
    file.seek(SeekFrom::Start(position))?;
    result
}
