//! Enforces the context profile's limits on commands and on writing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, ensure};

use super::gateway;
use crate::access::Access;
use crate::conversation::{Message, ToolCall};
use crate::window::profile::ActiveProfile;

/// An agent shares its budget with all the workers that it starts.
pub struct CallBudget {
    profile: Arc<ActiveProfile>,
    commands_run: AtomicU32,
}

impl CallBudget {
    pub(super) fn new(profile: Arc<ActiveProfile>) -> CallBudget {
        CallBudget { profile, commands_run: AtomicU32::new(0) }
    }

    pub fn commands_run(&self) -> u32 {
        self.commands_run.load(Ordering::Relaxed)
    }

    /// Counts a call, and fails if the profile does not allow it.
    pub fn charge(&self, call: &ToolCall, access: &Access) -> Result<()> {
        let profile = self.profile.get();
        let name = &profile.profile.name;
        ensure!(
            !(profile.profile.read_only && writes(access)),
            "The context profile {name} is read-only. Report what you would change."
        );
        let commands = commands_in(call);
        let most = profile.budget.max_shell_invocations.unwrap_or(u32::MAX);
        let run = self.commands_run.fetch_add(commands, Ordering::Relaxed).saturating_add(commands);
        ensure!(
            commands == 0 || run <= most,
            "The context profile {name} allows {most} commands, and they are spent. Finish without, or tell the user."
        );
        Ok(())
    }

    /// Leaving a conversation and taking it up again does not renew its budget.
    pub fn count_earlier_commands(&self, messages: &[Arc<Message>]) {
        let calls = messages.iter().flat_map(|message| message.calls());
        let earlier = calls.map(|call| commands_in(&gateway::unwrapped(call))).sum();
        self.commands_run.fetch_max(earlier, Ordering::Relaxed);
    }
}

fn writes(access: &Access) -> bool {
    match access {
        // A subagent's own calls are charged one by one.
        Access::Delegate => false,
        Access::Remember | Access::Purge => true,
        _ => access.may_change(),
    }
}

/// A batch counts for each of its commands.
fn commands_in(call: &ToolCall) -> u32 {
    match call.name.to_lowercase().as_str() {
        "bash" | "ctx_execute" | "ctx_execute_file" => 1,
        "ctx_batch_execute" => {
            let arguments = serde_json::from_str::<serde_json::Value>(&call.arguments).unwrap_or_default();
            arguments["commands"].as_array().map_or(0, Vec::len) as u32
        }
        _ => 0,
    }
}
