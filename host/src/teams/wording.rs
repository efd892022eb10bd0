//! A run's states and notes for a person. The store has them in English, as JSON and prompts need that.

use context_language::{Message, Phrase, message, phrase};

use super::roster;
use crate::agent::Engine;
use crate::store::runs::{Cause, RunState, Task, TaskState};

pub(super) const NO_AGENT: Phrase = phrase!("No agent is assigned to this domain.");
pub(super) const CANCELLED: Phrase = phrase!("Cancelled by the user.");
pub(super) const NOTHING_TO_DO: Phrase = phrase!("The plan gives it nothing to do.");
pub(super) const WHOLE_GOAL: Phrase = phrase!("Do the whole goal.");

pub fn run_state(state: RunState) -> Phrase {
    match state {
        RunState::Planned => phrase!("planned"),
        RunState::InProgress => phrase!("in_progress"),
        RunState::Waiting => phrase!("waiting"),
        RunState::Completed => phrase!("completed"),
        RunState::Failed => phrase!("failed"),
        RunState::Cancelled => phrase!("cancelled"),
    }
}

pub fn task_state(state: TaskState) -> Phrase {
    match state {
        TaskState::Pending => phrase!("pending"),
        TaskState::Ready => phrase!("ready"),
        TaskState::InProgress => phrase!("in_progress"),
        TaskState::Completed => phrase!("completed"),
        TaskState::Failed => phrase!("failed"),
        TaskState::Blocked => phrase!("blocked"),
    }
}

/// An agent's own words stay as they are.
fn recognised(text: &str) -> Message {
    let known = [NO_AGENT, CANCELLED, NOTHING_TO_DO, WHOLE_GOAL].into_iter().find(|known| known.english() == text);
    known.map_or_else(|| text.to_owned().into(), Message::from)
}

pub fn brief(task: &Task) -> Message {
    recognised(&task.brief)
}

pub fn note(engine: &Engine, task: &Task) -> Message {
    let unfit_agent = task.agent.as_ref().filter(|_| task.cause == Some(Cause::Setup));
    let fault = unfit_agent.and_then(|agent| setup_fault(engine, agent, task.profile));
    fault.filter(|fault| fault.english() == task.note).unwrap_or_else(|| recognised(&task.note))
}

/// Why an agent cannot work. `instead` replaces its own profile.
pub(super) fn setup_fault(engine: &Engine, agent: &str, instead: Option<i64>) -> Option<Message> {
    let fault = roster::agent(engine, agent).and_then(|agent| roster::check(engine, &agent, instead)).err()?;
    Some(message!("{fault:#}."))
}

pub(super) fn joined(parts: impl IntoIterator<Item = Message>, separator: &str) -> Message {
    parts.into_iter().reduce(|all, next| message!("{all}{separator}{next}")).unwrap_or_default()
}

/// Changes a text in each of its languages.
pub(super) fn reshaped(text: &Message, reshape: impl Fn(&str) -> String) -> Message {
    let reshaped = std::fmt::from_fn(|formatter| formatter.write_str(&reshape(&format!("{text}"))));
    message!("{reshaped}")
}
