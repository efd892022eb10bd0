//! Indexing, expiry and the cap on size, on a thread of their own. What an exit cuts short, the next process takes up.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, TransactionBehavior};

use super::{Outputs, connect};

const KEPT_SECONDS: i64 = 14 * 24 * 3600;
const SWEPT_EVERY_SECONDS: i64 = 24 * 3600;
/// Of text, over all projects. The index adds about half as much.
const MOST_BYTES: i64 = 512 << 20;
/// The longest that a step can be held up is the time to index this many.
const CHUNKS_AT_ONCE: u32 = 48;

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

impl Outputs {
    pub(super) fn start_upkeep(self: &Arc<Self>) {
        if !self.is_indexing.swap(true, Ordering::SeqCst) {
            let outputs = self.clone();
            // If it fails, a search does the indexing and reports why that fails.
            std::thread::Builder::new()
                .name("indexer".into())
                .spawn(move || {
                    outputs.keep_up().ok();
                    outputs.is_indexing.store(false, Ordering::SeqCst);
                })
                .ok();
        }
    }

    fn keep_up(&self) -> Result<()> {
        let mut db = connect(&self.path)?;
        self.expire(&db)?;
        loop {
            db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
            for _ in 0..64 {
                while self.writers.load(Ordering::SeqCst) > 0 {
                    std::thread::sleep(Duration::from_millis(1));
                }
                if !index_some(&mut db)? {
                    return Ok(db.execute_batch("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")?);
                }
            }
            self.expire(&db)?;
        }
    }

    /// For a process that is about to exit.
    pub fn finish_indexing(&self) -> Result<()> {
        while self.with(index_some)? {}
        Ok(())
    }

    /// Does at once what the indexer does in passing.
    pub fn sweep(&self) -> Result<()> {
        if self.path.exists() { self.with(|db| self.expire(db)) } else { Ok(()) }
    }

    fn expire(&self, db: &Connection) -> Result<()> {
        let over = "DELETE FROM sources WHERE id IN (SELECT id FROM (SELECT id, sum(bytes) OVER (ORDER BY id DESC) AS total FROM sources) WHERE total > ?)";
        let total: f64 = db.query_row("SELECT total(bytes) FROM sources", [], |row| row.get(0))?;
        let mut removed = if total > MOST_BYTES as f64 { db.execute(over, [MOST_BYTES / 10 * 9])? } else { 0 };
        let now = jiff::Timestamp::now().as_second();
        if db.query_row("SELECT swept FROM progress", [], |row| row.get::<_, i64>(0))? < now - SWEPT_EVERY_SECONDS {
            let living = serde_json::to_string(&self.conversations.lineages_used_since(now - KEPT_SECONDS)?)?;
            let expired = "DELETE FROM sources WHERE stored < ? AND lineage NOT IN (SELECT value FROM json_each(?))";
            removed += db.execute(expired, rusqlite::params![now - KEPT_SECONDS, living])?;
            db.execute("UPDATE progress SET swept = ?", [now])?;
        }
        if removed > 0 {
            db.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.count();
        }
        Ok(())
    }
}
