//! The REPL's connection to its session, which is in this process or in a background one.

use std::sync::mpsc::Sender;

use anyhow::Result;

use crate::background::RemoteClient;
use crate::commands::{self, Choice};
use crate::log::OrLog;
use crate::session::{Client, ClientId, Event, Operation, Receipt, Status};

pub enum Link {
    Local(Client),
    Remote(RemoteClient),
}

impl Link {
    pub fn id(&self) -> ClientId {
        match self {
            Link::Local(client) => client.id,
            Link::Remote(client) => client.id,
        }
    }

    pub fn post(&self, operation: Operation) -> Result<Receipt> {
        match self {
            Link::Local(client) => client.post(operation),
            Link::Remote(client) => client.post(operation),
        }
    }

    /// Waits for the next event. It gives `None` if only the status has changed. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        match self {
            Link::Local(client) => client.next().await.map(Some),
            Link::Remote(client) => client.next().await,
        }
    }

    pub fn try_next(&mut self) -> Option<Event> {
        match self {
            Link::Local(client) => client.try_next(),
            Link::Remote(client) => client.try_next(),
        }
    }

    pub fn status(&self) -> Status {
        match self {
            Link::Local(client) => client.state().status(),
            Link::Remote(client) => client.status(),
        }
    }

    /// Starts the search for a slash command's completions.
    pub fn complete(&self, line: String, found: Sender<Vec<Choice>>) {
        match self {
            Link::Local(client) => {
                let state = client.state().clone();
                let search = move || found.send(commands::complete(&line, &state.context(true)));
                std::thread::Builder::new().spawn(search).or_log("completing a command");
            }
            Link::Remote(client) => client.complete(line, found),
        }
    }
}
