//! Decides on each connection that reaches the proxy, by the rules or by asking the user, and keeps what it refused.

use std::collections::HashMap;
use std::net::{IpAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use context_permissions::{Destination, Effect, Refusal, Verdict};
use indexmap::IndexMap;

use crate::access::{Permissions, ShellCommand};
use crate::conversation::text::shorten;
use crate::conversation::{Answer, Events, Question, lock};
use crate::log::OrLog;
use crate::net::proxy::Gatekeeper;

/// A command that goes on to further new hosts is refused them.
const MOST_QUESTIONS: usize = 10;
const MOST_PROBLEMS: usize = 20;
const LONGEST_COMMAND: usize = 200;

/// Why a connection was not made.
#[derive(Clone, Debug, PartialEq)]
pub enum HostProblem {
    DeniedByRule,
    InnerAddress,
    /// The user said no, perhaps with a reason for the model.
    RefusedByUser(Option<String>),
    NobodyAsked,
    /// The user said yes, but the command had ended by then.
    AllowedLate,
    /// It was allowed, and failed for this reason.
    Unreachable(String),
}

pub struct HostGate {
    permissions: Arc<Permissions>,
    events: Events,
    /// How long the user has taken over questions. It is locked while one is open, so connections to one host share it.
    time_asking: tokio::sync::Mutex<Duration>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The command that a call is waiting for. Other connections come from jobs in the background.
    awaited: Option<Arc<ShellCommand>>,
    answers: HashMap<Destination, GivenAnswer>,
    /// These are kept until the model has been told.
    problems: IndexMap<Destination, HostProblem>,
}

struct GivenAnswer {
    answer: Answer,
    is_for_job: bool,
}

/// Connections count as a command's own until this is dropped.
pub struct Awaiting<'a>(&'a HostGate);

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).awaited = None;
    }
}

impl HostGate {
    pub fn new(permissions: Arc<Permissions>, events: Events) -> HostGate {
        HostGate { permissions, events, time_asking: tokio::sync::Mutex::default(), state: Mutex::default() }
    }

    /// An answer for once lasts until the next command. If a job asked for it, it lasts while there are jobs.
    pub fn forget_answers(&self, has_jobs: bool) {
        lock(&self.state).answers.retain(|_, given| given.is_for_job && has_jobs);
    }

    pub fn await_command(&self, command: Arc<ShellCommand>) -> Awaiting<'_> {
        lock(&self.state).awaited = Some(command);
        Awaiting(self)
    }

    /// Waits until no question is open.
    pub async fn time_asking(&self) -> Duration {
        *self.time_asking.lock().await
    }

    /// For a command that has ended. If a question is open, it waits for the answer, which the model should hear.
    pub async fn settle(&self) {
        let approved = || {
            let state = lock(&self.state);
            state
                .answers
                .iter()
                .filter(|(_, given)| given.answer.allows())
                .map(|(host, _)| host.clone())
                .collect::<Vec<_>>()
        };
        let in_time = approved();
        self.time_asking().await;
        for destination in approved().iter().filter(|destination| !in_time.contains(destination)) {
            self.note(destination, HostProblem::AllowedLate);
        }
    }

    pub fn take_problems(&self) -> Vec<(Destination, HostProblem)> {
        lock(&self.state).problems.drain(..).collect()
    }

    fn note(&self, destination: &Destination, problem: HostProblem) {
        let mut state = lock(&self.state);
        if state.problems.len() < MOST_PROBLEMS {
            state.problems.insert(destination.clone(), problem);
        }
    }

    fn earlier_answer(&self, destination: &Destination) -> Option<Answer> {
        lock(&self.state).answers.get(destination).map(|given| given.answer.clone())
    }

    async fn decide(&self, destination: &Destination) -> Result<(), HostProblem> {
        let mut open_question = None;
        let (reason, rules) = loop {
            match self.permissions.policy().judge_connection(destination) {
                Verdict::Allow => return Ok(()),
                Verdict::Deny(Refusal::InnerAddress) => return Err(HostProblem::InnerAddress),
                Verdict::Deny(_) => return Err(HostProblem::DeniedByRule),
                Verdict::Ask { reason, rules } => match self.earlier_answer(destination) {
                    Some(answer) => return outcome_of(answer),
                    None if open_question.is_some() => break (reason, rules),
                    // The question before ours may settle this host too.
                    None => open_question = Some(self.time_asking.lock().await),
                },
            }
        };
        let (awaited, questions) = {
            let state = lock(&self.state);
            (state.awaited.clone(), state.answers.len())
        };
        if questions >= MOST_QUESTIONS {
            return Err(HostProblem::NobodyAsked);
        }
        let asker = awaited.as_ref().map_or("a job in the background", |command| &command.script.source);
        let question = Question {
            tool: "Network".into(),
            subject: format!("{destination}\n# for {}", shorten(asker, LONGEST_COMMAND).replace('\n', " ")),
            reason: reason.words().into(),
            purpose: awaited.as_ref().and_then(|command| command.purpose.clone()),
            diff: None,
            rule: rules.first().map(ToString::to_string),
            can_hold_everywhere: !rules.is_empty(),
        };
        let start = Instant::now();
        let answer = self.events.ask(question).await;
        if let Some(time_asking) = open_question.as_deref_mut() {
            *time_asking += start.elapsed();
        }
        for rule in &rules {
            match answer {
                Answer::Always => self.permissions.save(Effect::Allow, rule).or_log("saving a rule"),
                Answer::Everywhere => self.permissions.allow_everywhere(rule).or_log("saving a rule"),
                Answer::Unattended if awaited.is_none() => self.events.notify(format!(
                    "A job in the background was refused {destination}. `/permissions allow {rule}` allows it"
                )),
                _ => {}
            }
        }
        let is_for_job = awaited.is_none() && answer != Answer::Unattended;
        lock(&self.state).answers.insert(destination.clone(), GivenAnswer { answer: answer.clone(), is_for_job });
        outcome_of(answer)
    }
}

fn outcome_of(answer: Answer) -> Result<(), HostProblem> {
    match answer {
        Answer::Once | Answer::Always | Answer::Everywhere => Ok(()),
        Answer::No(reason) => Err(HostProblem::RefusedByUser(reason)),
        Answer::Unattended => Err(HostProblem::NobodyAsked),
    }
}

#[async_trait]
impl Gatekeeper for HostGate {
    async fn admits(self: Arc<Self>, destination: &Destination) -> bool {
        let destination = destination.clone();
        // A client that gives up and tries again must find the same question, so that outlives the connection.
        let decision = tokio::spawn(async move {
            let outcome = self.decide(&destination).await;
            outcome.map_err(|problem| self.note(&destination, problem)).is_ok()
        });
        decision.await.unwrap_or(false)
    }

    fn reachable(&self, destination: &Destination, addresses: Vec<IpAddr>) -> Vec<IpAddr> {
        let was_approved = self.earlier_answer(destination).is_some_and(|answer| answer.allows());
        // Only an address of this machine's can be bound.
        let is_own = |address| UdpSocket::bind((address, 0)).is_ok();
        let reachable = self.permissions.policy().reachable_addresses(destination, addresses, was_approved, is_own);
        if reachable.is_empty() {
            self.note(destination, HostProblem::InnerAddress);
        }
        reachable
    }

    fn report_failure(&self, destination: &Destination, cause: String) {
        self.note(destination, HostProblem::Unreachable(cause));
    }
}
