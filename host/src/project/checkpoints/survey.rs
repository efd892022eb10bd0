//! One walk over a project: the files that a checkpoint covers, and a stamp that shows when one changes.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ignore::gitignore::Gitignore;
use ignore::{DirEntry, WalkBuilder, WalkState};

use crate::conversation::lock;

pub const MOST_FILES: usize = 1_000_000;
/// Never anyone's own work.
const INSTALLED: [&str; 7] =
    ["node_modules", "__pycache__", ".tox", ".gradle", ".mypy_cache", ".pytest_cache", ".ruff_cache"];
/// Dependencies or build output, if they are ignored.
const GENERATED: &str = "target build dist out bin obj vendor deps _build coverage Pods .build .next .nuxt .svelte-kit .cache .terraform .yarn .dart_tool";
/// A file changed this recently could change again within the clock's tick, and keep its stamp.
const SETTLING_SECONDS: i64 = 2;

pub struct Survey {
    /// A stamp of 0 matches nothing.
    pub stamps: HashMap<OsString, i64>,
    /// Whether the walk stopped at [`MOST_FILES`].
    pub overflowed: bool,
}

impl Survey {
    pub fn of(roots: &[PathBuf], skipped: &Path) -> Survey {
        let (stamps, now) = (Mutex::new(HashMap::new()), jiff::Timestamp::now().as_second());
        let (mut walk, skipped) = (WalkBuilder::new(&roots[0]), skipped.to_owned());
        roots[1..].iter().fold(&mut walk, |walk, root| walk.add(root));
        walk.standard_filters(false)
            .filter_entry(move |entry| !is_folder(entry) || !(entry.path() == skipped || is_generated(entry.path())));
        walk.build_parallel().run(|| {
            Box::new(|entry| {
                let Some(entry) = entry.ok().filter(|entry| !is_folder(entry)) else { return WalkState::Continue };
                let Some(found) = entry.metadata().ok().filter(|found| found.is_file() || found.is_symlink()) else {
                    return WalkState::Continue;
                };
                let stamp =
                    [found.ctime(), found.ctime_nsec(), found.mtime_nsec(), found.ino() as i64, found.len() as i64];
                let stamp =
                    stamp.iter().fold(0i64, |mixed, part| (mixed ^ part).wrapping_mul(0x100_0000_01b3).rotate_left(29));
                let mut stamps = lock(&stamps);
                stamps.insert(entry.into_path().into(), if now - found.ctime() < SETTLING_SECONDS { 0 } else { stamp });
                if stamps.len() > MOST_FILES { WalkState::Quit } else { WalkState::Continue }
            })
        });
        let stamps = std::mem::take(&mut *lock(&stamps));
        Survey { overflowed: stamps.len() > MOST_FILES, stamps }
    }
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn is_generated(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_str().unwrap_or_default();
    let is_marked = |mark| folder.join(mark).exists();
    let is_usual = GENERATED.split(' ').any(|usual| usual == name);
    INSTALLED.contains(&name)
        || name.contains("env") && (is_marked("pyvenv.cfg") || is_marked("conda-meta"))
        || is_usual && !is_in_git(folder) && (is_marked("CACHEDIR.TAG") || is_ignored(folder, true))
}

pub fn is_in_git(path: &Path) -> bool {
    memchr::memmem::find(path.as_os_str().as_encoded_bytes(), b"/.git/").is_some()
}

/// Asked of few paths, so the ignore files are read each time.
pub fn is_ignored(path: &Path, is_folder: bool) -> bool {
    for folder in path.ancestors().skip(1) {
        let rules = Gitignore::new(folder.join(".gitignore")).0;
        let verdict = rules.matched_path_or_any_parents(path, is_folder);
        if !verdict.is_none() || folder.join(".git").exists() {
            return verdict.is_ignore();
        }
    }
    false
}
