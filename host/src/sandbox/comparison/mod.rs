//! Guards the settings that no mount covers. They are saved before a command and compared after it, and what is not
//! allowed is put back. Nothing is deleted: what the command made is renamed.

mod commits;
mod git_config;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use commits::is_committed;

use super::guards::set_aside;
use crate::log::OrLog;
use crate::project::files;
use crate::sys::{self, FileStatus, Metadata, RealPath};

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
    /// A file may become what the current commit holds, if git had that before. A script or the user may have switched.
    #[default]
    Known,
    /// A file may become what the current commit holds, or what git has just merged.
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
    taken_at: Option<SystemTime>,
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
            let Ok(found) = sys::symlink_metadata(&path) else { continue };
            if found.is_dir() && kind != SettingsKind::GitFolder && !path.ends_with(CHECKOUTS) {
                let children = path.read_dir().into_iter().flatten().flatten().map(|child| child.path());
                // `git init` fills the hooks folder with samples, which do nothing.
                let is_sample =
                    |child: &PathBuf| path.ends_with("hooks") && child.extension() == Some("sample".as_ref());
                pending.extend(children.filter(|child| !is_sample(child)).map(|child| (child, kind)));
            }
            let changed_at = found.changed_at();
            let content = match earlier.entries.get(&path) {
                Some(known) if known.settled_at == Some(changed_at) => known.content.clone(),
                _ => Content::read(&path, &found),
            };
            let is_settled = changed_at.elapsed().is_ok_and(|age| age > TIME_TO_SETTLE);
            entries.insert(path, Entry { kind, content, settled_at: is_settled.then_some(changed_at) });
        }
        SavedSettings { watched: watched.clone(), entries, taken_at: Some(sys::file_clock()) }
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
            let is_in_place = |folder: &Path| folder.real_path().is_ok_and(|real| real == folder);
            if let Some(entry) = before.or(now.entries.get(path))
                && path.parent().is_some_and(is_in_place)
            {
                changes.extend(self.settle(path, entry.kind, &now, leeway));
            }
        }
        changes
    }

    /// Deals with one path that differs `now` from how it was saved.
    fn settle(&self, path: &Path, kind: SettingsKind, now: &SavedSettings, leeway: Leeway) -> Option<SettingsChange> {
        let before = self.entries.get(path).map(|entry| &entry.content);
        // Putting a folder back may have changed what is in it.
        let present = sys::symlink_metadata(path).ok().map(|found| Content::read(path, &found));
        match (kind, &present) {
            (SettingsKind::GitFolder, None | Some(Content::Folder)) => return None,
            (SettingsKind::GitConfig, Some(Content::File { bytes, .. })) => {
                let earlier = if let Some(Content::File { bytes, .. }) = before { &bytes[..] } else { &[] };
                // A config that git cannot read is put back whole.
                if let Ok(keys) = git_config::put_back_programs(path, earlier, bytes) {
                    return (!keys.is_empty()).then_some(SettingsChange::KeysPutBack(keys));
                }
            }
            (_, Some(Content::Folder)) if before.is_none() && now.files_under(path).next().is_none() => return None,
            // The files in it are judged one by one.
            (SettingsKind::Agent, Some(Content::Folder))
                if before.is_none()
                    && now.files_under(path).any(|(file, new)| self.is_gits_work(file, Some(new), leeway)) =>
            {
                return None;
            }
            (SettingsKind::Agent, present) if self.is_gits_work(path, present.as_ref(), leeway) => {
                return Some(SettingsChange::Accepted(path.into()));
            }
            _ => {}
        }
        let aside = present.and_then(|_| set_aside(path));
        // A git folder cannot be made again from here.
        if let Some(before) = before.filter(|_| kind != SettingsKind::GitFolder) {
            before.restore(path).or_log("putting settings back");
        }
        Some(SettingsChange::PutBack { path: path.into(), aside })
    }

    fn files_under(&self, folder: &Path) -> impl Iterator<Item = (&PathBuf, &Content)> {
        let entries = self.entries.iter().map(|(path, entry)| (path, &entry.content));
        entries.filter(move |(path, content)| path.starts_with(folder) && **content != Content::Folder)
    }

    fn is_gits_work(&self, path: &Path, present: Option<&Content>, leeway: Leeway) -> bool {
        let bytes = match present {
            _ if leeway == Leeway::Anything => return true,
            None => return commits::was_removed(path, leeway == Leeway::Committed),
            Some(Content::File { bytes, .. }) => bytes,
            Some(Content::Link(target)) => target.as_os_str().as_encoded_bytes(),
            Some(Content::Folder | Content::Unsaved(_)) => return false,
        };
        if leeway == Leeway::Committed {
            return commits::holds(commits::CURRENT, path, bytes) || commits::holds(commits::LAST_MERGE, path, bytes);
        }
        commits::holds(commits::CURRENT, path, bytes) && self.taken_at.is_some_and(|time| !commits::is_new(path, time))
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
        Content::Unsaved(found.changed_at())
    }

    fn restore(&self, path: &Path) -> io::Result<()> {
        match self {
            Content::Folder => fs::create_dir(path),
            Content::File { bytes, mode } => {
                fs::create_dir_all(path.parent().unwrap_or(path))?;
                io::Write::write_all(&mut fs::File::create_new(path)?, bytes)?;
                sys::set_mode(path, *mode)
            }
            Content::Link(target) => sys::symlink(target, path),
            Content::Unsaved(_) => Ok(()),
        }
    }
}
