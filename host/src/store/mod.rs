//! The SQLite database that all of a user's processes share.

mod conversations;
mod decisions;
mod locks;
mod master_key;
mod memories;
mod migrations;
pub mod outputs;
mod plugins;
mod profiles;
pub mod runs;
mod secrets;
pub mod teams;
mod usage;
mod word_forms;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, Message, anyhow, ensure, message};
pub use conversations::{Conversation, Heading, Repair, Route, Summary, short_id};
pub use decisions::{EVERY_PROJECT, TrustedFile};
use locks::Locks;
pub use memories::Memory;
pub use plugins::Installed;
pub use profiles::{Field, Profile};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, TransactionBehavior};
use rusqlite_migration::Migrations;
pub use secrets::{bridge_row, tool_key_row, vault_rows};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use usage::{Spender, Spending};
pub use word_forms::matching_line;

use crate::conversation::lock;
use crate::log::OrLog;
use crate::sys;

/// "CtxC". Marks the file as ours, as another program may use the same name.
const APPLICATION_ID: i32 = 0x4374_7843;
const LONGEST_LOG: u64 = 1 << 19;

#[derive(Clone)]
pub struct Store {
    connection: Arc<Mutex<Connection>>,
    locks: Locks,
    path: Arc<PathBuf>,
    /// Short-lived tokens that this process uses. They are never written, and are kept only to be masked.
    passing_tokens: Arc<Mutex<BTreeSet<String>>>,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("provider-state.sqlite3");
        let open = || {
            sys::create_private_dir(folder)?;
            let locks = Locks::open(&folder.join("provider-state.lock"))?;
            let connection = Arc::new(Mutex::new(connect(&path, &locks)?));
            anyhow::Ok(Store { connection, locks, path: Arc::new(path.clone()), passing_tokens: Arc::default() })
        };
        open()
            .map_err(with_advice)
            .with_context(|| message!("cannot open {} (CONTEXT_CONFIG_DIR chooses the folder)", path.display()))
    }

    /// Looks for damage, and says where the store is.
    pub fn check(&self) -> Result<Message> {
        let verdict: String = self.with(|db| Ok(db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?))?;
        ensure!(
            verdict == "ok",
            "{} is damaged ({verdict}). Move it and its -wal file aside to start afresh",
            self.path.display()
        );
        Ok(message!("{}, version {}", self.path.display(), migrations::LATEST_VERSION))
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// A small fact. One that does not parse counts as missing.
    pub fn state<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let query = "SELECT value FROM provider_state WHERE key = ?";
        let text: Option<String> = self.with(|db| Ok(db.query_row(query, [key], |row| row.get(0)).optional()?))?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    pub fn set_state(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let values = [key, &serde_json::to_string(value)?];
        self.with(|db| Ok(db.prepare_cached("REPLACE INTO provider_state VALUES (?, ?)")?.execute(values).map(drop)?))
    }

    pub fn remove_state(&self, key: &str) -> Result<()> {
        self.with(|db| Ok(db.execute("DELETE FROM provider_state WHERE key = ?", [key]).map(drop)?))
    }

    /// A small fact that is set once. If two processes try at the same time, both get the first one's value.
    pub fn state_or_insert<T: Serialize + DeserializeOwned>(&self, key: &str, value: &T) -> Result<T> {
        if let Some(known) = self.state(key)? {
            return Ok(known);
        }
        self.execute("INSERT OR IGNORE INTO provider_state VALUES (?, ?)", [key, &serde_json::to_string(value)?])?;
        self.state(key)?.with_context(|| message!("the store's {key} is damaged"))
    }

    /// The log would otherwise keep a copy of what was deleted.
    fn empty_log(&self) -> Result<()> {
        self.with(|db| Ok(db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?))
    }

    fn execute(&self, statement: &str, values: impl Params) -> Result<usize> {
        self.with(|db| Ok(db.prepare_cached(statement)?.execute(values)?))
    }

    fn transaction<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.with(|db| in_transaction(db, work))
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut connection = lock(&self.connection);
        work(&mut connection).map_err(|error| {
            // The work's own refusals say nothing about the store.
            let is_store_fault =
                error.chain().any(|cause| cause.is::<rusqlite::Error>() || cause.is::<serde_json::Error>());
            if !is_store_fault {
                return error;
            }
            with_advice(error).context(message!("cannot use the store at {}", self.path.display()))
        })
    }
}

/// Adds what to do about a fault of the file or its disk.
fn with_advice(error: anyhow::Error) -> anyhow::Error {
    let fault = error.chain().find_map(|cause| cause.downcast_ref::<rusqlite::Error>());
    match fault.and_then(rusqlite::Error::sqlite_error_code) {
        Some(ErrorCode::DiskFull) => {
            anyhow!("the disk is full. Make room, and --continue takes the conversation up again")
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            anyhow!("another program keeps it locked. Close that, and try again")
        }
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => {
            anyhow!("it is read-only. Let your user write to it and to its folder")
        }
        Some(ErrorCode::SystemIoFailure) => anyhow!("the disk failed. See whether it is full"),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            anyhow!("it is damaged. Restore a backup, or move it and its -wal file aside to start afresh")
        }
        _ => error,
    }
}

fn in_transaction<T>(db: &mut Connection, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let result = work(&transaction)?;
    transaction.commit()?;
    Ok(result)
}

fn rows<T>(
    db: &Connection,
    query: &str,
    values: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    Ok(db.prepare_cached(query)?.query_map(values, read)?.collect::<Result<_, _>>()?)
}

impl Drop for Store {
    /// The next process would have to read a long log from end to end before it could start.
    fn drop(&mut self) {
        let is_long = || self.path.with_extension("sqlite3-wal").metadata().is_ok_and(|log| log.len() > LONGEST_LOG);
        if Arc::strong_count(&self.connection) == 1 && is_long() {
            self.with(|db| Ok(db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?))
                .or_log("tidying the store's log");
        }
    }
}

fn connect(path: &Path, locks: &Locks) -> Result<Connection> {
    // SQLite would create the file readable by everyone.
    sys::create_private_file(path).or_log("creating a database");
    // SQLite does not wait for other processes while it sets up or recovers its log.
    let _opening = locks.wait_for_setup()?;
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(15))?;
    // Folding the log in at every exit would cost four disk syncs a run. A short log is quick to reopen.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let read = |query| connection.query_row(query, [], |row| row.get::<_, i64>(0));
    let is_ours = read("PRAGMA application_id")? == i64::from(APPLICATION_ID);
    ensure!(
        is_ours || read("SELECT count(*) FROM sqlite_schema")? == 0,
        "another program wrote it, so it was left untouched. Set CONTEXT_CONFIG_DIR to a folder of our own, or move that file aside"
    );
    connection.set_prepared_statement_cache_capacity(48);
    let version = read("PRAGMA user_version")?;
    let latest = migrations::LATEST_VERSION as i64;
    ensure!(version <= latest, "a newer Context Code wrote it; upgrade to open it");
    // With a write-ahead log, a commit survives our own crash without waiting for the disk.
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")?;
    if version < latest {
        connection.execute_batch(&format!("PRAGMA journal_mode = WAL; PRAGMA application_id = {APPLICATION_ID}"))?;
        Migrations::from_iter(migrations::all()).to_latest(&mut connection)?;
    }
    Ok(connection)
}
