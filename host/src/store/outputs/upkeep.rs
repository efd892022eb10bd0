//! Indexing, expiry and the cap on size, on a thread of their own. What an exit cuts short, the next process takes up.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use context_language::Context;
use rusqlite::{Connection, TransactionBehavior};

use super::{Outputs, connect, try_again};
use crate::log::OrLog;
use crate::store::rows;

const KEPT_SECONDS: i64 = 14 * 24 * 3600;
const SWEPT_EVERY_SECONDS: i64 = 24 * 3600;
/// Of text, over all projects. The index adds about half as much.
const MOST_BYTES: i64 = 512 << 20;
/// The longest that a step can be held up is the time to index this many.
const CHUNKS_AT_ONCE: u32 = 48;
const BATCHES_PER_FOLD: u32 = 64;

/// Indexes some chunks, and says whether there may be more.
pub(super) fn index_some(db: &mut Connection) -> Result<bool> {
    let pending = "SELECT id, text FROM chunks WHERE id > (SELECT indexed FROM progress) ORDER BY id LIMIT ?";
    if !db.prepare_cached(pending)?.exists([1])? {
        return Ok(false);
    }
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    db.execute(&format!("INSERT INTO words (rowid, text) {pending}"), [CHUNKS_AT_ONCE])?;
    db.execute(
        &format!("UPDATE progress SET indexed = coalesce((SELECT max(id) FROM ({pending})), indexed)"),
        [CHUNKS_AT_ONCE],
    )?;
    Ok(db.commit().map(|()| true)?)
}

/// The first pass holds up no step. Alone it would never catch up with a busy agent, and the log would grow without end.
fn fold_log(db: &mut Connection) -> Result<()> {
    db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
    db.busy_timeout(Duration::from_millis(200))?;
    db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    Ok(db.busy_handler(Some(try_again))?)
}

impl Outputs {
    pub(super) fn start_upkeep(self: &Arc<Self>) {
        if !self.is_indexing.swap(true, Ordering::SeqCst) {
            let outputs = self.clone();
            // If it fails, a search does the indexing and reports why that fails.
            std::thread::Builder::new()
                .name("indexer".into())
                .spawn(move || {
                    outputs.keep_up().or_log("indexing stored output");
                    outputs.is_indexing.store(false, Ordering::SeqCst);
                })
                .ok();
        }
    }

    fn keep_up(&self) -> Result<()> {
        let mut db = connect(&self.path)?;
        // The last process may have left before it could.
        db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
        loop {
            self.expire(&db)?;
            for _ in 0..BATCHES_PER_FOLD {
                self.give_way();
                if !index_some(&mut db)? {
                    return fold_log(&mut db);
                }
            }
            fold_log(&mut db)?;
        }
    }

    fn give_way(&self) {
        while self.writers.load(Ordering::SeqCst) > 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// For a process that is about to exit.
    pub fn finish_indexing(&self) -> Result<()> {
        while self.with(index_some)? {}
        Ok(())
    }

    /// Does at once what the indexer does in passing.
    pub fn sweep(&self) -> Result<()> {
        if !self.path.exists() {
            return Ok(());
        }
        connect(&self.path).and_then(|db| self.expire(&db)).with_context(|| self.advice())
    }

    fn expire(&self, db: &Connection) -> Result<()> {
        // One at a time, so that no step waits for them all. New output takes their pages.
        let mut total: i64 = db.query_row("SELECT coalesce(sum(bytes), 0) FROM sources", [], |row| row.get(0))?;
        let oldest = "DELETE FROM sources WHERE id = (SELECT min(id) FROM sources) RETURNING bytes";
        while total > MOST_BYTES {
            self.give_way();
            let Some(freed) = rows(db, oldest, [], |row| row.get::<_, i64>(0))?.pop() else { break };
            total -= freed;
        }
        let now = jiff::Timestamp::now().as_second();
        if db.query_row("SELECT swept FROM progress", [], |row| row.get::<_, i64>(0))? < now - SWEPT_EVERY_SECONDS {
            let living = serde_json::to_string(&self.conversations.lineages_used_since(now - KEPT_SECONDS)?)?;
            let expired = "DELETE FROM sources WHERE stored < ? AND lineage NOT IN (SELECT value FROM json_each(?))";
            db.execute(expired, rusqlite::params![now - KEPT_SECONDS, living])?;
            db.execute("UPDATE progress SET swept = ?", [now])?;
            db.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.count();
        }
        Ok(())
    }
}
