//! What the user has decided about a project: saved rules, and trust in its settings.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rusqlite::{OptionalExtension, params};

use super::{Store, rows};

/// Rules for every project are saved under this in place of a folder.
pub const EVERY_PROJECT: &str = "*";

/// A project's file as the user approved it.
pub struct TrustedFile {
    pub digest: String,
    /// Its secrets are masked, and it is empty if the file was large.
    pub text: String,
}

impl Store {
    /// Each rule's effect, its text, and whether it is literal.
    pub fn saved_rules(&self, project: &Path) -> Result<Vec<(String, String, bool)>> {
        self.with(|db| {
            let mut query = db.prepare_cached("SELECT effect, rule, literal FROM project_rules WHERE directory = ?")?;
            Ok(query.query_map([project.to_string_lossy()], |row| row.try_into())?.collect::<Result<_, _>>()?)
        })
    }

    pub fn save_rule(&self, project: &Path, effect: &str, rule: &str, literal: bool) -> Result<()> {
        let values = params![project.to_string_lossy(), effect, rule, literal];
        self.execute("REPLACE INTO project_rules VALUES (?, ?, ?, ?)", values).map(drop)
    }

    /// Says whether there was such a rule.
    pub fn remove_rule(&self, project: &Path, rule: &str) -> Result<bool> {
        let values = params![project.to_string_lossy(), rule];
        Ok(self.execute("DELETE FROM project_rules WHERE directory = ? AND rule = ?", values)? > 0)
    }

    /// This changes whenever the project's trust does.
    pub fn trust_digest(&self, project: &Path) -> Result<Option<String>> {
        let query = "SELECT digest FROM project_trust WHERE directory = ?";
        self.with(|db| {
            Ok(db.prepare_cached(query)?.query_row([project.to_string_lossy()], |row| row.get(0)).optional()?)
        })
    }

    /// The key is each file's path in the project.
    pub fn trusted_files(&self, project: &Path) -> Result<BTreeMap<String, TrustedFile>> {
        let query = "SELECT name, digest, text FROM trusted_files WHERE directory = ?";
        let read = |row: &rusqlite::Row| Ok((row.get(0)?, TrustedFile { digest: row.get(1)?, text: row.get(2)? }));
        Ok(self.with(|db| rows(db, query, [project.to_string_lossy()], read))?.into_iter().collect())
    }

    pub fn set_trusted_files(&self, project: &Path, files: &BTreeMap<String, TrustedFile>) -> Result<()> {
        let project = project.to_string_lossy();
        self.transaction(|db| {
            db.execute("DELETE FROM trusted_files WHERE directory = ?", [&project])?;
            for (name, TrustedFile { digest, text }) in files {
                db.prepare_cached("INSERT INTO trusted_files VALUES (?, ?, ?, ?)")?
                    .execute(params![project, name, digest, text])?;
            }
            db.execute("REPLACE INTO project_trust VALUES (?, hex(randomblob(16)))", [&project])?;
            Ok(())
        })
    }
}
