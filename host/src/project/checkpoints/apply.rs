//! Takes the steps of a plan. Everything is put back before anything is deleted, unless it stands in the way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::{Context, anyhow, bail, ensure};

use super::content_store::ContentStore;
use super::journal::{self, Change, ChangeAuthor, ChangeOrigin, JournalTurnId};
use super::net::{look_at, present_version};
use super::plan::{Action, Step};
use super::rewinds::{self, Intent, Rewind};
use super::tree::Tree;
use super::version::Version;
use super::{Checkpoints, kinds};
use crate::project::{files, tracked};
use crate::sys::{self, FileStatus, Metadata, Stamp};

/// The owner's right to list a folder and to change what it holds.
const OWNER_RIGHTS: u32 = 0o700;

/// A path whose step failed, and why.
pub type StepFailure = (PathBuf, anyhow::Error);

impl Checkpoints {
    /// Takes the steps as a new rewind, which the caller finishes once the conversation has gone back too.
    pub fn apply(&self, steps: &[&Step], conversation: &str, intent: Intent) -> Result<(Rewind, Vec<StepFailure>)> {
        self.check_unchanged(steps)?;
        self.with(|content_store| {
            let rewind = content_store.transaction(|| {
                let rewind = rewinds::begin(content_store.db, conversation, intent)?;
                record(content_store, rewind.turn, steps)?;
                Ok(rewind)
            })?;
            Ok((rewind, take_steps(content_store, steps)))
        })
    }

    /// Takes the remaining steps of a rewind that was cut short, whose record has them already.
    pub fn resume(&self, steps: &[&Step]) -> Result<Vec<StepFailure>> {
        self.check_unchanged(steps)?;
        self.with(|content_store| Ok(take_steps(content_store, steps)))
    }

    /// What has changed since the plan was made has not been saved.
    fn check_unchanged(&self, steps: &[&Step]) -> Result<()> {
        let state = |found: &Metadata| (!found.is_dir()).then(|| (Stamp::of(found), found.changed_at()));
        for step in steps {
            if look_at(&step.path).as_ref().map(state) != step.found.as_ref().map(state) {
                bail!(
                    "{} has just changed, so nothing was done. Try again",
                    self.project.start_folder().display(&step.path)
                );
            }
        }
        Ok(())
    }
}

fn record(content_store: &ContentStore, turn: JournalTurnId, steps: &[&Step]) -> Result<()> {
    let add = |path: &Path, before: &Version, after: &Version, origin, is_database| {
        let change = Change { before: before.clone(), after: after.clone(), origin, is_database };
        journal::add_change(content_store.db, turn, path, ChangeAuthor::Tool, &change)
    };
    let mut unchanged = BTreeSet::new();
    for step in steps {
        let mut origin = if is_in_place(step) { ChangeOrigin::InPlace } else { ChangeOrigin::New };
        if let Action::MoveBack(place) = &step.action {
            // Each end names the other, so that the move can be made in either direction.
            add(place, &step.target, &Version::Absent, ChangeOrigin::MovedFrom(step.path.clone().into()), false)?;
            origin = ChangeOrigin::MovedFrom(place.into());
        }
        add(&step.path, &step.present, &step.target, origin, step.is_database)?;
        if step.is_database {
            unchanged.extend(kinds::database_files(kinds::database_of(&step.path)));
        }
    }
    for step in steps {
        unchanged.remove(&step.path);
    }
    let latest = Tree::load_around(content_store.db, unchanged.iter().map(PathBuf::as_path))?;
    for path in unchanged {
        let version = present_version(content_store, &latest, &path, look_at(&path).as_ref())?;
        add(&path, &version, &version, ChangeOrigin::InPlace, true)?;
    }
    Ok(())
}

/// A change that was made through one of several hard links is taken back through it, so that they all go back.
fn is_in_place(step: &Step) -> bool {
    let is_writable = |found: &Metadata| found.is_file() && !found.permissions().readonly();
    step.origin == ChangeOrigin::InPlace
        && step.found.as_ref().is_some_and(|found| is_writable(found) && found.link_count() > 1)
}

fn take_steps(content_store: &ContentStore, steps: &[&Step]) -> Vec<StepFailure> {
    let mut failures = Vec::new();
    let mut attempt = |path: &Path, result: Result<()>| {
        let has_failed = result.is_err();
        failures.extend(result.err().map(|error| (path.to_owned(), error)));
        has_failed
    };
    let mut folder_modes = open_folders(steps);

    let in_the_way: BTreeSet<&Path> = steps.iter().filter(|step| step.changes_kind()).map(|step| &*step.path).collect();
    let is_in_the_way = |step: &Step| step.path.ancestors().any(|above| in_the_way.contains(above));
    let is_deletion = |step: &Step| matches!(step.action, Action::Delete | Action::ClearCache);
    let mut has_failed = false;
    for step in steps.iter().rev().filter(|step| step.changes_kind() || is_deletion(step) && is_in_the_way(step)) {
        has_failed |= attempt(&step.path, remove(step));
    }
    for step in steps.iter().filter(|step| !is_deletion(step)) {
        has_failed |= attempt(&step.path, restore(content_store, step));
        folder_modes.extend(step.target.folder_mode().map(|mode| (step.path.clone(), mode)));
    }
    for step in steps.iter().rev().filter(|step| is_deletion(step) && !is_in_the_way(step)) {
        let withheld = || Err(anyhow!("it was not deleted, as another step failed"));
        attempt(&step.path, if has_failed { withheld() } else { remove(step) });
    }
    for (folder, mode) in folder_modes.iter().rev() {
        if look_at(folder).is_some_and(|found| found.is_dir()) {
            attempt(folder, sys::set_mode(folder, *mode).map_err(Into::into));
        }
    }
    failures
}

/// Lets us write in the folders that the steps are in. Gives the earlier mode of each that was changed for that.
fn open_folders(steps: &[&Step]) -> BTreeMap<PathBuf, u32> {
    let mut modes = BTreeMap::new();
    let folders: BTreeSet<&Path> = steps.iter().filter_map(|step| step.path.parent()).collect();
    for folder in folders {
        let Some(mode) = look_at(folder).filter(|found| found.is_dir()).as_ref().map(FileStatus::mode_bits) else {
            continue;
        };
        let open = || sys::set_mode(folder, mode | OWNER_RIGHTS);
        if mode & OWNER_RIGHTS != OWNER_RIGHTS && open().is_ok() {
            modes.insert(folder.to_owned(), mode);
        }
    }
    modes
}

fn remove(step: &Step) -> Result<()> {
    let Some(found) = look_at(&step.path) else { return Ok(()) };
    ensure!(step.found.as_ref().is_some_and(|planned| planned.inode() == found.inode()), "it has just been replaced");
    if step.action == Action::ClearCache {
        fs::remove_dir_all(&step.path)?;
    } else if found.is_dir() {
        fs::remove_dir(&step.path)?;
    } else {
        sys::remove_file(&step.path)?;
    }
    Ok(())
}

fn restore(content_store: &ContentStore, step: &Step) -> Result<()> {
    let path = &step.path;
    let folder = path.parent().context("it has no folder")?;
    make_folder(folder)?;
    if let Action::MoveBack(place) = &step.action {
        ensure!(look_at(place).is_some() && path.symlink_metadata().is_err(), "it has just been moved again");
        return Ok(fs::rename(place, path)?);
    }
    match &step.target {
        Version::File { mode, length, content } if is_in_place(step) => {
            let mut file = File::options().write(true).truncate(true).open(path)?;
            content_store.write_to(content, *length, &mut file)?;
            sys::set_file_mode(&file, *mode)?;
        }
        Version::File { mode, length, content } => {
            let mut draft = files::replacement_for(path)?;
            content_store.write_to(content, *length, draft.as_file_mut())?;
            sys::set_file_mode(draft.as_file(), *mode)?;
            if content_store.git.is_index(path) {
                date_index(content_store, &step.target, draft.as_file())?;
            }
            sys::put_in_place(draft, path)?;
        }
        Version::Link(target) => {
            let draft =
                tempfile::Builder::new().prefix(files::DRAFT).make_in(folder, |draft| sys::symlink(target, draft))?;
            // Windows does not let a link to a folder be replaced in one step.
            if let Err(failure) = draft.persist(path) {
                if !path.is_symlink() {
                    return Err(failure.error.into());
                }
                sys::remove_file(path)?;
                fs::rename(failure.file.path(), path)?;
            }
        }
        _ => make_folder(path)?,
    }
    Ok(())
}

/// Makes a folder and those above it, but never through a link.
fn make_folder(folder: &Path) -> Result<()> {
    if look_at(folder).is_some_and(|found| found.is_dir()) {
        return Ok(());
    }
    make_folder(folder.parent().context("it has no folder")?)?;
    match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("{} is not a folder", folder.display()),
        made => Ok(made?),
    }
}

/// git rereads the files that are no older than its index, as they could have changed unseen. An index with today's date
/// would make it trust them.
fn date_index(content_store: &ContentStore, index: &Version, file: &File) -> Result<()> {
    if let Some(newest) = content_store.read(index, files::MAX_BYTES).and_then(|bytes| tracked::newest_in_index(&bytes))
    {
        file.set_modified(newest)?;
    }
    Ok(())
}
