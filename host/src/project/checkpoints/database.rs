//! Opens the checkpoints' database, and moves our values in and out of its rows.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, Row, Transaction};
use rusqlite_migration::{HookError, M, Migrations};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{kinds, upgrade};
use crate::sys;

const FILE_NAME: &str = "checkpoints.sqlite3";
/// Writing the log into the database waits for the disk. So while a change may be waiting, it may grow this long.
pub const LONGEST_BUSY_LOG: u64 = 16 << 20;
/// The next process has to read the whole log, so a turn's end leaves no more than this.
pub const LONGEST_IDLE_LOG: u64 = 1 << 20;

/// `folder` holds the checkpoints of the project at `root`.
pub fn connect(folder: &Path, root: &Path) -> Result<Connection> {
    let mut db = Connection::open(folder.join(FILE_NAME))?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.execute_batch(
        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
        PRAGMA wal_autocheckpoint = 0; PRAGMA foreign_keys = ON",
    )?;
    let folder = folder.to_owned();
    let root = root.to_owned();
    let convert = move |db: &Transaction| {
        upgrade::convert_first_format(db, &folder, &root).map_err(|error| HookError::Hook(format!("{error:#}")))
    };
    let migrations = vec![M::up(include_str!("schema.sql")), M::up_with_hook(include_str!("schema-2.sql"), convert)];
    Migrations::new(migrations).to_latest(&mut db)?;
    Ok(db)
}

pub fn shorten_log(db: &Connection, folder: &Path, longest: u64) -> Result<()> {
    if folder.join(format!("{FILE_NAME}-wal")).metadata().is_ok_and(|log| log.len() > longest) {
        db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    Ok(())
}

pub fn is_damage(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let code = cause.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
        matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
    })
}

/// Renames a damaged database, so that a new one can begin.
pub fn set_aside(folder: &Path) -> Result<()> {
    let damaged = kinds::database_files(&folder.join(format!("{FILE_NAME}.damaged")));
    for (file, aside) in kinds::database_files(&folder.join(FILE_NAME)).into_iter().zip(damaged) {
        if file.exists() {
            std::fs::rename(file, aside)?;
        }
    }
    Ok(())
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(postcard::to_vec(value)?)
}

pub fn decode<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    Ok(postcard::from_bytes(row.get_ref(column)?.as_blob()?)?)
}

pub fn path_at(row: &Row, column: usize) -> Result<PathBuf> {
    Ok(sys::path_from_bytes(row.get_ref(column)?.as_blob()?).into())
}

/// Hands the space of deleted rows back to the file system.
pub fn compact(db: &Connection) -> Result<()> {
    let mut vacuum = db.prepare("PRAGMA incremental_vacuum")?;
    // Each step frees one page.
    let mut steps = vacuum.query([])?;
    while steps.next()?.is_some() {}
    Ok(db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
}
