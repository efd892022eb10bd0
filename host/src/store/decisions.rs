//! What the user has decided about a project: saved rules, and trust in its settings.

use std::path::Path;

use anyhow::Result;
use rusqlite::{OptionalExtension, params};

use super::Store;

impl Store {
    /// Each rule's effect, its text, and whether it is literal.
    pub fn saved_rules(&self, project: &Path) -> Result<Vec<(String, String, bool)>> {
        self.with(|db| {
            let mut query = db.prepare("SELECT effect, rule, literal FROM project_rules WHERE directory = ?")?;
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

    pub fn trusted_digest(&self, project: &Path) -> Result<Option<String>> {
        let query = "SELECT digest FROM project_trust WHERE directory = ?";
        self.with(|db| Ok(db.query_row(query, [project.to_string_lossy()], |row| row.get(0)).optional()?))
    }

    /// An empty digest trusts nothing.
    pub fn set_trusted_digest(&self, project: &Path, digest: &str) -> Result<()> {
        let values = params![project.to_string_lossy(), digest];
        self.execute("REPLACE INTO project_trust VALUES (?, ?)", values).map(drop)
    }
}
