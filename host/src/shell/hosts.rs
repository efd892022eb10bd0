//! Decides on each connection that reaches the proxy, by the rules or by asking the user, and keeps what it refused.

use std::collections::HashMap;
use std::net::{IpAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use context_language::tr;
use context_permissions::{Destination, Effect, Refusal, Verdict};
use indexmap::IndexMap;

use crate::access::{Permissions, ShellCommand};
use crate::conversation::text::shorten;
use crate::conversation::{Answer, ConsentQuestion, Events, Question, lock};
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
    TooManyQuestions,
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
    has_jobs: bool,
    /// How many questions have been asked since the last command began.
    questions: usize,
    /// These are kept until the model has been told.
    problems: IndexMap<Destination, HostProblem>,
}

struct GivenAnswer {
    answer: Answer,
    is_for_job: bool,
    /// It came after its command had given up, so it holds for the next one.
    is_unused: bool,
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
        let mut state = lock(&self.state);
        state.answers.retain(|_, given| std::mem::take(&mut given.is_unused) || given.is_for_job && has_jobs);
        state.has_jobs = has_jobs;
        state.questions = 0;
    }

    pub fn await_command(&self, command: Arc<ShellCommand>) -> Awaiting<'_> {
        lock(&self.state).awaited = Some(command);
        Awaiting(self)
    }

    pub fn has_awaited_command(&self) -> bool {
        lock(&self.state).awaited.is_some()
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
            lock(&self.state).answers.entry(destination.clone()).and_modify(|given| given.is_unused = true);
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

    /// Gives whether to connect, if there is no problem to report.
    async fn decide(&self, destination: &Destination) -> Result<bool, HostProblem> {
        let mut open_question = None;
        let (reason, rules) = loop {
            match self.permissions.policy().judge_connection(destination) {
                Verdict::Allow => return Ok(true),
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
        let (awaited, has_jobs) = {
            let mut state = lock(&self.state);
            state.questions += 1;
            if state.questions > MOST_QUESTIONS {
                return Err(HostProblem::TooManyQuestions);
            }
            (state.awaited.clone(), state.has_jobs)
        };
        let asker = match awaited.as_ref().map(|command| shorten(&command.script.source, LONGEST_COMMAND)) {
            Some(source) if has_jobs => format!("a job in the background, or for {source}"),
            Some(source) => source.into_owned(),
            None => "a job in the background".into(),
        };
        let question = ConsentQuestion {
            tool: "Network".into(),
            subject: tr!("{destination}\n# for {}", asker.replace('\n', " ")),
            reason: reason.words().shown(),
            purpose: awaited.as_ref().and_then(|command| command.purpose.clone()),
            diff: None,
            rule: rules.first().map(ToString::to_string),
            can_hold_everywhere: !rules.is_empty(),
        };
        let start = Instant::now();
        let answer = self.events.ask(Question::Consent(question)).await;
        if let Some(time_asking) = open_question.as_deref_mut() {
            *time_asking += start.elapsed();
        }
        // The user has interrupted the command, and its question went with it.
        if answer == Answer::Unattended && awaited.is_some() && lock(&self.state).awaited.is_none() {
            return Ok(false);
        }
        for rule in &rules {
            match answer {
                Answer::Always => self.permissions.save(Effect::Allow, rule).or_log("saving a rule"),
                Answer::Everywhere => self.permissions.allow_everywhere(rule).or_log("saving a rule"),
                Answer::Unattended if awaited.is_none() => self.events.notify(tr!(
                    "A job in the background was refused {destination}. `/permissions allow {rule}` allows it"
                )),
                _ => {}
            }
        }
        let is_for_job = awaited.is_none() && answer != Answer::Unattended;
        lock(&self.state)
            .answers
            .insert(destination.clone(), GivenAnswer { answer: answer.clone(), is_for_job, is_unused: false });
        outcome_of(answer)
    }
}

fn outcome_of(answer: Answer) -> Result<bool, HostProblem> {
    match answer {
        Answer::Once | Answer::Always | Answer::Everywhere => Ok(true),
        Answer::No(reason) => Err(HostProblem::RefusedByUser(reason)),
        Answer::Reply(words) => Err(HostProblem::RefusedByUser(Some(words))),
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
            outcome.map_err(|problem| self.note(&destination, problem)) == Ok(true)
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
