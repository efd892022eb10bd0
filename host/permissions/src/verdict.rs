//! What is decided about a call.

use std::fmt;

use context_language::{Phrase, phrase};

use crate::rule::Rule;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Allow,
    /// `rules` are the allow rules that would spare the question. There are none if nothing can.
    Ask {
        reason: Reason,
        rules: Vec<Rule>,
    },
    Deny(Refusal),
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    Rule(Rule),
    PlanMode,
    OutsideProject,
    /// The address is this machine's, a private one or a link-local one, and no rule names it.
    InnerAddress,
}

/// Why a call is a question.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    AskRule,
    HookAsks,
    HookGaveNoAnswer,
    CallsServer,
    DeletesOutput,
    NewSite,
    NewHost,
    ClosedFile,
    GuardedFile,
    ReadsOutside,
    WritesOutside,
    ChangesFile,
    NeedsClosedFile,
    NeedsOpening,
    ExposesSecret,
    ExposesRestriction,
    ExposesUnsaved,
    CannotBeUndone,
    Discards,
    DiscardsOutside,
    Unparsed,
    MayEvadeRule,
    LeavesSandbox,
    NoSandbox,
    RunsCommand,
}

impl Verdict {
    pub(crate) fn ask(reason: Reason, rule: Rule) -> Verdict {
        Verdict::Ask { reason, rules: vec![rule] }
    }

    /// A question that no allow rule can spare.
    pub fn always_ask(reason: Reason) -> Verdict {
        Verdict::Ask { reason, rules: Vec::new() }
    }
}

impl Reason {
    /// Words that complete the sentence "This call …".
    pub fn words(self) -> Phrase {
        match self {
            Reason::AskRule => phrase!("is one that your rules ask about"),
            Reason::HookAsks => phrase!("is one that a hook asks about"),
            Reason::HookGaveNoAnswer => phrase!("is guarded by a hook that gave no answer"),
            Reason::CallsServer => phrase!("calls an MCP server, outside the sandbox"),
            Reason::DeletesOutput => phrase!("deletes stored output"),
            Reason::NewSite => phrase!("fetches from a new site"),
            Reason::NewHost => phrase!("lets a sandboxed command connect to a new host"),
            Reason::NeedsOpening => phrase!("opens something of yours to sandboxed commands"),
            Reason::ClosedFile => phrase!("opens a file that may hold secrets"),
            Reason::GuardedFile => phrase!("changes settings that can run code"),
            Reason::ReadsOutside => phrase!("reads outside the project"),
            Reason::WritesOutside => phrase!("writes outside the project"),
            Reason::ChangesFile => phrase!("changes a file"),
            Reason::NeedsClosedFile => {
                phrase!("opens a file that may hold secrets to commands (its values stay masked)")
            }
            Reason::ExposesSecret => {
                phrase!("runs a command that could read a secret file, which the sandbox cannot hide here")
            }
            Reason::ExposesRestriction => {
                phrase!(
                    "runs a command that could reach a file that your rules restrict, which the sandbox cannot guard here"
                )
            }
            Reason::ExposesUnsaved => phrase!("runs a command that could change a file which /undo cannot bring back"),
            Reason::CannotBeUndone => phrase!("makes a change that /undo cannot take back"),
            Reason::Discards => phrase!("throws work away"),
            Reason::DiscardsOutside => phrase!("throws work away, outside the sandbox"),
            Reason::Unparsed => phrase!("runs a command that could not be parsed"),
            Reason::MayEvadeRule => {
                phrase!("runs a command that could not be parsed, and so not be checked against your rules")
            }
            Reason::LeavesSandbox => phrase!("runs outside the sandbox"),
            Reason::NoSandbox => phrase!("runs a command with no sandbox"),
            Reason::RunsCommand => phrase!("runs a command"),
        }
    }

    /// Whether a yes grants the rules in question for as long as the program runs, so that it is asked once.
    pub fn lasts_until_exit(self) -> bool {
        matches!(self, Reason::NeedsClosedFile | Reason::NeedsOpening | Reason::ExposesSecret | Reason::ExposesUnsaved)
    }

    /// Whether only the user can answer. A hook that approves calls must not lift a restriction or open a secret.
    pub fn needs_the_user(self) -> bool {
        self.lasts_until_exit()
            || matches!(self, Reason::AskRule | Reason::ClosedFile | Reason::ExposesRestriction | Reason::MayEvadeRule)
    }
}

/// These are the words that the model is told.
impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Refusal::Rule(rule) => {
                write!(formatter, "The user's rules forbid this call: {rule}. Do not look for another way to do it.")
            }
            Refusal::PlanMode => formatter.write_str("In plan mode, nothing can be changed."),
            Refusal::OutsideProject => formatter.write_str("The user's rules forbid reading outside the project."),
            Refusal::InnerAddress => formatter.write_str("No rule names this local or private address."),
        }
    }
}
