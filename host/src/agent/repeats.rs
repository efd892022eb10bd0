//! Notices a model that keeps making the same failing call.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};

use crate::conversation::{ToolCall, ToolResult};

const WARN_AT: u32 = 3;
const STOP_AT: u32 = 5;

/// A tool's name and its arguments, however they were spaced or ordered.
type Key = (String, String);

#[derive(Default)]
pub struct Repeats {
    /// In how many steps each call has failed.
    failures: HashMap<Key, u32>,
    failed_now: HashSet<Key>,
    succeeded_now: HashSet<Key>,
    succeeded_before: HashSet<Key>,
}

impl Repeats {
    /// Counts a result, and adds a warning to it when one is due.
    pub fn observe(&mut self, call: &ToolCall, result: &mut ToolResult) {
        // Arguments that do not parse count as one call, as a reply is never cut at the same byte twice.
        let arguments = serde_json::from_str::<serde_json::Value>(&call.arguments).unwrap_or_default();
        let key = (call.name.clone(), arguments.to_string());
        if !result.is_error() {
            self.succeeded_now.insert(key);
            return;
        }
        let count = self.failures.entry(key.clone()).or_default();
        *count += u32::from(self.failed_now.insert(key));
        if *count >= WARN_AT {
            result.text += &format!(
                "\n[This same call has failed {count} times. Do something else, or tell the user why you are stuck]"
            );
        }
    }

    /// Fails once the model has ignored its warnings.
    pub fn finish_step(&mut self) -> Result<()> {
        self.failed_now.clear();
        // A test that fails again after a new edit is not a repeat.
        if !self.succeeded_now.is_subset(&self.succeeded_before) {
            self.failures.clear();
        }
        self.succeeded_before = std::mem::take(&mut self.succeeded_now);
        if let Some(((tool, _), _)) = self.failures.iter().find(|(_, count)| **count >= STOP_AT) {
            bail!(
                "stopped, because the model repeated one failing {tool} call {STOP_AT} times. Tell it what to do instead"
            );
        }
        Ok(())
    }
}
