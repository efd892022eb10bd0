//! What the engine tells its front ends.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::{Message, Usage};

#[derive(Clone, Debug)]
pub enum Event {
    /// A message is in the store. Tool results arrive this way, in call order.
    Stored(Arc<Message>),
    TextDelta(String),
    ThinkingDelta(String),
    /// The model has begun to write a call to the named tool.
    WritingCall(String),
    ToolStarted {
        tool: String,
        subject: String,
    },
    /// A request failed and will be sent again. Deltas since the last stored message are void.
    Retrying(Retry),
    /// An account is spent, and the turn goes on with the next in the user's chain. This too voids the deltas.
    Failover(Failover),
    Approval(Approval),
    Subagent(Progress),
    /// Something that the user should know, and that does not stop the turn.
    Notice(String),
}

#[derive(Clone, Debug)]
pub struct Retry {
    pub reason: String,
    pub attempt: u32,
    pub of: u32,
    pub delay: Duration,
}

impl std::fmt::Display for Retry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Retry { reason, attempt, of, delay } = self;
        write!(formatter, "{reason}. Retry {attempt} of {of} in {:.1} s", delay.as_secs_f64())
    }
}

#[derive(Clone, Debug)]
pub struct Failover {
    pub reason: String,
    pub from: String,
    pub to: String,
    pub model: String,
}

impl std::fmt::Display for Failover {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Failover { reason, from, to, model } = self;
        write!(formatter, "{from}: {reason}\nFalling back to {to} · {model}")
    }
}

/// How far a subagent has come.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// Of its conversation.
    pub id: String,
    pub task: String,
    pub activity: String,
    pub steps: u32,
    pub usage: Usage,
    pub is_done: bool,
}

/// Where the engine sends events. It carries on if nobody listens.
#[derive(Clone)]
pub struct Events {
    sender: mpsc::UnboundedSender<Event>,
    /// Agents that work side by side ask one question at a time.
    asking: Arc<tokio::sync::Mutex<()>>,
}

impl Events {
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<Event>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Events { sender, asking: Arc::default() }, receiver)
    }

    /// For a subagent, whose events its parent passes on.
    pub fn branch(&self) -> (Self, mpsc::UnboundedReceiver<Event>) {
        let (events, receiver) = Events::channel();
        (Events { asking: self.asking.clone(), ..events }, receiver)
    }

    pub fn send(&self, event: Event) {
        self.sender.send(event).ok();
    }

    /// Waits for the first answer from any front end.
    pub async fn ask(&self, question: Question) -> Answer {
        let _turn = self.asking.lock().await;
        let (reply, mut answers) = mpsc::channel(1);
        self.send(Event::Approval(Approval { question: Arc::new(question), reply }));
        answers.recv().await.unwrap_or(Answer::Unattended)
    }
}

/// A call that needs the user's consent.
#[derive(Debug)]
pub struct Question {
    pub tool: String,
    /// The exact command, or the resolved path.
    pub subject: String,
    /// Why it is being asked, such as "runs a command".
    pub reason: &'static str,
    pub diff: Option<String>,
    /// The `--allowedTools` rules that would have spared the question, if any would.
    pub rule: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Once,
    /// Adopts the question's rule for this project.
    Always,
    /// The user refuses, perhaps with a reason for the model.
    No(Option<String>),
    /// Nobody can be asked.
    Unattended,
}

#[derive(Clone, Debug)]
pub struct Approval {
    pub question: Arc<Question>,
    reply: mpsc::Sender<Answer>,
}

impl Approval {
    /// Whether it still waits for an answer.
    pub fn is_open(&self) -> bool {
        !self.reply.is_closed() && self.reply.capacity() > 0
    }

    /// Only the first answer counts.
    pub fn answer(&self, answer: Answer) {
        self.reply.try_send(answer).ok();
    }
}
