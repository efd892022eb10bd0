//! What an agent tells its session.

use std::sync::Arc;
use std::time::Duration;

use context_language::message;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{Answer, Message, Output, Question, Usage};

#[derive(Clone, Debug)]
pub enum AgentEvent {
    /// A message is in the store. Tool results arrive this way, in call order.
    Stored(Arc<Message>),
    TextDelta(String),
    ThinkingDelta(String),
    /// The model has begun to write a call to the named tool.
    WritingCall(String),
    ToolStarted {
        call_id: String,
        tool: String,
        subject: String,
    },
    /// A request failed and will be sent again. Deltas since the last stored message are void.
    Retrying(Retry),
    /// An account is spent, and the turn goes on with the next in the user's chain. This too voids the deltas.
    Failover(Failover),
    Approval(Approval),
    Subagent(Progress),
    Output(Output),
    /// Something that the user should know, and that does not stop the turn.
    Notice(String),
    /// A hook has refused the steer that was next, for this reason. The turn goes on without it.
    SteerBlocked(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retry {
    pub reason: String,
    pub attempt: u32,
    pub of: u32,
    pub delay: Duration,
}

impl std::fmt::Display for Retry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Retry { reason, attempt, of, delay } = self;
        message!("{reason}. Retry {attempt} of {of} in {:.1} s", delay.as_secs_f64()).fmt(formatter)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failover {
    pub reason: String,
    pub from: String,
    pub to: String,
    pub model: String,
}

impl std::fmt::Display for Failover {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Failover { reason, from, to, model } = self;
        message!("{from}: {reason}\nFalling back to {to} · {model}").fmt(formatter)
    }
}

/// How far a subagent has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// Of its conversation.
    pub id: String,
    pub task: String,
    /// The name of a team's agent.
    pub agent: Option<String>,
    pub activity: String,
    /// Whether it waits for the user's answer.
    pub is_asking: bool,
    pub steps: u32,
    pub usage: Usage,
    pub is_done: bool,
}

impl Progress {
    pub fn label(&self) -> String {
        self.agent.as_ref().map_or(self.task.clone(), |agent| format!("{} · {agent}", self.task))
    }
}

/// Where the engine sends events. It carries on if nobody listens.
#[derive(Clone)]
pub struct Events {
    sender: mpsc::UnboundedSender<AgentEvent>,
    /// Agents that work side by side ask one question at a time.
    asking: Arc<tokio::sync::Mutex<()>>,
}

impl Events {
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<AgentEvent>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Events { sender, asking: Arc::default() }, receiver)
    }

    /// For work that nobody follows. Its questions count as unattended.
    pub fn unheard() -> Self {
        Events::channel().0
    }

    pub fn send(&self, event: AgentEvent) {
        self.sender.send(event).ok();
    }

    pub fn notify(&self, notice: impl Into<String>) {
        self.send(AgentEvent::Notice(notice.into()));
    }

    pub fn show(&self, output: Output) {
        self.send(AgentEvent::Output(output));
    }

    pub fn notify_all(&self, notices: Vec<String>) {
        for notice in notices {
            self.notify(notice);
        }
    }

    /// Waits for the first answer from any front end.
    pub async fn ask(&self, question: Question) -> Answer {
        let _turn = self.asking.lock().await;
        self.put(None, Arc::new(question)).await
    }

    /// The same for a worker's question, which the user sees under that worker's label.
    pub async fn ask_for(self, worker: String, question: Arc<Question>) -> Answer {
        let _turn = self.asking.lock().await;
        self.put(Some(worker), question).await
    }

    async fn put(&self, asker: Option<String>, question: Arc<Question>) -> Answer {
        let (reply, mut answers) = mpsc::channel(1);
        self.send(AgentEvent::Approval(Approval { asker, question, reply }));
        answers.recv().await.unwrap_or(Answer::Unattended)
    }
}

#[derive(Clone, Debug)]
pub struct Approval {
    /// The label of the worker that asks, if one does.
    pub asker: Option<String>,
    pub question: Arc<Question>,
    reply: mpsc::Sender<Answer>,
}

impl Approval {
    /// Returns when the call that asked no longer waits for an answer.
    pub async fn withdrawn(&self) {
        self.reply.closed().await;
    }

    /// Only the first answer counts.
    pub fn answer(&self, answer: Answer) {
        self.reply.try_send(answer).ok();
    }
}
