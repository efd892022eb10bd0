//! What a worktree has changed in its dependencies, and how that is carried to later worktrees and to the user.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use context_language::message;
use serde::{Deserialize, Serialize};

use super::{Worktrees, dependencies, os_path};
use crate::conversation::lock;
use crate::project::files;
use crate::sys::{self, FileStatus, Metadata, layers};

/// Tools write to these as they run, so they are nobody's work.
const CACHES: [&str; 6] = [".cache", ".vite", ".vite-temp", ".vitest", ".tmp", "__pycache__"];
const LARGEST_BOUND_FILE: u64 = 1 << 20;

pub fn is_cache(name: &OsStr) -> bool {
    CACHES.iter().any(|cache| name == *cache)
}

/// Installers write the project's own path into scripts, and into the files that make a package editable.
pub struct Relocation {
    pub from: PathBuf,
    pub to: PathBuf,
}

fn may_name_project(path: &Path) -> bool {
    let is_script = path.parent().is_some_and(|folder| folder.ends_with("bin") || folder.ends_with(".bin"));
    let is_finder = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"__editable__"));
    is_script || is_finder || path.extension().is_some_and(|ending| ending == "pth" || ending == "egg-link")
}

impl Relocation {
    /// The new text of a file that names the old place.
    fn moved_text(&self, path: &Path, found: &Metadata) -> Option<String> {
        if !found.is_file() || found.len() > LARGEST_BOUND_FILE || !may_name_project(path) {
            return None;
        }
        let text = fs::read_to_string(path).ok()?;
        let from = self.from.to_str()?;
        let mut parts = text.split(from);
        let mut moved = parts.next()?.to_owned();
        for after in parts {
            // A neighbour's name may only start like the project's.
            let goes_on = after.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c));
            moved += if goes_on { from } else { self.to.to_str()? };
            moved += after;
        }
        (moved != text).then_some(moved)
    }

    pub(super) fn moved_link(&self, link: &Path) -> io::Result<PathBuf> {
        let target = link.read_link()?;
        Ok(target.strip_prefix(&self.from).map_or(target.clone(), |rest| self.to.join(rest)))
    }

    /// Puts a file or a link at `target` in one step, and never writes through what was there.
    fn copy(&self, source: &Path, target: &Path) -> io::Result<()> {
        let found = sys::symlink_metadata(source)?;
        if found.is_symlink() {
            remove(target)?;
            return sys::symlink(self.moved_link(source)?, target);
        }
        let draft = files::replacement_for(target)?;
        fs::copy(source, draft.path())?;
        if let Some(text) = self.moved_text(source, &found) {
            fs::write(draft.path(), text)?;
        }
        if target.is_dir() {
            remove(target)?;
        }
        sys::put_in_place(draft, target)
    }

    /// Gives `own` its own version of each file in the user's folder that names the project.
    pub fn copy_bound_files(&self, original: &Path, own: &Path) -> io::Result<()> {
        let listed = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let site_packages = listed(original.join("lib")).map(|python| python.join("site-packages"));
        for path in site_packages.chain(["bin", ".bin"].map(|name| original.join(name))).flat_map(listed) {
            if self.moved_text(&path, &sys::symlink_metadata(&path)?).is_some() {
                let relative = path.strip_prefix(original).unwrap_or(&path);
                self.copy(&path, &make_way(own, relative)?)?;
            }
        }
        Ok(())
    }

    fn is_same(&self, source: &Path, found: &Metadata, original: &Path) -> bool {
        let Ok(other) = sys::symlink_metadata(original) else { return false };
        if found.is_symlink() {
            let target = source.read_link().ok();
            return target.as_deref() == Some(original) || self.moved_link(source).ok() == original.read_link().ok();
        }
        match self.moved_text(source, found) {
            Some(text) => fs::read(original).is_ok_and(|bytes| bytes == text.as_bytes()),
            None => other.is_file() && other.len() == found.len() && fs::read(source).ok() == fs::read(original).ok(),
        }
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => sys::remove_tree(path),
        Ok(_) => sys::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Makes each folder on the way a real one, as a link there could lead anywhere. Gives the whole path.
fn make_way(base: &Path, relative: &Path) -> io::Result<PathBuf> {
    let mut path = base.to_owned();
    for part in relative {
        if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            remove(&path)?;
            fs::create_dir_all(&path)?;
        }
        path.push(part);
    }
    Ok(path)
}

/// Hides a folder of a layer in which all of the user's files are hidden, as an empty one would still pass for a package.
pub(super) fn hide_if_empty(upper: &Path, original: &Path) -> io::Result<()> {
    let is_hidden = |name: OsString| upper.join(name).symlink_metadata().is_ok_and(|found| layers::is_whiteout(&found));
    let names = [upper, original].into_iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    if upper.is_dir() && names.map(|entry| entry.file_name()).filter(|name| !is_cache(name)).all(is_hidden) {
        remove(upper)?;
        layers::make_whiteout(upper)?;
    }
    Ok(())
}

/// One file or link.
#[derive(Clone, Serialize, Deserialize)]
pub struct PackageChange {
    /// The folder of dependencies, relative to the top.
    #[serde(with = "os_path")]
    pub folder: PathBuf,
    /// Relative to that.
    #[serde(with = "os_path")]
    relative: PathBuf,
    /// Where its content is. With none, it has been deleted.
    source: Option<OsString>,
    /// The top of the worktree that made it.
    #[serde(with = "os_path")]
    origin: PathBuf,
}

impl PackageChange {
    pub fn path_in(&self, top: &Path) -> PathBuf {
        top.join(&self.folder).join(&self.relative)
    }

    pub(super) fn is_deletion(&self) -> bool {
        self.source.is_none()
    }

    /// The folder of dependencies, with each folder in it that leads to this file.
    pub(super) fn folders_above(&self) -> impl Iterator<Item = (&Path, &Path)> {
        let above = self.relative.ancestors().skip(1).filter(|above| !above.as_os_str().is_empty());
        above.map(|above| (self.folder.as_path(), above))
    }

    fn copy_to(&self, source: &OsStr, folder: &Path, top: &Path) -> io::Result<()> {
        let relocation = Relocation { from: self.origin.clone(), to: top.into() };
        relocation.copy(source.as_ref(), &make_way(folder, &self.relative)?)
    }

    /// Makes the change in the files under `top`. Making it twice does no harm.
    pub fn put_in(&self, top: &Path) -> io::Result<()> {
        let folder = top.join(&self.folder);
        let path = self.path_in(top);
        let is_behind_link = |path: &Path| path.ancestors().take_while(|above| *above != top).any(Path::is_symlink);
        match &self.source {
            Some(_) if is_behind_link(&folder) => Err(io::Error::other(message!("{} is a link", folder.display()))),
            Some(source) => self.copy_to(source, &folder, top),
            None if path.parent().is_some_and(is_behind_link) => Ok(()),
            None => {
                remove(&path)?;
                // An empty folder would still pass for a package.
                path.ancestors().skip(1).take_while(|above| *above != folder).try_for_each(fs::remove_dir).ok();
                Ok(())
            }
        }
    }

    pub(super) fn put_in_layer(&self, upper: &Path, top: &Path) -> io::Result<()> {
        match &self.source {
            Some(source) => self.copy_to(source, upper, top),
            None => {
                let path = make_way(upper, &self.relative)?;
                remove(&path)?;
                layers::make_whiteout(&path)
            }
        }
    }
}

/// Compares one of a worktree's folders of dependencies with the user's.
struct Comparison<'a> {
    /// From the worktree to the user's folder.
    relocation: Relocation,
    folder: &'a Path,
    /// The layer's changes, or else the worktree's copy.
    own: PathBuf,
    started: SystemTime,
    hides: &'a dyn Fn(&Path) -> bool,
    /// By the user's path.
    changes: &'a mut BTreeMap<PathBuf, PackageChange>,
}

impl Comparison<'_> {
    fn original(&self, relative: &Path) -> PathBuf {
        self.relocation.to.join(self.folder).join(relative)
    }

    fn add(&mut self, relative: PathBuf, source: Option<PathBuf>) {
        let path = self.original(&relative);
        let origin = self.relocation.from.clone();
        if !(self.hides)(&path) {
            let change = PackageChange { folder: self.folder.into(), relative, source: source.map(Into::into), origin };
            self.changes.insert(path, change);
        }
    }

    /// `is_whole` is whether what this folder lacks has been deleted.
    fn walk(&mut self, relative: &Path, is_whole: bool) -> io::Result<()> {
        let own = self.own.join(relative);
        let is_whole = is_whole || layers::is_opaque(&own);
        for entry in fs::read_dir(&own)? {
            let entry = entry?;
            let inner = relative.join(entry.file_name());
            let found = sys::entry_metadata(&entry)?;
            if is_cache(&entry.file_name()) {
                continue;
            }
            if layers::is_whiteout(&found) {
                self.add_deletions(inner)?;
            } else if found.is_dir() {
                self.walk(&inner, is_whole)?;
            } else if (found.is_file() || found.is_symlink())
                && (found.changed_at() >= self.started
                    || self.original(&inner).symlink_metadata().is_err() && self.is_new(&own))
                && !self.relocation.is_same(&entry.path(), &found, &self.original(&inner))
            {
                self.add(inner, Some(entry.path()));
            }
        }
        let original = self.original(relative);
        if is_whole && !original.components().as_path().is_symlink() {
            for entry in original.read_dir().into_iter().flatten().flatten() {
                if own.join(entry.file_name()).symlink_metadata().is_err() && !is_cache(&entry.file_name()) {
                    self.add_deletions(relative.join(entry.file_name()))?;
                }
            }
        }
        Ok(())
    }

    /// A folder that was moved here is new, though its files are as old as they were.
    fn is_new(&self, folder: &Path) -> bool {
        let mut folders = folder.ancestors().take_while(|above| *above != self.own);
        folders.any(|above| sys::metadata(above).is_ok_and(|found| found.changed_at() >= self.started))
    }

    /// What the user has installed since the worktree was made is not the worktree's to delete.
    fn add_deletions(&mut self, relative: PathBuf) -> io::Result<()> {
        let original = self.original(&relative);
        match sys::symlink_metadata(&original) {
            Ok(found) if found.is_dir() => {
                for entry in fs::read_dir(original)? {
                    self.add_deletions(relative.join(entry?.file_name()))?;
                }
            }
            Ok(found) if found.changed_at() <= self.started => self.add(relative, None),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error),
            _ => {}
        }
        Ok(())
    }
}

impl Worktrees {
    pub(super) async fn dependencies_in(&self, name: &str) -> Result<Vec<PathBuf>> {
        let top = self.top_of(name);
        let listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let ignored = self.git_in(&top, &self.index_of(name)).bytes(&listing, b"").await?;
        Ok(dependencies::among(&ignored, &top))
    }

    /// How the dependencies of these worktrees differ from the user's. Of two changes to one file, the later worktree's counts.
    pub async fn package_changes(&self, names: &[String]) -> Result<Vec<PackageChange>> {
        let list = async |name: &String| {
            let collected = lock(&self.collected_dependencies).get(name).cloned();
            let folders = match collected {
                Some(folders) => folders,
                None => self.dependencies_in(name).await?,
            };
            anyhow::Ok((name.clone(), folders))
        };
        let folders = futures_util::future::try_join_all(names.iter().map(list).collect::<Vec<_>>()).await?;
        let worktrees = self.clone();
        let compare = move || {
            let mut changes = BTreeMap::new();
            for (name, mut folders) in folders {
                // A worktree that an earlier version made has only links.
                let Ok(mark) = sys::metadata(worktrees.start_mark(&name)) else { continue };
                let top = worktrees.top_of(&name);
                folders.extend(
                    worktrees.dependencies.iter().filter(|folder| worktrees.upper_of(&name, folder).is_dir()).cloned(),
                );
                for folder in folders.iter().collect::<std::collections::BTreeSet<_>>() {
                    let upper = Some(worktrees.upper_of(&name, folder)).filter(|upper| upper.is_dir());
                    let is_whole = upper.is_none();
                    let mut comparison = Comparison {
                        relocation: Relocation { from: top.clone(), to: worktrees.top.clone() },
                        folder,
                        own: upper.unwrap_or_else(|| top.join(folder)),
                        started: mark.changed_at(),
                        hides: &*worktrees.hides,
                        changes: &mut changes,
                    };
                    comparison.walk(Path::new(""), is_whole)?;
                }
            }
            let mut changes: Vec<_> = changes.into_values().collect();
            changes.sort_by_key(|change| change.source.is_some());
            anyhow::Ok(changes)
        };
        tokio::task::spawn_blocking(compare).await?
    }
}
