//! Checkpoints: what each turn changed, kept outside the project and apart from git.
//!
//! The latest state of every covered file is saved. A snapshot compares the tree with that state, and
//! charges what differs to the turns that are running. With none running, it was the user's doing.

mod rewind;
mod survey;
mod vault;

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub use rewind::{Span, Step};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, params};
use rusqlite_migration::{M, Migrations};
pub use survey::Survey;
use vault::{Vault, Version};

use super::Project;
use crate::config::{ConfigDir, create_private_dir};
use crate::conversation::lock;

const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
const SWEPT_EVERY: Duration = Duration::from_secs(24 * 3600);
const MIGRATIONS: &[M] = &[M::up(include_str!("schema.sql"))];

pub struct Checkpoints {
    project: Project,
    config: ConfigDir,
    db: Mutex<Option<Connection>>,
}

impl Checkpoints {
    pub fn new(project: Project, config: ConfigDir) -> Self {
        Checkpoints { project, config, db: Mutex::default() }
    }

    pub fn folder(&self) -> PathBuf {
        self.config.project_data(self.project.root()).join("checkpoints")
    }

    /// Walks the project, and its git folder if that lies elsewhere.
    pub fn survey(&self) -> Survey {
        let root = self.project.root();
        let git = self.project.repository().map(|repository| repository.common).filter(|git| !git.starts_with(root));
        let roots: Vec<_> = [root.to_owned()].into_iter().chain(git).collect();
        Survey::of(&roots, &self.project.resolve(&self.config.path().to_string_lossy()))
    }

    /// Brings the saved state up to date.
    pub fn take(&self, survey: Survey) -> Result<()> {
        self.with(|vault| snapshot(vault, survey).and_then(|()| self.expire(vault)))
    }

    /// From here until `close`, changes count as this prompt's.
    pub fn open(&self, conversation: &str, position: usize) -> Result<i64> {
        self.with(|vault| {
            vault.db.execute("INSERT INTO turns (process) VALUES (?)", [std::process::id()])?;
            let turn = vault.db.last_insert_rowid();
            vault.db.execute("INSERT INTO prompts VALUES (?, ?, ?)", params![conversation, position as i64, turn])?;
            Ok(turn)
        })
    }

    pub fn close(&self, turn: i64) -> Result<()> {
        let survey = self.survey();
        self.with(|vault| snapshot(vault, survey).and_then(|()| close(vault, turn)))
    }

    /// Runs a file tool's write, saving the file before and after, wherever it is.
    pub fn around_write(&self, turn: i64, path: &Path, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let before = self.with(|vault| vault.save(path, true))?;
        write()?;
        // The write has happened, and the next snapshot will see it even if this fails.
        self.with(|vault| record(vault, turn, path, true, &before, &vault.save(path, true)?)).ok();
        Ok(())
    }

    /// Gives a fork the turns of its original's first `length` messages.
    pub fn share(&self, original: &str, fork: &str, length: usize) -> Result<()> {
        let copy = "INSERT INTO prompts SELECT ?, position, turn FROM prompts WHERE conversation = ? AND position < ?";
        self.with(|vault| Ok(vault.db.execute(copy, params![fork, original, length.min(1 << 40) as i64]).map(drop)?))
    }

    /// One transaction, under a lock that other processes share.
    fn with<T>(&self, work: impl FnOnce(&Vault) -> Result<T>) -> Result<T> {
        let (folder, mut kept) = (self.folder(), lock(&self.db));
        let run = || {
            create_private_dir(&folder.join("large"))?;
            let held = File::open(&folder)?;
            held.lock()?;
            let db = match &mut *kept {
                Some(db) => db,
                closed => closed.insert(connect(&folder.join("checkpoints.sqlite3"))?),
            };
            let transaction = db.transaction()?;
            let result = work(&Vault { db: &transaction, large: folder.join("large") })?;
            transaction.commit()?;
            let is_log_long = folder.join("checkpoints.sqlite3-wal").metadata().is_ok_and(|log| log.len() > 1 << 20);
            db.execute_batch(if is_log_long { "PRAGMA wal_checkpoint(TRUNCATE)" } else { "" })?;
            anyhow::Ok(result)
        };
        run().with_context(|| format!("checkpoints failed ({} holds only those, and can be deleted)", folder.display()))
    }

    /// Once a day: forgets old turns, and the checkpoints of projects that have not been touched since.
    fn expire(&self, vault: &Vault) -> Result<()> {
        let age = |folder: &Path| folder.join("swept").metadata().ok()?.modified().ok()?.elapsed().ok();
        let (folder, last) = (self.folder(), age(&self.folder()));
        if last.is_some_and(|age| age < SWEPT_EVERY) {
            return Ok(());
        }
        std::fs::write(folder.join("swept"), "")?;
        if last.is_some() {
            vault.db.execute("DELETE FROM turns WHERE started < unixepoch() - ?", [KEPT_FOR.as_secs() as i64])?;
            vault.sweep()?;
        }
        let projects = folder.ancestors().nth(2).into_iter().flat_map(std::fs::read_dir).flatten().flatten();
        for project in projects
            .filter(|project| age(&project.path().join("checkpoints")).is_some_and(|age| age > KEPT_FOR + SWEPT_EVERY))
        {
            std::fs::remove_dir_all(project.path()).ok();
        }
        Ok(())
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let mut db = Connection::open(path)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")?;
    Migrations::from_slice(MIGRATIONS).to_latest(&mut db)?;
    Ok(db)
}

fn snapshot(vault: &Vault, mut survey: Survey) -> Result<()> {
    ensure!(!survey.overflowed, "the project has over {} files", survey::MOST_FILES);
    let mut touched: Vec<(PathBuf, Version, Option<i64>)> = Vec::new();
    let mut known = vault.db.prepare("SELECT path, stamp, version FROM files")?;
    let mut rows = known.query([])?;
    while let Some(row) = rows.next()? {
        let path = OsStr::from_bytes(row.get_ref(0)?.as_blob()?);
        let stamp = survey.stamps.remove(path);
        if stamp != Some(row.get(1)?) || stamp == Some(0) {
            touched.push((path.into(), row.get(2)?, stamp));
        }
    }
    touched.extend(survey.stamps.into_iter().map(|(path, stamp)| (path.into(), None, Some(stamp))));
    touched.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));

    let mut query = vault.db.prepare("SELECT number, process FROM turns WHERE process IS NOT NULL")?;
    let running: Vec<(i64, i32)> = query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    for (path, before, stamp) in touched {
        // A file that is no longer covered has not thereby changed.
        let (after, key) = (vault.save(&path, false)?, path.as_os_str().as_bytes());
        match after.as_ref().zip(stamp) {
            Some((version, stamp)) => {
                vault.db.prepare_cached("REPLACE INTO files VALUES (?, ?, ?)")?.execute(params![key, stamp, version])?
            }
            None => vault.db.prepare_cached("DELETE FROM files WHERE path = ?")?.execute([key])?,
        };
        for (turn, _) in running.iter().filter(|_| before != after) {
            record(vault, *turn, &path, false, &before, &after)?;
        }
    }
    // SAFETY: signal 0 only asks whether the process exists.
    running
        .iter()
        .filter(|(_, process)| unsafe { libc::kill(*process, 0) } != 0)
        .try_for_each(|(turn, _)| close(vault, *turn))
}

fn record(vault: &Vault, turn: i64, path: &Path, by_tool: bool, before: &Version, after: &Version) -> Result<()> {
    let upsert = "INSERT INTO changes VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE
        SET interleaved = interleaved OR after IS NOT excluded.before, after = excluded.after";
    vault.db.prepare_cached(upsert)?.execute(params![turn, path.as_os_str().as_bytes(), by_tool, before, after])?;
    Ok(())
}

/// A tool's change to a covered file is dropped if the turn as a whole left that file as it was.
fn close(vault: &Vault, turn: i64) -> Result<()> {
    let undone = "DELETE FROM changes WHERE turn = ?1 AND by_tool AND path IN (SELECT path FROM files)
        AND path NOT IN (SELECT path FROM changes WHERE turn = ?1 AND NOT by_tool)";
    vault.db.execute(undone, [turn])?;
    Ok(vault.db.execute("UPDATE turns SET process = NULL WHERE number = ?", [turn]).map(drop)?)
}
