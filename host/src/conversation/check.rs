//! One finding of `context doctor`.

use serde::Serialize;

#[derive(Serialize)]
pub struct Check {
    pub part: &'static str,
    #[serde(rename = "ok")]
    pub is_well: bool,
    pub detail: String,
}

impl Check {
    pub fn new(part: &'static str, is_well: bool, detail: impl Into<String>) -> Check {
        Check { part, is_well, detail: detail.into() }
    }

    /// A part that is well if finding out about it has succeeded.
    pub fn of(part: &'static str, result: anyhow::Result<String>) -> Check {
        Check::new(part, result.is_ok(), result.unwrap_or_else(|error| format!("{error:#}")))
    }

    pub fn label(&self) -> String {
        format!("{} {}", if self.is_well { '✓' } else { '✗' }, self.part)
    }
}
