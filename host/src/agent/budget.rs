//! Enforces the context profile's limits on commands, dollars and writing.

use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};

use super::Agent;
use crate::access::Access;
use crate::conversation::ToolCall;
use crate::conversation::text::dollars;
use crate::tools::{Workspace, gateway};

/// A batch counts for each of its commands.
fn commands_in(call: &ToolCall) -> u32 {
    match call.name.as_str() {
        "Bash" | "ctx_execute" | "ctx_execute_file" => 1,
        "ctx_batch_execute" => {
            let arguments = serde_json::from_str::<serde_json::Value>(&call.arguments).unwrap_or_default();
            arguments["commands"].as_array().map_or(0, Vec::len) as u32
        }
        _ => 0,
    }
}

pub(super) fn charge_call(call: &ToolCall, access: &Access, workspace: &Workspace) -> Result<()> {
    let profile = workspace.reducer.profile.get();
    let name = &profile.profile.name;
    let writes = || {
        !matches!(access, Access::Delegate) && access.may_change() || matches!(access, Access::Remember | Access::Purge)
    };
    ensure!(
        !(profile.profile.read_only && writes()),
        "The context profile {name} is read-only. Report what you would change."
    );
    let commands = commands_in(call);
    let most = profile.budget.max_shell_invocations.unwrap_or(u32::MAX);
    let run = workspace.commands_run.fetch_add(commands, Ordering::Relaxed).saturating_add(commands);
    ensure!(
        commands == 0 || run <= most,
        "The context profile {name} allows {most} commands, and they are spent. Finish without, or tell the user."
    );
    Ok(())
}

impl Agent {
    /// Leaving a conversation and taking it up again does not renew its budget.
    pub(super) fn count_earlier_commands(&self) {
        let calls = self.conversation.messages().iter().flat_map(|message| message.calls());
        self.workspace
            .commands_run
            .fetch_max(calls.map(|call| commands_in(&gateway::unwrapped(call))).sum(), Ordering::Relaxed);
    }

    /// A budget that cannot be checked is not passed over in silence.
    pub(super) fn check_cost(&self) -> Result<()> {
        let profile = self.engine.context_profile.get();
        let Some(most) = profile.budget.max_cost_usd else { return Ok(()) };
        let parts = self.engine.store.spending(Some(&self.spender.conversation))?;
        let (spent, name): (f64, _) = (parts.iter().filter_map(|part| part.usage.cost).sum(), &profile.profile.name);
        let unpriced = parts
            .iter()
            .find(|part| part.usage.cost.is_none() && part.requests == 1 && part.model == self.model.issuer.model);
        self.notify(unpriced.map(|part| format!("{} has no known price, so it does not count toward the budget. Set one under `models` in settings.json", part.model)));
        ensure!(
            spent < most,
            "this conversation has cost {}, and the context profile {name} allows {}. Choose another with /ctx profile set, or /clear",
            dollars(Some(spent)),
            dollars(Some(most))
        );
        Ok(())
    }
}
