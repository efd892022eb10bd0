//! What front ends and a session say to each other. All of it can be serialised, so it can cross a socket.

use std::sync::Arc;
use std::time::Duration;

use context_language::shown;
use context_permissions::PermissionMode;
use serde::{Deserialize, Serialize};

use super::Entry;
use crate::agent::{CutOff, End, Outcome, OverBudget, Work};
use crate::bridges::PhoneOrigin;
use crate::commands::{Form, Output, Response};
use crate::conversation::{Answer, Failover, Message, Progress, Question, Retry, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClientId(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnId(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuestionId(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DialogId(pub(super) u64);

/// Who sent an operation. One front end serves all the phones, so it also says which of them it was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Author {
    pub client: ClientId,
    pub phone: Option<PhoneOrigin>,
}

/// What a front end asks of the session.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Brings up what the user should know or decide first. A `first` entry runs once that is settled.
    Start {
        first: Option<Entry>,
    },
    /// During a turn, a prompt steers it, unless it is marked as a follow-up. What cannot run now is queued.
    Submit {
        entry: Entry,
        is_follow_up: bool,
    },
    /// Takes back the last entry that this front end queued.
    Unqueue,
    /// Stops the running turn.
    Interrupt,
    /// Lets the shell command that the turn is waiting for run on as a job.
    MoveToBackground,
    /// Stops waiting for a command's work.
    CancelWait,
    /// Only the first answer to a question counts.
    Answer {
        question: QuestionId,
        answer: Answer,
        phone: Option<PhoneOrigin>,
    },
    /// Without a response, the user has backed out of the dialog.
    Respond {
        dialog: DialogId,
        response: Option<Response>,
    },
    /// Goes on to the next permission mode.
    CycleMode,
    SetMode(PermissionMode),
    /// Has the other front ends show something that happened in this one.
    Announce {
        text: String,
        is_warning: bool,
    },
}

/// What the session tells every front end.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The session is now in this conversation. It has `length` messages, of which these are at least the latest.
    Opened {
        conversation: String,
        how: Opening,
        length: usize,
        messages: Vec<Arc<Message>>,
    },
    TurnStarted {
        turn: TurnId,
        activity: Activity,
    },
    /// A message is in the store. Tool results arrive this way, in call order. A prompt comes with its author.
    Stored {
        message: Arc<Message>,
        author: Option<Author>,
    },
    TextDelta(String),
    ThinkingDelta(String),
    /// The model has begun to write a call to the named tool.
    WritingCall(String),
    ToolStarted {
        call_id: String,
        tool: String,
        subject: String,
    },
    /// A request failed and will be sent again. The deltas since the last stored message are void.
    Retrying(Retry),
    /// The turn goes on with another account. This too voids the deltas.
    Failover(Failover),
    Subagent(Progress),
    /// The turn has something to show that is no message, such as a team's plan.
    Shown(Output),
    /// A call needs the user's consent, or the model has a question.
    Asked {
        id: QuestionId,
        question: Arc<Question>,
        /// The label of the subagent or the team's member that asks, if one does.
        asker: Option<String>,
    },
    /// The question is closed. There is no answer if the call that asked it was cancelled.
    Answered {
        id: QuestionId,
        answer: Option<(Answer, Author)>,
    },
    /// The turn has been told to stop, and is finishing what it must.
    Stopping,
    /// The size of the model's window may now be known.
    ModelDescribed,
    TurnEnded {
        turn: TurnId,
        result: TurnResult,
    },

    CommandStarted {
        line: String,
        author: Author,
    },
    Output {
        output: Output,
        author: Author,
    },
    /// A command failed.
    Failed {
        error: String,
        author: Author,
    },
    DialogOpened {
        id: DialogId,
        form: Form,
    },
    DialogClosed {
        id: DialogId,
    },
    WaitStarted {
        label: String,
    },
    WaitEnded,
    /// A command offers this as the next prompt, for the user to edit.
    Suggested(String),

    QueueChanged(Queue),
    /// An entry could not run at once.
    Deferred {
        reason: Deferral,
        author: Author,
    },
    /// A queued entry will not run, and goes back to its author.
    Returned {
        entry: Entry,
        author: Author,
    },

    /// Something that the user should know, and that stops nothing.
    Notice(String),
    /// Something that is merely of interest.
    Remark(String),
    /// The user of this front end wants it to leave, and the conversation to go on.
    Detached(ClientId),
    /// The user has asked to leave.
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Opening {
    /// The front end has just attached to a conversation that was open already.
    Attached,
    New,
    Resumed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Prompt,
    /// The user's own command.
    Shell(String),
    TeamRun,
    Review,
    Compaction,
    Handoff,
}

/// The entries that wait, as they were typed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    /// These join the running turn at its next step.
    pub steers: Vec<String>,
    pub follow_ups: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deferral {
    UntilCommandEnds,
    UntilAnswered,
    UntilTurnEnds,
    /// It was not queued at all.
    QueueIsFull,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TurnResult {
    pub ending: TurnEnding,
    /// The text of the model's last message.
    pub answer: String,
    /// The service's own word for why that message ended.
    pub stop_word: String,
    /// How many replies the model gave.
    pub steps: u32,
    pub usage: Usage,
    pub duration: Duration,
    /// What the model gave as data, if it was asked to.
    pub result: Option<serde_json::Value>,
    /// Why it failed, if that is a reason which programs tell apart.
    pub cause: Option<FailureCause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureCause {
    OverBudget,
    CutOff,
}

impl FailureCause {
    fn of(error: &anyhow::Error) -> Option<FailureCause> {
        if error.is::<CutOff>() {
            return Some(FailureCause::CutOff);
        }
        error.is::<OverBudget>().then_some(FailureCause::OverBudget)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnEnding {
    #[default]
    Done,
    Interrupted,
    OutOfSteps,
    /// The work goes on in the conversation with this id.
    HandedOff(String),
    Failed(String),
}

impl Activity {
    /// Whether the user's words can join it.
    pub fn can_be_steered(&self) -> bool {
        matches!(self, Activity::Prompt | Activity::TeamRun)
    }

    pub(super) fn of(work: &Work) -> Activity {
        match work {
            Work::Prompt(_) | Work::Continue => Activity::Prompt,
            Work::Shell(command) | Work::Check(command) => Activity::Shell(command.clone()),
            Work::Delegation(work) if work.source == crate::conversation::Source::Review => Activity::Review,
            Work::Delegation(_) => Activity::TeamRun,
            Work::Compact(_) => Activity::Compaction,
            Work::Handoff(_) => Activity::Handoff,
        }
    }
}

impl TurnResult {
    pub(super) fn new(outcome: &Outcome, duration: Duration) -> TurnResult {
        let Outcome { end, answer, stop_word, steps, usage, result } = outcome;
        let ending = match end {
            End::Done => TurnEnding::Done,
            End::Interrupted => TurnEnding::Interrupted,
            End::OutOfSteps => TurnEnding::OutOfSteps,
            End::HandedOff(id) => TurnEnding::HandedOff(id.clone()),
            End::Failed(error) => TurnEnding::Failed(shown(error)),
        };
        TurnResult {
            ending,
            answer: answer.clone(),
            stop_word: stop_word.clone(),
            steps: *steps,
            usage: *usage,
            duration,
            result: result.clone(),
            cause: if let End::Failed(error) = end { FailureCause::of(error) } else { None },
        }
    }
}
