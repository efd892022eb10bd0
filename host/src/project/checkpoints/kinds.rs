//! The kinds of path that checkpoints treat in a way of their own.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::version::Version;
use crate::project::ignores::Ignores;
use crate::sys;

/// Tools make these again by themselves.
const CACHES: [&str; 4] = ["__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"];
/// These are never anyone's own work either.
const INSTALLED: [&str; 3] = ["node_modules", ".tox", ".gradle"];
/// These hold dependencies or build output, if they are ignored.
const USUALLY_GENERATED: [&str; 19] = [
    "target",
    "build",
    "dist",
    "out",
    "bin",
    "obj",
    "vendor",
    "deps",
    "_build",
    "coverage",
    "Pods",
    ".build",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".cache",
    ".terraform",
    ".yarn",
    ".dart_tool",
];
/// SQLite keeps a database in a file, and in others whose names add one of these to it.
const DATABASE_SUFFIXES: [&str; 4] = ["", "-journal", "-shm", "-wal"];
/// A SQLite database's length is a whole number of pages, which are a multiple of this.
const SMALLEST_PAGE: u64 = 512;

/// Whether a folder holds dependencies or build output, which can be made again.
pub fn is_generated(folder: &Path, ignores: &Ignores) -> bool {
    let name = folder.file_name().and_then(OsStr::to_str).unwrap_or_default();
    let holds = |mark: &str| folder.join(mark).exists();
    let is_environment = name.contains("env") && (holds("pyvenv.cfg") || holds("conda-meta"));
    let is_output = USUALLY_GENERATED.contains(&name) && (holds("CACHEDIR.TAG") || ignores.names_folder(folder));
    is_cache(folder) || INSTALLED.contains(&name) || is_environment || is_output
}

/// The names of the repositories that lie directly in a generated folder. People keep clones there, and work in them.
pub fn clones_in(folder: &Path) -> Vec<OsString> {
    if !USUALLY_GENERATED.iter().any(|name| folder.ends_with(name)) {
        return Vec::new();
    }
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.filter(|entry| entry.path().join(".git").exists()).map(|entry| entry.file_name()).collect()
}

pub fn is_cache(folder: &Path) -> bool {
    CACHES.iter().any(|name| folder.ends_with(name))
}

/// Tells which of git's folders a path is in.
#[derive(Clone, Default)]
pub struct GitFolders {
    /// A linked worktree's repository need not be called `.git`.
    pub shared: Option<PathBuf>,
}

impl GitFolders {
    pub fn holding<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_git = |folder: &&Path| folder.ends_with(".git") || self.shared.as_deref() == Some(folder);
        path.ancestors().filter(is_git).last()
    }

    /// If a path is a git object, or is or lies in a folder of those, this gives the repository's folder.
    pub fn repository_of_object<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let Some(git) = self.holding(path) else {
            return object_name(path).and(path.ancestors().nth(3));
        };
        let objects =
            path.ancestors().take_while(|above| *above != git).filter(|above| above.ends_with("objects")).last()?;
        // A branch may be called `objects` too.
        objects.parent().filter(|_| !objects.strip_prefix(git).is_ok_and(|rest| rest.iter().any(|part| part == "refs")))
    }

    pub fn is_index(&self, path: &Path) -> bool {
        path.ends_with("index") && self.holding(path).is_some()
    }
}

/// For a loose git object or a pack's file, its path within `objects`, and the kind of hash that it is named by.
pub fn object_name(path: &Path) -> Option<(String, gix_hash::Kind)> {
    let folder = path.parent().filter(|folder| holds_objects(folder))?.file_name()?.to_str()?;
    let name = path.file_name()?.to_str()?;
    let hash = match name.strip_prefix("pack-") {
        Some(rest) => rest.split_once('.')?.0.to_owned(),
        None => format!("{folder}{name}"),
    };
    let id = gix_hash::ObjectId::from_hex(hash.as_bytes()).ok()?;
    Some((format!("{folder}/{name}"), id.kind()))
}

pub fn holds_objects(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    let is_named_so = name == b"pack" || name.len() == 2 && name.iter().all(u8::is_ascii_hexdigit);
    is_named_so && folder.parent().is_some_and(|above| above.ends_with("objects"))
}

/// The main file of the SQLite database that `path` would be a part of.
pub fn database_of(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_encoded_bytes();
    let main = DATABASE_SUFFIXES[1..].iter().find_map(|suffix| bytes.strip_suffix(suffix.as_bytes()));
    main.map_or(path, |main| sys::path_from_bytes(main))
}

pub fn database_files(main: &Path) -> [PathBuf; 4] {
    DATABASE_SUFFIXES.map(|suffix| {
        let mut name = main.as_os_str().to_owned();
        name.push(suffix);
        name.into()
    })
}

/// Taking some other file for a database does no harm, so its length is test enough and nothing need be read.
pub fn may_be_database(version: &Version) -> bool {
    match version {
        Version::File { length, .. } => *length > 0 && length % SMALLEST_PAGE == 0,
        Version::Unsaved { .. } => true,
        _ => false,
    }
}

/// Merely reading a database changes this file, and SQLite makes it again when it is missing or stale.
pub fn is_shared_memory(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"-shm")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_told_from_the_rest_of_a_repository() {
        let git = GitFolders { shared: Some("/bare".into()) };
        let loose = format!("/p/remote.git/objects/ab/{}", "c".repeat(38));
        let cases = [
            ("/p/.git/objects", true),
            ("/p/.git/objects/info/commit-graph", true),
            ("/p/.git/modules/lib/objects/pack/multi-pack-index", true),
            ("/p/.git/lfs/objects/ab/cd/abcd", true),
            ("/bare/objects/pack", true),
            (&loose, true),
            ("/p/.git/refs/heads/objects/new", false),
            ("/p/src/objects/ab/player.py", false),
            ("/objects/.git/HEAD", false),
        ];
        for (path, expected) in cases {
            assert_eq!(git.repository_of_object(path.as_ref()).is_some(), expected, "{path}");
        }
    }
}
