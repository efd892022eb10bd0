//! Asks git what its commits hold at a path. These subcommands run no program that a repository's config names.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Stdio;
use std::time::SystemTime;

use crate::project::files;
use crate::project::repository::Repository;
use crate::sys::{self, FileStatus};

pub const CURRENT: &str = "HEAD";
/// This is what the latest merge wrote, conflicts included. Applying a stash is a merge too.
pub const LAST_MERGE: &str = "AUTO_MERGE";
/// This is where we were before the latest checkout, reset or commit.
const PREVIOUS: &str = "HEAD@{1}";

/// Whether a file is as the current commit of its repository has it.
pub fn is_committed(path: &Path) -> bool {
    files::read(path).is_ok_and(|bytes| holds(CURRENT, path, &bytes))
}

pub fn holds(revision: &str, path: &Path, bytes: &[u8]) -> bool {
    // git may have converted the line endings.
    let plain = |bytes: &[u8]| bytes.iter().copied().filter(|byte| *byte != b'\r').collect::<Vec<_>>();
    ask(&["cat-file", "blob"], revision, path).is_some_and(|committed| plain(&committed) == plain(bytes))
}

/// Whether git explains that a path is gone. Unless git is known to have run, it must have tracked the path before.
pub fn was_removed(path: &Path, has_git_run: bool) -> bool {
    let is_in = |revision| ask(&["cat-file", "-e"], revision, path).is_some();
    !is_in(CURRENT) && (has_git_run || is_in(PREVIOUS))
}

/// Whether git has stored the committed content of a file since `time`, as it does when that is added.
pub fn is_new(path: &Path, time: SystemTime) -> bool {
    let stored_at = || {
        let id = ask(&["rev-parse", "--verify"], CURRENT, path)?;
        let (folder, name) = str::from_utf8(&id).ok()?.trim().split_at_checked(2)?;
        let object = Repository::holding(path.parent()?)?.common.join("objects").join(folder).join(name);
        sys::metadata(object).ok().as_ref().map(FileStatus::changed_at)
    };
    stored_at().is_some_and(|stored_at| stored_at >= time)
}

fn ask(subcommand: &[&str], revision: &str, path: &Path) -> Option<Vec<u8>> {
    let name: OsString = [revision.as_ref(), OsStr::new(":./"), path.file_name()?].into_iter().collect();
    let mut git = crate::sys::processes::command("git");
    git.current_dir(path.parent()?).args(subcommand).arg(name).env("GIT_NO_LAZY_FETCH", "1");
    let output = git.stdin(Stdio::null()).output().ok()?;
    output.status.success().then_some(output.stdout)
}
