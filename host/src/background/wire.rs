//! What crosses a background conversation's socket: one JSON value a line.

use std::path::PathBuf;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncWrite, AsyncWriteExt, Lines};

use crate::commands::Choice;
use crate::session::{ClientId, Event, Operation, Phase, Status};

/// This is the first line of every connection. It and `Request::Stop` must stay as they are, so that a conversation from
/// before an upgrade can be listed and stopped.
#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    pub version: String,
    pub id: String,
    pub process: u32,
    pub folder: PathBuf,
    pub title: String,
    pub state: Phase,
    pub bridges: Vec<String>,
    pub jobs: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Ends the conversation. The connection closes once its process is gone.
    Stop,
    /// Makes this connection a front end. The requests below can follow.
    Attach,
    Perform(Operation),
    /// Asks for the completions of a slash command.
    Complete(String),
}

/// Requests are answered in order.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Attached(ClientId, Status),
    Event(Event),
    Status(Status),
    /// The session has acted on an operation, and the events that it caused at once have been sent.
    Performed,
    Completions(Vec<Choice>),
}

pub async fn send(writer: &mut (impl AsyncWrite + Unpin), values: &[impl Serialize]) -> Result<()> {
    let mut bytes = Vec::new();
    for value in values {
        serde_json::to_writer(&mut bytes, value)?;
        bytes.push(b'\n');
    }
    Ok(writer.write_all(&bytes).await?)
}

/// Gives `None` once the other side has gone. It is safe to cancel.
pub async fn receive<T: DeserializeOwned>(lines: &mut Lines<impl AsyncBufRead + Unpin>) -> Result<Option<T>> {
    Ok(lines.next_line().await?.map(|line| serde_json::from_str(&line)).transpose()?)
}
