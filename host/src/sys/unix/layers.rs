//! The marks that Linux's overlay file system leaves in the folder that holds a layer's changes.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

/// Whether this entry says that the one of its name below has been deleted.
pub fn is_whiteout(found: &Metadata) -> bool {
    found.file_type().is_char_device() && found.rdev() == 0
}

/// Whether this folder replaces the one of its name below, instead of adding to it.
pub fn is_opaque(folder: &Path) -> bool {
    xattr::get(folder, "user.overlay.opaque").is_ok_and(|mark| mark.as_deref() == Some(b"y"))
}

#[cfg(target_os = "linux")]
pub fn make_whiteout(path: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, FileType, Mode, mknodat};

    Ok(mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}

#[cfg(not(target_os = "linux"))]
pub fn make_whiteout(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
