//! The session of a subagent or of a team's member. Its front end is the agent that it works for, whose user sees it as
//! one line of progress and is put its questions.

use std::pin::pin;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use context_language::tr;
use futures_util::future::{BoxFuture, Fuse, FutureExt};
use tokio_util::sync::CancellationToken;

use super::{Client, Dialogs, Event, Operation, Session};
use crate::agent::{End, Outcome, Steering, Work, Worker, WorkerParts};
use crate::conversation::text::shorten;
use crate::conversation::{self, Events, Message, Progress, Role, Usage};

const LONGEST_SUBJECT: usize = 200;

struct WorkerSession {
    session: Session,
    front_end: ParentFrontEnd,
}

/// The line of progress goes away when this is dropped.
struct ParentFrontEnd {
    client: Client,
    parent: Events,
    progress: Progress,
}

pub fn start(WorkerParts { agent, inbox, parent, progress }: WorkerParts) -> Box<dyn Worker> {
    let mut session = Session::with_agent(agent, inbox);
    session.steering = Some(Steering::default());
    let front_end = ParentFrontEnd { client: session.attach(Dialogs::NotShown), parent, progress };
    front_end.show_progress();
    Box::new(WorkerSession { session, front_end })
}

#[async_trait]
impl Worker for WorkerSession {
    async fn run(&mut self, work: Work, cancel: CancellationToken) -> Outcome {
        self.session.begin(work, &self.front_end.client);
        let outcome = self.session.serve_turn(self.front_end.follow_turn(cancel)).await;
        outcome.unwrap_or_else(|crash| Outcome { end: End::Failed(crash), ..Outcome::default() })
    }

    fn messages(&self) -> &[Arc<Message>] {
        self.session.agent.as_ref().map_or(&[], |agent| agent.conversation().messages())
    }

    fn usage(&self) -> Usage {
        self.front_end.client.state().usage
    }

    fn progress(&self) -> Progress {
        self.front_end.progress.clone()
    }

    fn steering(&self) -> Steering {
        self.session.steering.clone().unwrap_or_default()
    }
}

impl ParentFrontEnd {
    async fn follow_turn(&mut self, cancel: CancellationToken) -> Result<()> {
        let mut cancelled = pin!(cancel.cancelled().fuse());
        let mut answer: Fuse<BoxFuture<Operation>> = Fuse::terminated();
        loop {
            let event = tokio::select! {
                biased;
                () = &mut cancelled => {
                    self.client.send(Operation::Interrupt).await?;
                    continue;
                }
                event = self.client.next() => event?,
                operation = &mut answer => {
                    self.client.send(operation).await?;
                    continue;
                }
            };
            match event {
                Event::TurnEnded { .. } => return Ok(()),
                Event::Asked { id, question, .. } => {
                    self.progress.is_asking = true;
                    self.show_progress();
                    let asking = self.parent.clone().ask_for(self.progress.label(), question);
                    answer = asking
                        .map(move |answer| Operation::Answer { question: id, answer, phone: None })
                        .boxed()
                        .fuse();
                }
                // Dropping the wait withdraws the question from the parent's front ends too.
                Event::Answered { .. } => {
                    answer = Fuse::terminated();
                    self.progress.is_asking = false;
                    self.show_progress();
                }
                Event::Notice(notice) => self.parent.notify(format!("{}: {notice}", self.progress.label())),
                Event::Failover(failover) => self.parent.notify(tr!("{}: {failover}", self.progress.label())),
                Event::Retrying(_) => self.show_activity(tr!("Retrying")),
                Event::ToolStarted { tool, subject, .. } => {
                    self.show_activity(format!("{tool} {}", shorten(&subject, LONGEST_SUBJECT)));
                }
                Event::Stored { message, .. } => {
                    self.progress.steps += u32::from(message.role == Role::Assistant);
                    self.progress.usage += message.usage.unwrap_or_default();
                    self.show_activity(tr!("Working"));
                }
                _ => {}
            }
        }
    }

    fn show_activity(&mut self, activity: String) {
        self.progress.activity = activity;
        self.show_progress();
    }

    fn show_progress(&self) {
        self.parent.send(conversation::AgentEvent::Subagent(self.progress.clone()));
    }
}

impl Drop for ParentFrontEnd {
    fn drop(&mut self) {
        self.progress.is_done = true;
        self.show_progress();
    }
}
