//! Finds lines in stored text: ranked by words, or all that match a pattern.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use context_language::Context;
use regex::{Regex, RegexBuilder};
use rusqlite::params;

use super::upkeep::index_some;
use super::{Outputs, StoredOutput};
use crate::store::word_forms::{SearchWord, score_line, search_words};

const DEADLINE: Duration = Duration::from_secs(5);
/// A search that matches more chunks than this says little, so only the newest are ranked.
const MOST_RANKED: usize = 500;
/// So that one chunk cannot fill the answer.
const LINES_PER_CHUNK: usize = 4;

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Matching {
    /// The best lines for some words, in any inflection
    #[default]
    Words,
    /// Every line with this text, in any case
    Literal,
    /// Every line that matches
    Regex,
}

pub struct Hit {
    pub source: i64,
    pub number: usize,
    pub line: String,
    /// Where in the line it matched.
    pub at: usize,
}

#[derive(Default)]
pub struct Hits {
    pub first: Vec<Hit>,
    /// Of lines; or of chunks, if they were ranked.
    pub total: usize,
    pub is_ranked: bool,
    pub ran_out_of_time: bool,
}

impl Outputs {
    /// Words that match nothing are tried as text inside other words, which serves languages without spaces too.
    pub fn search(&self, sources: &[StoredOutput], query: &str, matching: Matching, limit: usize) -> Result<Hits> {
        let deadline = Instant::now() + DEADLINE;
        if sources.is_empty() {
            return Ok(Hits::default());
        }
        let ranked =
            if matching == Matching::Words { self.ranked(sources, query, limit, deadline)? } else { Hits::default() };
        if !ranked.first.is_empty() {
            return Ok(ranked);
        }
        let pattern = if matching == Matching::Regex { query.into() } else { regex::escape(query.trim()) };
        let pattern = RegexBuilder::new(&pattern)
            .case_insensitive(matching != Matching::Regex)
            .multi_line(true)
            .crlf(true)
            .build();
        self.scan(sources, &pattern.context("that is not a regular expression")?, limit, Instant::now() + DEADLINE)
    }

    fn scan(&self, sources: &[StoredOutput], pattern: &Regex, limit: usize, deadline: Instant) -> Result<Hits> {
        self.with(|db| {
            let mut query = db.prepare("SELECT first_line, text FROM chunks WHERE source = ? ORDER BY first_line")?;
            let mut hits = Hits::default();
            for source in sources {
                let mut rows = query.query([source.id])?;
                while !hits.ran_out_of_time
                    && let Some(row) = rows.next()?
                {
                    let first = row.get::<_, u32>(0)? as usize;
                    let text = row.get_ref(1)?.as_str()?;
                    for (number, line) in (first..).zip(if pattern.is_match(text) { text } else { "" }.lines()) {
                        if hits.first.len() >= limit {
                            hits.total += usize::from(pattern.is_match(line));
                        } else if let Some(found) = pattern.find(line) {
                            hits.first.push(Hit { source: source.id, number, line: line.into(), at: found.start() });
                            hits.total += 1;
                        }
                    }
                    hits.ran_out_of_time = Instant::now() > deadline;
                }
            }
            Ok(hits)
        })
    }

    fn ranked(&self, sources: &[StoredOutput], query: &str, limit: usize, deadline: Instant) -> Result<Hits> {
        let words = search_words(query);
        let terms: Vec<_> = words.iter().map(SearchWord::expression).collect();
        let ids = serde_json::to_string(&sources.iter().map(|source| source.id).collect::<Vec<_>>())?;
        let matches = "FROM words WHERE words MATCH ?1 AND +rowid IN (SELECT id FROM chunks WHERE source IN (SELECT value FROM json_each(?2)))";
        let best = format!(
            "SELECT source, first_line, text FROM (SELECT hit, score FROM (SELECT rowid AS hit, bm25(words) AS score {matches} ORDER BY rowid DESC LIMIT {MOST_RANKED}) ORDER BY score LIMIT ?3)
             JOIN chunks ON id = hit ORDER BY score"
        );
        self.writers.fetch_add(1, Ordering::SeqCst);
        let found = self.with(|db| {
            let mut hits = Hits { is_ranked: true, ..Hits::default() };
            while !hits.ran_out_of_time && index_some(db)? {
                hits.ran_out_of_time = Instant::now() > deadline;
            }
            let mut scored = Vec::new();
            for expression in [" AND ", " OR "].iter().take(terms.len()).map(|joint| terms.join(joint)) {
                hits.total = db
                    .query_row(&format!("SELECT count(*) {matches}"), [&expression, &ids], |row| row.get::<_, u32>(0))?
                    as usize;
                let mut query = db.prepare(&best)?;
                let mut rows = query.query(params![expression, ids, (limit * 2) as u32])?;
                while let Some(row) = rows.next()? {
                    scored.extend(best_lines(
                        row.get(0)?,
                        row.get::<_, u32>(1)? as usize,
                        row.get_ref(2)?.as_str()?,
                        &words,
                    ));
                }
                if !scored.is_empty() {
                    break;
                }
            }
            scored.sort_by_key(|(words, _)| std::cmp::Reverse(*words));
            hits.first = scored.into_iter().take(limit).map(|(_, hit)| hit).collect();
            Ok(hits)
        });
        self.writers.fetch_sub(1, Ordering::SeqCst);
        found
    }
}

/// The lines of a chunk that match the words best, each with its score. Failing that, its first.
fn best_lines(source: i64, first: usize, text: &str, words: &[SearchWord]) -> Vec<(usize, Hit)> {
    let score = |(number, line): (usize, &str)| {
        let (score, at) = score_line(line, words);
        (score, Hit { source, number, line: line.into(), at })
    };
    let mut lines: Vec<_> = (first..).zip(text.lines()).map(score).collect();
    let most = lines.iter().map(|(words, _)| *words).max().unwrap_or(0);
    lines.retain(|(words, _)| *words == most);
    lines.truncate(if most == 0 { 1 } else { LINES_PER_CHUNK });
    lines
}
