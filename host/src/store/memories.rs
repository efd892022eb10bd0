//! Memories, and their full-text index.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row, params};

use super::Store;
use super::word_forms::{SearchWord, search_words};

#[derive(Clone, Default)]
pub struct Memory {
    pub id: Option<i64>,
    /// Whether it holds in every project.
    pub is_users: bool,
    pub kind: String,
    pub topic: Option<String>,
    pub title: String,
    pub content: String,
    pub updated: Timestamp,
}

/// A search that matches more than this says little, so only its newest matches are ranked.
const MOST_RANKED: usize = 2000;
const COLUMNS: &str = "id, scope = '', kind, memories.topic, memories.title, memories.content, updated_ms";

fn memory(row: &Row) -> rusqlite::Result<Memory> {
    let (id, is_users, kind, topic, title, content, updated) = row.try_into()?;
    Ok(Memory {
        id,
        is_users,
        kind,
        topic,
        title,
        content,
        updated: Timestamp::from_millisecond(updated).unwrap_or_default(),
    })
}

impl Store {
    /// Gives its id, and whether it is new.
    pub fn save_memory(&self, project: &str, memory: &Memory) -> Result<(i64, bool)> {
        let scope = if memory.is_users { "" } else { project };
        self.transaction(|db| {
            // Without a topic, only the very same words count as the same memory.
            let same = "SELECT id FROM memories WHERE scope = ?1 AND topic = ?2 UNION ALL SELECT id FROM memories WHERE scope = ?1 AND title = ?3 AND content = ?4";
            let found = db.query_row(same, params![scope, memory.topic, memory.title, memory.content], |row| row.get(0)).optional()?;
            let id = memory.id.or(found);
            db.execute("DELETE FROM memories WHERE id = ?", [id])?;
            let values = params![id, scope, memory.kind, memory.topic, memory.title, memory.content, Timestamp::now().as_millisecond()];
            db.execute("INSERT INTO memories VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
            Ok((db.last_insert_rowid(), id.is_none()))
        })
    }

    pub fn memory(&self, project: &str, id: i64) -> Result<Option<Memory>> {
        let query = format!("SELECT {COLUMNS} FROM memories WHERE id = ? AND scope IN (?, '')");
        self.with(|db| Ok(db.query_row(&query, params![id, project], memory).optional()?))
    }

    pub fn forget(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM memories WHERE id = ?", [id])?;
        self.empty_log()
    }

    /// Those with all the words; else with any; else with them inside longer ones, as in Chinese.
    pub fn search_memories(&self, project: &str, words: &str, limit: u32) -> Result<Vec<Memory>> {
        let run = |query: &str, words: &str| -> Result<Vec<Memory>> {
            self.with(|db| {
                Ok(db.prepare(query)?.query_map(params![project, words, limit], memory)?.collect::<Result<_, _>>()?)
            })
        };
        let latest = |scope| {
            format!(
                "SELECT * FROM (SELECT {COLUMNS} FROM memories WHERE scope = {scope} AND instr(lower(title || ' ' || content), lower(?2)) ORDER BY updated_ms DESC LIMIT ?3)"
            )
        };
        let ranked = format!(
            "SELECT {COLUMNS} FROM memories JOIN (
                SELECT memory_index.rowid AS hit, bm25(memory_index, 5, 5, 1) AS score FROM memory_index CROSS JOIN memories ON id = memory_index.rowid
                WHERE memory_index MATCH ?2 AND scope IN (?1, '') ORDER BY memory_index.rowid DESC LIMIT {MOST_RANKED}
             ) ON id = hit ORDER BY score LIMIT ?3"
        );
        let terms: Vec<_> = search_words(words).iter().map(SearchWord::expression).collect();
        for joint in [" AND ", " OR "].iter().take(terms.len()) {
            let found = run(&ranked, &terms.join(joint))?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
        let is_worth_a_scan = terms.is_empty() || !words.is_ascii();
        if is_worth_a_scan {
            run(&format!("{} UNION ALL {} ORDER BY 7 DESC LIMIT ?3", latest("?1"), latest("''")), words.trim())
        } else {
            Ok(Vec::new())
        }
    }
}
