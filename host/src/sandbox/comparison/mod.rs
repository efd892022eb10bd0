//! Guards the settings that no mount covers. They are saved before a command and compared after it, and what is not
//! allowed is put back. Nothing is deleted: what the command made is renamed.

mod git_config;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::guards::set_aside;
use crate::log::OrLog;
use crate::project::files;
use crate::sys::{self, FileStatus};

const MAX_SAVED_BYTES: u64 = 4 << 20;
/// A file's time may not show a second change that comes this soon after the first.
const TIME_TO_SETTLE: Duration = Duration::from_secs(2);
/// Claude Code keeps whole checkouts here, which are no settings.
const CHECKOUTS: &str = ".claude/worktrees";

/// What a watched path is, which says how it may change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SettingsKind {
    Agent,
    /// The keys that run no program may change.
    GitConfig,
    /// These are hooks, and the files that point to a repository.
    GitFixed,
    /// It may come and go, but not turn into a pointer to another folder.
    GitFolder,
}

/// How far git's own work may change agents' settings, as when it switches to a branch that has others.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Leeway {
    #[default]
    None,
    /// A file may become what the current commit holds.
    Committed,
    /// Nothing but git has run.
    Anything,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SettingsChange {
    /// git has changed this file of an agent's settings, and that stands.
    Accepted(PathBuf),
    /// The path is as it was. What the command had made there now has the name `aside`.
    PutBack { path: PathBuf, aside: Option<PathBuf> },
    /// These keys of git's config are as they were.
    KeysPutBack(Vec<String>),
}

#[derive(Clone, Default)]
pub struct SavedSettings {
    watched: BTreeMap<PathBuf, SettingsKind>,
    /// A folder comes before what it holds.
    entries: BTreeMap<PathBuf, Entry>,
}

#[derive(Clone)]
struct Entry {
    kind: SettingsKind,
    content: Content,
    /// When it last changed, if that was long enough ago to go by.
    settled_at: Option<SystemTime>,
}

#[derive(Clone, PartialEq)]
enum Content {
    Folder,
    File {
        bytes: Arc<[u8]>,
        mode: u32,
    },
    Link(PathBuf),
    /// It is too large to save, or no regular file. It was last changed at this time.
    Unsaved(SystemTime),
}

impl SavedSettings {
    /// Files that have not changed since `earlier` are not read again.
    pub fn take(watched: &BTreeMap<PathBuf, SettingsKind>, earlier: &SavedSettings) -> SavedSettings {
        let mut entries = BTreeMap::new();
        let mut pending: Vec<_> = watched.iter().map(|(path, kind)| (path.clone(), *kind)).collect();
        while let Some((path, kind)) = pending.pop() {
            let Ok(found) = path.symlink_metadata() else { continue };
            if found.is_dir() && kind != SettingsKind::GitFolder && !path.ends_with(CHECKOUTS) {
                let children = path.read_dir().into_iter().flatten().flatten().map(|child| child.path());
                // `git init` fills the hooks folder with samples, which do nothing.
                let is_sample =
                    |child: &PathBuf| path.ends_with("hooks") && child.extension() == Some("sample".as_ref());
                pending.extend(children.filter(|child| !is_sample(child)).map(|child| (child, kind)));
            }
            let changed_at = sys::changed_at(&found);
            let content = match earlier.entries.get(&path) {
                Some(known) if known.settled_at == Some(changed_at) => known.content.clone(),
                _ => Content::read(&path, &found),
            };
            let is_settled = changed_at.elapsed().is_ok_and(|age| age > TIME_TO_SETTLE);
            entries.insert(path, Entry { kind, content, settled_at: is_settled.then_some(changed_at) });
        }
        SavedSettings { watched: watched.clone(), entries }
    }

    /// Saves the same paths as they are now.
    pub fn again(&self) -> SavedSettings {
        SavedSettings::take(&self.watched, self)
    }

    pub fn only_gits(mut self) -> SavedSettings {
        self.watched.retain(|_, kind| *kind != SettingsKind::Agent);
        self.entries.retain(|_, entry| entry.kind != SettingsKind::Agent);
        self
    }

    /// Puts back each change since the saving that is not allowed.
    pub fn enforce(&self, leeway: Leeway) -> Vec<SettingsChange> {
        let now = self.again();
        let paths: BTreeSet<_> = self.entries.keys().chain(now.entries.keys()).collect();
        let mut changes = Vec::new();
        for path in paths {
            let before = self.entries.get(path);
            if before.map(|entry| &entry.content) == now.entries.get(path).map(|entry| &entry.content) {
                continue;
            }
            // Behind a link, this would be another file. A repository that has gone needs no settings.
            let is_in_place = |folder: &Path| folder.canonicalize().is_ok_and(|real| real == folder);
            if let Some(entry) = before.or(now.entries.get(path))
                && path.parent().is_some_and(is_in_place)
            {
                changes.extend(now.settle(path, entry.kind, before.map(|entry| &entry.content), leeway));
            }
        }
        changes
    }

    /// Deals with one path that differs from how it was `before`.
    fn settle(
        &self,
        path: &Path,
        kind: SettingsKind,
        before: Option<&Content>,
        leeway: Leeway,
    ) -> Option<SettingsChange> {
        // Putting a folder back may have changed what is in it.
        let present = path.symlink_metadata().ok().map(|found| Content::read(path, &found));
        let is_about_folder = [before, present.as_ref()].iter().flatten().all(|content| **content == Content::Folder);
        match (kind, &present) {
            (SettingsKind::GitFolder, None | Some(Content::Folder)) => return None,
            (SettingsKind::GitConfig, Some(Content::File { bytes, .. })) => {
                let earlier = if let Some(Content::File { bytes, .. }) = before { &bytes[..] } else { &[] };
                // A config that git cannot read is put back whole.
                if let Ok(keys) = git_config::put_back_programs(path, earlier, bytes) {
                    return (!keys.is_empty()).then_some(SettingsChange::KeysPutBack(keys));
                }
            }
            // The files in a folder are judged one by one.
            (SettingsKind::Agent, _) if is_about_folder && leeway != Leeway::None => return None,
            (SettingsKind::Agent, _) if is_gits_work(path, present.as_ref(), leeway) => {
                return Some(SettingsChange::Accepted(path.into()));
            }
            (_, Some(Content::Folder)) if before.is_none() && !self.has_files_under(path) => return None,
            _ => {}
        }
        let aside = present.and_then(|_| set_aside(path));
        // A git folder cannot be made again from here.
        if let Some(before) = before.filter(|_| kind != SettingsKind::GitFolder) {
            before.restore(path).or_log("putting settings back");
        }
        Some(SettingsChange::PutBack { path: path.into(), aside })
    }

    fn has_files_under(&self, folder: &Path) -> bool {
        self.entries.iter().any(|(path, entry)| path.starts_with(folder) && entry.content != Content::Folder)
    }
}

impl Content {
    fn read(path: &Path, found: &Metadata) -> Content {
        if found.is_dir() {
            return Content::Folder;
        }
        if let Ok(target) = path.read_link() {
            return Content::Link(target);
        }
        if found.len() <= MAX_SAVED_BYTES
            && let Ok(bytes) = files::read(path)
        {
            return Content::File { bytes: bytes.into(), mode: found.mode_bits() };
        }
        Content::Unsaved(sys::changed_at(found))
    }

    fn restore(&self, path: &Path) -> io::Result<()> {
        match self {
            Content::Folder => fs::create_dir(path),
            Content::File { bytes, mode } => {
                fs::create_dir_all(path.parent().unwrap_or(path))?;
                io::Write::write_all(&mut fs::File::create_new(path)?, bytes)?;
                fs::set_permissions(path, sys::permissions(*mode))
            }
            Content::Link(target) => sys::symlink(target, path),
            Content::Unsaved(_) => Ok(()),
        }
    }
}

fn is_gits_work(path: &Path, present: Option<&Content>, leeway: Leeway) -> bool {
    if leeway != Leeway::Committed {
        return leeway == Leeway::Anything;
    }
    // git may have converted the line endings.
    let plain = |bytes: &[u8]| bytes.iter().copied().filter(|byte| *byte != b'\r').collect::<Vec<_>>();
    match (present, committed(path)) {
        (Some(Content::File { bytes, .. }), Some(committed)) => plain(bytes) == plain(&committed),
        (Some(Content::Link(target)), Some(committed)) => target.as_os_str().as_encoded_bytes() == committed,
        (present, committed) => present.is_none() && committed.is_none(),
    }
}

/// What the current commit holds at a path. This subcommand runs no program that a repository's config names.
fn committed(path: &Path) -> Option<Vec<u8>> {
    let mut name = std::ffi::OsString::from("HEAD:./");
    name.push(path.file_name()?);
    let mut git = Command::new("git");
    git.current_dir(path.parent()?).args(["cat-file", "blob"]).arg(name).env("GIT_NO_LAZY_FETCH", "1");
    let output = git.stdin(Stdio::null()).output().ok()?;
    output.status.success().then_some(output.stdout)
}
