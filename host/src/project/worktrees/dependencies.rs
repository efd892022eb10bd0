//! Makes a project's ignored dependencies usable in a worktree, without copying them.

use std::fs;
use std::io;
use std::path::Path;

use crate::sys;

const NAMES: [&str; 5] = ["node_modules", "vendor", "deps", "Pods", "bower_components"];
/// Tools write to these, so each worktree has its own.
const CACHES: [&str; 5] = [".cache", ".vite", ".vite-temp", ".vitest", ".tmp"];

pub fn holds_dependencies(folder: &Path) -> bool {
    let is_environment = || ["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.join(mark).exists());
    !folder.is_symlink() && folder.is_dir() && (NAMES.iter().any(|name| folder.ends_with(name)) || is_environment())
}

/// A real folder of links. A relative link is copied as it is, so that a workspace's own package leads to the worktree's code.
pub fn link(original: &Path, copy: &Path) -> io::Result<()> {
    fs::create_dir_all(copy)?;
    for entry in fs::read_dir(original)? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        match path.read_link() {
            _ if CACHES.iter().any(|cache| name == *cache) || copy.join(&name).symlink_metadata().is_ok() => {}
            Ok(target) => sys::symlink(target, copy.join(name))?,
            Err(_) if (name == ".bin" || name.as_encoded_bytes().starts_with(b"@")) && path.is_dir() => {
                link(&path, &copy.join(name))?
            }
            Err(_) => sys::symlink(path, copy.join(name))?,
        }
    }
    Ok(())
}
