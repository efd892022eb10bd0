//! Windows has no overlay file system, so no folder has its marks.

use std::fs::Metadata;
use std::io;
use std::path::Path;

pub fn is_whiteout(_: &Metadata) -> bool {
    false
}

pub fn is_opaque(_: &Path) -> bool {
    false
}

pub fn make_whiteout(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
