//! Keeps the checkpoints within their age and their budget.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::content_store::{ContentStore, blob_key};
use super::database::{self, decode};
use super::journal::{self, Change, JournalTurnId, Remark};
use super::objects::{Objects, parse_id};
use super::tree::Tree;
use super::version::Content;
use crate::config::hexadecimal;
use crate::log::OrLog;
use crate::sys::{self, FileStatus};

const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
const SWEPT_EVERY: Duration = Duration::from_secs(24 * 3600);
/// This file's time of modification is that of the last sweep.
const SWEEP_MARK: &str = "swept";
/// While the budget is exceeded, one in this many of the turns is dropped, oldest first.
const DROPPED_SHARE: usize = 4;

impl ContentStore<'_> {
    /// Once a day, this forgets old turns, and the checkpoints of projects that have not been touched since.
    pub fn expire(&self) -> Result<()> {
        let age = |folder: &Path| folder.join(SWEEP_MARK).metadata().ok()?.modified().ok()?.elapsed().ok();
        let last = age(self.folder);
        if last.is_some_and(|age| age < SWEPT_EVERY) {
            return Ok(());
        }
        fs::write(self.folder.join(SWEEP_MARK), "")?;
        if last.is_some() {
            self.drop_turns(&self.droppable_turns(KEPT_FOR)?)?;
            self.sweep()?;
        }
        let projects = self.folder.ancestors().nth(2).into_iter().flat_map(fs::read_dir).flatten().flatten();
        for project in projects.map(|entry| entry.path()) {
            if age(&project.join("checkpoints")).is_some_and(|age| age > KEPT_FOR + SWEPT_EVERY) {
                crate::sys::remove_tree(&project).or_log("deleting an unused project's data");
            }
        }
        Ok(())
    }

    /// Counts what has been written under this lock, and drops the oldest turns if that exceeds the budget.
    pub fn keep_within_budget(&self) -> Result<()> {
        let written = self.written.get() + self.large.written_bytes();
        if written == 0 {
            return Ok(());
        }
        let add = "UPDATE totals SET used_bytes = used_bytes + ? RETURNING used_bytes";
        let used: i64 = self.db.prepare_cached(add)?.query_row([written as i64], |row| row.get(0))?;
        // A tenth is left for what is not counted as it is written: the journal, the listings and the database's log.
        let limit = self.budget - self.budget / 10;
        if used.unsigned_abs() <= limit {
            return Ok(());
        }
        while self.sweep()? > limit {
            let mut turns = self.droppable_turns(Duration::ZERO)?;
            // The latest turn can always be undone.
            turns.pop();
            if turns.is_empty() {
                break;
            }
            self.drop_turns(&turns[..turns.len().div_ceil(DROPPED_SHARE)])?;
        }
        Ok(())
    }

    /// The turns that are over, have changes and are at least this old, oldest first.
    fn droppable_turns(&self, age: Duration) -> Result<Vec<JournalTurnId>> {
        let query = "SELECT number FROM turns WHERE (process IS NULL OR ?1 > 0) AND started <= unixepoch() - ?1
            AND number IN (SELECT turn FROM changes) ORDER BY number";
        let mut statement = self.db.prepare(query)?;
        Ok(statement
            .query_map([age.as_secs() as i64], |row| row.get(0).map(JournalTurnId))?
            .collect::<Result<_, _>>()?)
    }

    /// A prompt's turn keeps a remark, so that an undo does not claim that it changed nothing.
    fn drop_turns(&self, turns: &[JournalTurnId]) -> Result<()> {
        self.transaction(|| {
            for turn in turns {
                self.db.execute("DELETE FROM changes WHERE turn = ?", [turn.0])?;
                journal::add_remark(self.db, *turn, &Remark::Dropped)?;
                self.db.execute("DELETE FROM turns WHERE number = ? AND rewound IS NOT NULL", [turn.0])?;
            }
            Ok(())
        })
    }

    /// Deletes the contents that no version names. Gives how many bytes the rest take.
    fn sweep(&self) -> Result<u64> {
        let mut rows = HashSet::new();
        let mut files = HashSet::new();
        let mut blobs = Vec::new();
        for content in self.named_contents()? {
            match content {
                Content::Small(hash) => drop(rows.insert(hexadecimal(&hash))),
                Content::Chunks(list) => {
                    rows.insert(hexadecimal(&list));
                    files.extend(self.chunks(&list).iter().flatten().map(|chunk| self.large.path_of(&chunk.hash)));
                }
                Content::Whole(name) => drop(files.insert(self.large.path_of(&name))),
                Content::Object(name) => drop(files.insert(self.objects.path_of(&name))),
                Content::Blob(id) => {
                    rows.insert(blob_key(&id));
                    blobs.push(id);
                }
            }
        }
        let (kept_objects, retired): (Vec<_>, Vec<_>) =
            files_in(self.objects.folder()).partition(|file| files.contains(file));
        self.transaction(|| {
            if !retired.is_empty() {
                self.rescue_blobs(&blobs, &kept_objects)?;
            }
            let mut keys = self.db.prepare("SELECT hash FROM contents")?;
            let keys: Vec<String> = keys.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
            for key in keys.iter().filter(|key| !rows.contains(*key)) {
                self.db.prepare_cached("DELETE FROM contents WHERE hash = ?")?.execute([key])?;
            }
            Ok(())
        })?;
        for file in files_in(self.large.folder()).filter(|file| !files.contains(file)).chain(retired) {
            fs::remove_file(file)?;
        }
        database::compact(self.db)?;
        let used = used_bytes(self.folder);
        self.db.execute("UPDATE totals SET used_bytes = ?", [used as i64])?;
        Ok(used)
    }

    fn named_contents(&self) -> Result<HashSet<Content>> {
        let latest = Tree::load(self.db)?;
        let mut named: HashSet<_> =
            latest.entries().filter_map(|(_, entry)| entry.version.content().cloned()).collect();
        let mut statement = self.db.prepare("SELECT change FROM changes")?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let Change { before, after, .. } = decode(row, 0)?;
            named.extend(before.content().into_iter().chain(after.content()).cloned());
        }
        Ok(named)
    }

    /// git has let go of some objects, and we are about to. The blobs that only those hold move into the database.
    fn rescue_blobs(&self, blobs: &[Vec<u8>], kept_objects: &[PathBuf]) -> Result<()> {
        let view = tempfile::tempdir_in(self.folder)?;
        for file in kept_objects {
            let link = view.path().join(file.strip_prefix(self.objects.folder())?);
            fs::create_dir_all(link.parent().unwrap_or(&link))?;
            fs::hard_link(file, link)?;
        }
        let remaining = Objects::at(view.path().into());
        let remaining = remaining.reader();
        let all = self.objects.reader();
        for blob in blobs {
            let id = parse_id(blob)?;
            if remaining.length_of(&id).is_none()
                && let Ok(bytes) = all.read(&id)
            {
                self.insert(&blob_key(blob), &bytes)?;
            }
        }
        Ok(())
    }
}

/// What a store takes on the disk. A hard link to one of git's files takes nothing.
pub fn used_bytes(folder: &Path) -> u64 {
    let found = files_in(folder).filter_map(|file| sys::symlink_metadata(file).ok());
    found.filter(|found| found.link_count() == 1).map(|found| sys::allocated_bytes(&found)).sum()
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())).map(ignore::DirEntry::into_path)
}
