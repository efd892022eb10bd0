//! The record of turns, and of what each one changed.
//!
//! The types here are written to the disk by the position of each case and field. Add new cases at the end, and change
//! nothing else without a migration.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::database::{decode, encode, path_at};
use super::version::Version;
use crate::sys::path_bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JournalTurnId(pub(super) i64);

/// Who made a change. The greater, the less sure we are that it was the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ChangeAuthor {
    /// A file tool has just made it, and no snapshot has confirmed that it was the only change.
    Written,
    Tool,
    /// It was made during a command, a hook, a plugin's call or a server's.
    Command,
    /// The user may have made it, or a part of it.
    Unsure,
    /// A snapshot saw it, and the process that runs the turn has yet to say who made it.
    Pending,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub before: Version,
    pub after: Version,
    pub origin: ChangeOrigin,
    /// Whether it is one of a SQLite database's files. Those are recorded together, even the unchanged ones.
    pub is_database: bool,
}

/// Where the file that stands at a path after a change has come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ChangeOrigin {
    /// It is the same file as before, changed in place.
    InPlace,
    New,
    MovedFrom(OsString),
    /// It was moved in from a place that checkpoints do not cover.
    Elsewhere,
}

/// Something about a turn that no undo reaches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Remark {
    /// This command ran outside the sandbox.
    Unconfined(String),
    /// This command pushed to a git remote.
    Push(String),
    /// This tool of an MCP server was called.
    ServerCall(String),
    /// No checkpoint could be taken before the turn.
    NoCheckpoint,
    /// Its checkpoint was dropped, for its age or to stay within the budget.
    Dropped,
}

/// The turns to take back.
#[derive(Clone, Copy)]
pub enum TurnSpan<'a> {
    /// Those of a conversation's prompts from this position on.
    From(&'a str, usize),
    Turn(JournalTurnId),
}

pub struct Row {
    pub id: i64,
    pub path: PathBuf,
    pub author: ChangeAuthor,
    pub change: Change,
}

pub struct RunningTurn {
    pub id: JournalTurnId,
    pub process: u32,
    pub roots: Vec<OsString>,
}

const TURNS_OF_SPAN: &str = "SELECT turn FROM prompts WHERE conversation = ? AND position >= ? UNION SELECT ?";

impl<'a> TurnSpan<'a> {
    fn parameters(self) -> (&'a str, i64, i64) {
        match self {
            TurnSpan::From(conversation, position) => (conversation, position as i64, 0),
            TurnSpan::Turn(turn) => ("", 0, turn.0),
        }
    }
}

/// Begins the turn of a prompt. It is over until `run_turn` is called.
pub fn add_turn(db: &Connection, conversation: &str, position: usize) -> Result<JournalTurnId> {
    db.execute("INSERT INTO turns DEFAULT VALUES", [])?;
    let turn = db.last_insert_rowid();
    db.execute("INSERT INTO prompts VALUES (?, ?, ?)", params![conversation, position as i64, turn])?;
    Ok(JournalTurnId(turn))
}

/// From here on, any process's snapshot covers these folders and charges its changes to the turn.
pub fn run_turn(db: &Connection, turn: JournalTurnId, roots: &BTreeSet<PathBuf>) -> Result<()> {
    let roots: Vec<_> = roots.iter().map(|root| root.as_os_str()).collect();
    let update = "UPDATE turns SET process = ?, roots = ? WHERE number = ?";
    db.execute(update, params![std::process::id(), encode(&roots)?, turn.0])?;
    Ok(())
}

pub fn end_turn(db: &Connection, turn: JournalTurnId) -> Result<()> {
    db.execute("UPDATE turns SET process = NULL, roots = NULL WHERE number = ?", [turn.0])?;
    Ok(())
}

pub fn running_turns(db: &Connection) -> Result<Vec<RunningTurn>> {
    let query =
        "SELECT number, process, coalesce(roots, x'00') FROM turns WHERE process IS NOT NULL AND rewound IS NULL";
    let mut statement = db.prepare_cached(query)?;
    let read = |row: &rusqlite::Row| {
        Ok(RunningTurn { id: JournalTurnId(row.get(0)?), process: row.get(1)?, roots: decode(row, 2)? })
    };
    statement.query_and_then([], read)?.collect()
}

/// The paths in a folder, at any depth, that any turn or rewind has changed.
pub fn paths_changed_in(db: &Connection, folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut statement = db.prepare("SELECT path FROM changes WHERE substr(path, 1, length(?1)) = ?1")?;
    // The empty part adds a slash, which keeps out a neighbour whose name only starts the same.
    statement.query_and_then([path_bytes(&folder.join(""))], |row| path_at(row, 0))?.collect()
}

/// Gives a fork the turns of its original's first `length` messages.
pub fn share_turns(db: &Connection, original: &str, fork: &str, length: usize) -> Result<()> {
    let copy = "INSERT INTO prompts SELECT ?, position, turn FROM prompts WHERE conversation = ? AND position < ?";
    db.execute(copy, params![fork, original, i64::try_from(length).unwrap_or(i64::MAX)])?;
    Ok(())
}

/// Gives the row's id.
pub fn add_change(
    db: &Connection,
    turn: JournalTurnId,
    path: &Path,
    author: ChangeAuthor,
    change: &Change,
) -> Result<i64> {
    let mut insert = db.prepare_cached("INSERT INTO changes (turn, path, author, change) VALUES (?, ?, ?, ?)")?;
    Ok(insert.insert(params![turn.0, path_bytes(path), encode(&author)?, encode(change)?])?)
}

/// Without an author, the row is deleted.
pub fn set_author(db: &Connection, row: i64, author: Option<ChangeAuthor>) -> Result<()> {
    match author {
        Some(author) => {
            db.prepare_cached("UPDATE changes SET author = ? WHERE id = ?")?.execute(params![encode(&author)?, row])?
        }
        None => db.prepare_cached("DELETE FROM changes WHERE id = ?")?.execute([row])?,
    };
    Ok(())
}

pub fn changes_by(db: &Connection, turn: JournalTurnId, author: ChangeAuthor) -> Result<Vec<Row>> {
    let query = "SELECT id, path, author, change FROM changes WHERE turn = ? AND author = ? ORDER BY id";
    db.prepare_cached(query)?.query_and_then(params![turn.0, encode(&author)?], read_row)?.collect()
}

/// They come in the order in which they were made.
pub fn changes_in(db: &Connection, span: TurnSpan) -> Result<Vec<Row>> {
    let query =
        format!("SELECT id, path, author, change FROM changes WHERE turn IN ({TURNS_OF_SPAN}) ORDER BY turn, id");
    db.prepare(&query)?.query_and_then(span.parameters(), read_row)?.collect()
}

fn read_row(row: &rusqlite::Row) -> Result<Row> {
    Ok(Row { id: row.get(0)?, path: path_at(row, 1)?, author: decode(row, 2)?, change: decode(row, 3)? })
}

pub fn add_remark(db: &Connection, turn: JournalTurnId, remark: &Remark) -> Result<()> {
    db.prepare_cached("INSERT INTO remarks VALUES (?, ?)")?.execute(params![turn.0, encode(remark)?])?;
    Ok(())
}

pub fn remarks_in(db: &Connection, span: TurnSpan) -> Result<Vec<Remark>> {
    let query =
        format!("SELECT remark FROM remarks WHERE turn IN ({TURNS_OF_SPAN}) GROUP BY remark ORDER BY min(rowid)");
    db.prepare(&query)?.query_and_then(span.parameters(), |row| decode(row, 0))?.collect()
}
