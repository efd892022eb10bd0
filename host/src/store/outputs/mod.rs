//! Whole outputs, pages and files, in a database of their own so that indexing them never holds up a step.

mod search;
mod upkeep;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, Message, message};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Row, TransactionBehavior, params};
use rusqlite_migration::{M, Migrations};
pub use search::{Hit, Hits, Matching};

use super::Store;
use crate::conversation::lock;
use crate::conversation::text::count_lines;
use crate::log::OrLog;
use crate::sys;

const MIGRATIONS: &[M] = &[M::up(include_str!("schema.sql"))];
/// A chunk ends at the first line end past this.
const CHUNK_BYTES: usize = 3500;
/// The index keeps deleted ids in a hash table with linear probing. Consecutive ones would form a single long run there,
/// which each merge would walk for every entry. So ids go up in random steps.
const WIDEST_ID_GAP: u8 = 16;
const ADD_CHUNK: &str = "INSERT INTO chunks
    VALUES ((SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'chunks') + ?, ?, ?, ?)";
/// A locked database is tried this many times, a millisecond apart.
const MOST_TRIES: i32 = 15_000;

/// One project's view of the database, which is opened on first use.
pub struct Outputs {
    path: PathBuf,
    project: String,
    conversations: Store,
    db: Mutex<Option<Connection>>,
    /// How many steps are waiting to write. The indexer gives way to them.
    writers: AtomicUsize,
    is_indexing: AtomicBool,
}

#[derive(Clone, Default)]
pub struct StoredOutput {
    pub id: i64,
    pub lineage: String,
    pub kind: String,
    pub label: String,
    pub stamp: String,
    pub bytes: u32,
    pub lines: u32,
    pub shown: u32,
    /// In Unix seconds.
    pub stored: i64,
}

impl StoredOutput {
    pub const FILE: &str = "file";
    pub const PAGE: &str = "page";
    pub const TEXT: &str = "text";

    /// Whether it was indexed or fetched for the whole project, and is not the output of a call.
    pub fn is_document(&self) -> bool {
        [Self::FILE, Self::PAGE, Self::TEXT].contains(&self.kind.as_str())
    }

    /// What tools take as its path.
    pub fn handle(&self) -> String {
        format!("output:{}", self.id)
    }
}

fn source(row: &Row) -> rusqlite::Result<StoredOutput> {
    let (id, lineage, kind, label, stamp, bytes, lines, shown, stored) = row.try_into()?;
    Ok(StoredOutput { id, lineage, kind, label, stamp, bytes, lines, shown, stored })
}

impl Outputs {
    pub fn new(conversations: &Store, project: &Path) -> Arc<Self> {
        let path = conversations.folder().join("outputs.sqlite3");
        let project = project.to_string_lossy().into();
        Arc::new(Outputs {
            path,
            project,
            conversations: conversations.clone(),
            db: Default::default(),
            writers: Default::default(),
            is_indexing: Default::default(),
        })
    }

    /// Stores a text whose lines are of bounded length. A file, page or text replaces one with the same label.
    pub fn add(self: &Arc<Self>, about: StoredOutput, text: &str) -> Result<StoredOutput> {
        self.writers.fetch_add(1, Ordering::SeqCst);
        let added = self.with(|db| {
            let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if about.is_document() {
                db.execute(
                    "DELETE FROM sources WHERE project = ? AND label = ? AND kind = ?",
                    [&self.project, &about.label, &about.kind],
                )?;
            }
            let count = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count() as u32;
            let bytes = text.len() as u32;
            let lines = count_lines(text) as u32;
            let values =
                params![self.project, about.lineage, about.kind, about.label, about.stamp, bytes, lines, about.shown];
            db.execute("INSERT INTO sources VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, unixepoch())", values)?;
            let id = db.last_insert_rowid();
            let mut rest = text;
            let mut line = 1;
            while !rest.is_empty() {
                let end = rest.as_bytes().get(CHUNK_BYTES..).and_then(|tail| memchr::memchr(b'\n', tail));
                let (chunk, tail) = rest.split_at(end.map_or(rest.len(), |end| CHUNK_BYTES + end + 1));
                db.prepare_cached(ADD_CHUNK)?.execute(params![fastrand::u8(1..=WIDEST_ID_GAP), id, line, chunk])?;
                rest = tail;
                line += count(chunk);
            }
            db.commit()?;
            Ok(StoredOutput { id, bytes, lines, ..about })
        });
        self.writers.fetch_sub(1, Ordering::SeqCst);
        self.start_upkeep();
        added
    }

    /// Counts further bytes of a source as given to the model. It is only a statistic, so a failure is merely logged.
    pub fn note_shown(&self, id: i64, bytes: usize) {
        let update = "UPDATE sources SET shown = min(shown + ?, 0xffffffff) WHERE id = ?";
        self.writers.fetch_add(1, Ordering::SeqCst);
        self.with(|db| Ok(db.execute(update, [bytes as i64, id])?)).map(drop).or_log("counting what was shown");
        self.writers.fetch_sub(1, Ordering::SeqCst);
    }

    /// The project's, the latest first.
    pub fn sources(&self) -> Result<Vec<StoredOutput>> {
        self.select("", params![self.project])
    }

    pub fn source(&self, id: i64) -> Result<Option<StoredOutput>> {
        Ok(self.select("AND id = ?", params![self.project, id])?.pop())
    }

    pub fn labelled(&self, kind: &str, label: &str) -> Result<Option<StoredOutput>> {
        Ok(self.select("AND label = ? AND kind = ?", params![self.project, label, kind])?.pop())
    }

    fn select(&self, condition: &str, values: &[&dyn rusqlite::ToSql]) -> Result<Vec<StoredOutput>> {
        let query = format!(
            "SELECT id, lineage, kind, label, stamp, bytes, lines, shown, stored FROM sources WHERE project = ? {condition} ORDER BY id DESC"
        );
        if self.path.exists() {
            self.with(|db| Ok(db.prepare(&query)?.query_map(values, source)?.collect::<Result<_, _>>()?))
        } else {
            Ok(Vec::new())
        }
    }

    /// About `bytes` of a source, from the start of the chunk that holds `line`. Also gives that chunk's first line.
    pub fn text_from(&self, id: i64, line: usize, bytes: usize) -> Result<(usize, String)> {
        let query = "SELECT first_line, text FROM chunks WHERE source = ?1
            AND first_line >= (SELECT max(first_line) FROM chunks WHERE source = ?1 AND first_line <= ?2) ORDER BY first_line";
        self.with(|db| {
            let mut query = db.prepare(query)?;
            let mut first = None;
            let mut text = String::new();
            let mut rows = query.query([id, line.try_into().unwrap_or(i64::MAX)])?;
            while text.len() < bytes.saturating_add(4 * CHUNK_BYTES)
                && let Some(row) = rows.next()?
            {
                first = first.or(Some(row.get::<_, u32>(0)?));
                text += row.get_ref(1)?.as_str()?;
            }
            Ok((first.unwrap_or(1) as usize, text))
        })
    }

    /// Deletes sources, and overwrites their text and their words.
    pub fn purge(&self, sources: &[StoredOutput]) -> Result<()> {
        if sources.is_empty() {
            return Ok(());
        }
        self.with(|db| {
            let deletion = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for source in sources {
                deletion.execute("DELETE FROM sources WHERE id = ?", [source.id])?;
            }
            deletion.execute_batch("INSERT INTO words (words) VALUES ('optimize')")?;
            deletion.commit()?;
            Ok(db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut kept = lock(&self.db);
        let run = || match &mut *kept {
            Some(db) => work(db),
            closed => work(closed.insert(connect(&self.path)?)),
        };
        run().with_context(|| self.advice())
    }

    fn advice(&self) -> Message {
        message!("cannot use {}. It holds only stored output, and can be deleted", self.path.display())
    }
}

/// SQLite's own pauses grow to 100 ms, which a step would sit out long after the indexer had given way.
fn try_again(tries: i32) -> bool {
    std::thread::sleep(Duration::from_millis(1));
    tries < MOST_TRIES
}

fn connect(path: &Path) -> Result<Connection> {
    // SQLite would create the file readable by everyone, and does not wait for others while it sets up its log.
    sys::create_private_file(path).or_log("creating a database");
    let _held = sys::lock_folder(path.parent().unwrap_or(path))?;
    let mut db = Connection::open(path)?;
    db.busy_handler(Some(try_again))?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    if db.query_row("PRAGMA user_version", [], |row| row.get::<_, u32>(0))? == 0 {
        db.execute_batch("PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
    }
    // The indexer folds the log in, so that no step waits for the disk.
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA wal_autocheckpoint = 0; PRAGMA cache_size = -1000")?;
    Migrations::from_slice(MIGRATIONS).to_latest(&mut db)?;
    Ok(db)
}
