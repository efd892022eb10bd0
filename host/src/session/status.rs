//! How a session stands, as plain data that can be sent to another process.

use context_language::{Phrase, phrase};
use context_permissions::PermissionMode;
use serde::{Deserialize, Serialize};

use super::State;
use crate::bridges::BridgeState;

const OUTPUT_LINES: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub conversation: String,
    /// How many messages it has.
    pub length: usize,
    pub phase: Phase,
    pub profile: String,
    pub model: String,
    pub effort: Option<String>,
    pub mode: PermissionMode,
    /// It is empty if none is chosen.
    pub context_profile: String,
    pub bridges: Vec<BridgeStatus>,
    /// How many commands run in the background.
    pub jobs: usize,
    pub cost: Option<f64>,
    /// In tokens, once it is known.
    pub window: Option<u64>,
    pub window_used: u64,
    /// Whether a plan waits for the user's yes.
    pub offers_plan: bool,
    /// Whether the turn is waiting for a shell command.
    pub awaits_command: bool,
    /// The last lines that this command has printed.
    pub command_output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Idle,
    Working,
    /// A question is open.
    Asking,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BridgeStatus {
    pub name: String,
    pub is_online: bool,
}

impl Phase {
    pub fn words(self) -> Phrase {
        match self {
            Phase::Idle => phrase!("idle"),
            Phase::Working => phrase!("working"),
            Phase::Asking => phrase!("waiting for your answer"),
        }
    }
}

impl State {
    pub fn phase(&self) -> Phase {
        match (self.is_asking, self.is_busy) {
            (true, _) => Phase::Asking,
            (false, true) => Phase::Working,
            (false, false) => Phase::Idle,
        }
    }

    pub fn status(&self) -> Status {
        let mode = self.engine.permissions.mode();
        let bridges = self.bridges.states().into_iter().filter(|(_, state)| *state != BridgeState::Off);
        Status {
            conversation: self.conversation.clone(),
            length: self.length,
            phase: self.phase(),
            profile: self.model.account.profile.to_string(),
            model: self.model.issuer.model.clone(),
            effort: self.model.effort().map(Into::into),
            mode,
            context_profile: self.engine.context_profile.get().profile.name.clone(),
            bridges: bridges
                .map(|(name, state)| BridgeStatus { name, is_online: matches!(state, BridgeState::Online(_)) })
                .collect(),
            jobs: self.workspace.jobs.count_running(),
            cost: self.cost,
            window: self.model.known_info().map(|info| u64::from(info.context_window).max(1)),
            window_used: self.window_used,
            offers_plan: self.has_plan && mode == PermissionMode::Plan,
            awaits_command: self.workspace.shell.is_awaited(),
            command_output: self.workspace.shell.latest_output(OUTPUT_LINES),
        }
    }
}
