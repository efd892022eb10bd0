//! The record of rewinds. A rewind is a turn too, which is written down whole before any file changes. So it can be
//! taken back, and one that was killed can be finished.

use anyhow::Result;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::Checkpoints;
use super::database::{decode, encode};
use super::journal::JournalTurnId;
use crate::sys;

/// `/redo` takes back the undos first, latest first. After them comes a redo that overwrote the user's own work.
const RANK_OF_UNDO: i64 = 2;
const RANK_OF_FORCED_REDO: i64 = 1;

/// What a rewind sets out to do besides changing files. It is stored, so its cases keep their order.
#[derive(Clone, Serialize, Deserialize)]
pub enum Intent {
    /// The conversation goes back to this length, if one is given.
    Undo { length: Option<usize> },
    /// It takes back the rewind with this number, and returns to the conversation which that one left.
    Redo { rewind: i64, conversation: String, is_forced: bool },
}

pub struct Rewind {
    pub(super) turn: JournalTurnId,
    /// The conversation in which it began.
    pub conversation: String,
    /// This is set if it was cut short.
    pub unfinished: Option<Intent>,
}

impl Rewind {
    pub fn intent_to_reverse(&self, is_forced: bool) -> Intent {
        Intent::Redo { rewind: self.turn.0, conversation: self.conversation.clone(), is_forced }
    }
}

impl Checkpoints {
    /// The rewind that was cut short, if nothing has been done since.
    pub fn unfinished_rewind(&self) -> Result<Option<Rewind>> {
        self.with(|content_store| unfinished(content_store.db))
    }

    /// The rewind that `/redo` takes back in a conversation.
    pub fn rewind_to_redo(&self, conversation: &str) -> Result<Option<Rewind>> {
        let query = "SELECT number, rewound FROM turns WHERE redo_rank > 0 AND (arrived = ? OR arrived IS NULL)
            ORDER BY redo_rank DESC, number DESC LIMIT 1";
        let read = |row: &rusqlite::Row| {
            Ok(Rewind { turn: JournalTurnId(row.get(0)?), conversation: row.get(1)?, unfinished: None })
        };
        self.with(|content_store| {
            content_store.db.prepare(query)?.query_and_then([conversation], read)?.next().transpose()
        })
    }

    /// How many messages the user's conversation had when the rewind was over.
    pub fn length_after(&self, rewind: &Rewind) -> Result<Option<usize>> {
        let query = "SELECT arrived_length FROM turns WHERE number = ?";
        let length: Option<u32> =
            self.with(|content_store| Ok(content_store.db.query_row(query, [rewind.turn.0], |row| row.get(0))?))?;
        Ok(length.map(|length| length as usize))
    }

    /// Marks a rewind as over although some of its steps failed. What it did can still be taken back.
    pub fn give_up_rewind(&self, rewind: &Rewind) -> Result<()> {
        let update = "UPDATE turns SET intent = NULL, process = NULL WHERE number = ?";
        self.with(|content_store| Ok(content_store.db.execute(update, [rewind.turn.0]).map(drop)?))
    }

    /// Marks a rewind as over. The user is now in the conversation `arrived`, which has `length` messages.
    pub fn finish_rewind(&self, rewind: &Rewind, arrived: &str, length: usize) -> Result<()> {
        self.with(|content_store| {
            content_store.transaction(|| {
                let mut rank = RANK_OF_UNDO;
                if let Some(Intent::Redo { rewind, is_forced, .. }) = &rewind.unfinished {
                    let retire = "UPDATE turns SET redo_rank = 0, intent = NULL, process = NULL WHERE number = ?";
                    content_store.db.execute(retire, [rewind])?;
                    rank = if *is_forced { RANK_OF_FORCED_REDO } else { 0 };
                }
                let finish =
                    "UPDATE turns SET intent = NULL, process = NULL, arrived = ?, arrived_length = ?, redo_rank = ?
                    WHERE number = ?";
                content_store.db.execute(finish, params![arrived, i64::try_from(length)?, rank, rewind.turn.0])?;
                Ok(())
            })
        })
    }
}

pub fn begin(db: &Connection, conversation: &str, intent: Intent) -> Result<Rewind> {
    // If this one is never finished, `/redo` still reaches it.
    let insert = "INSERT INTO turns (rewound, arrived, process, intent, redo_rank) VALUES (?1, ?1, ?2, ?3, ?4)";
    db.execute(insert, params![conversation, std::process::id(), encode(&intent)?, RANK_OF_UNDO])?;
    Ok(Rewind {
        turn: JournalTurnId(db.last_insert_rowid()),
        conversation: conversation.into(),
        unfinished: Some(intent),
    })
}

pub fn unfinished(db: &Connection) -> Result<Option<Rewind>> {
    let query = "SELECT number, rewound, intent, process FROM turns
        WHERE intent IS NOT NULL AND number = (SELECT max(number) FROM turns)";
    let mut statement = db.prepare_cached(query)?;
    let mut rows = statement.query([])?;
    let Some(row) = rows.next()? else { return Ok(None) };
    let process: u32 = row.get(3)?;
    if process != std::process::id() && sys::processes::is_running(process) {
        return Ok(None);
    }
    Ok(Some(Rewind { turn: JournalTurnId(row.get(0)?), conversation: row.get(1)?, unfinished: Some(decode(row, 2)?) }))
}
