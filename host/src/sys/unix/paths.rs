//! The forms that a path can take. Here a file has few names, so most of these change nothing.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The one absolute name of something that exists, with no link in it.
pub fn real_path(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

/// The system's own spelling of an absolute path that has no links or dots left, whether or not anything is there.
pub fn true_spelling(path: PathBuf) -> PathBuf {
    // A Mac's disk takes a name in any letter case.
    if !cfg!(target_os = "macos") {
        return path;
    }
    let respell = |existing: &Path| {
        let mut real = real_path(existing).ok()?;
        real.extend(path.strip_prefix(existing).ok()?);
        Some(real)
    };
    path.ancestors().find_map(respell).unwrap_or(path)
}

/// The path that the shell means by this text.
pub fn path_from_shell(text: &str) -> PathBuf {
    text.into()
}

/// Whether a path names a device or a part of a file in a way that could pass for an ordinary file.
pub fn is_special_name(_: &Path) -> bool {
    false
}

/// The other machine's share that a path is on. Merely looking at such a path has the system log in there.
pub fn network_share(_: &Path) -> Option<PathBuf> {
    None
}

/// For a special name, the ordinary file on this machine that it may open.
pub fn local_file_behind(_: &Path) -> Option<String> {
    None
}

/// A folder's path in the form in which other programs can start there.
pub fn path_for_programs(folder: &Path) -> PathBuf {
    folder.into()
}

/// Whether a name in the home folder is that of programs' own data, which may hold logins.
pub fn is_personal_name(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".") || cfg!(target_os = "macos") && name == "Library"
}

/// What follows `folder` in `path`, as `path_bytes` gives it. For paths that are both resolved, this is quicker than
/// `Path::strip_prefix`.
pub fn part_below<'a>(path: &'a Path, folder: &Path) -> Option<Cow<'a, [u8]>> {
    match path.as_os_str().as_bytes().strip_prefix(folder.as_os_str().as_bytes())? {
        rest @ [] | [b'/', rest @ ..] => Some(rest.into()),
        _ => None,
    }
}

/// A path as git and our stores keep it, with `/` between its parts.
pub fn path_bytes(path: &Path) -> Cow<'_, [u8]> {
    path.as_os_str().as_bytes().into()
}

pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// A path as people and models see it, with `/` between its parts.
pub fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
