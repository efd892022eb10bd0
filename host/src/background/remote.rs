//! A connection to a conversation in another process.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, Phrase, bail, ensure, message, phrase};
use futures_util::future::join_all;
use tokio::io::{AsyncBufReadExt, BufReader, Lines, ReadHalf, WriteHalf};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use super::wire::{self, Description, Reply, Request};
use crate::commands::Choice;
use crate::config::ConfigDir;
use crate::conversation::lock;
use crate::session::{ClientId, Event, Operation, Receipt, Status};
use crate::store::short_id;
use crate::sys::local_socket::{self, Stream};

/// A conversation that waits for a locked store is silent for up to 15 seconds.
const PATIENCE: Duration = Duration::from_secs(20);
const ENDED: Phrase = phrase!("the background conversation has ended. `context --continue` takes it up again");

/// A running conversation that has said what it is.
pub struct Found {
    pub description: Description,
    replies: Lines<BufReader<ReadHalf<Stream>>>,
    writer: WriteHalf<Stream>,
}

/// It stands for a session's `Client`.
pub struct RemoteClient {
    pub id: ClientId,
    requests: UnboundedSender<(Request, Awaiter)>,
    events: UnboundedReceiver<Event>,
    status: watch::Receiver<Status>,
}

/// Who waits for the reply to a request.
enum Awaiter {
    Performed(oneshot::Sender<()>),
    Completions(Sender<Vec<Choice>>),
}

/// Gives the running conversations, and how many others do not answer.
pub async fn find_all(config: &ConfigDir) -> Result<(Vec<Found>, usize)> {
    let greet = async |stream| {
        let (reader, writer) = tokio::io::split(stream);
        let mut replies = BufReader::new(reader).lines();
        // One that closes the connection is just ending.
        let description = wire::receive(&mut replies).await.ok()??;
        Some(Found { description, replies, writer })
    };
    let streams = local_socket::connect_all(&config.sockets()).context("cannot reach the background conversations")?;
    let greeted = join_all(streams.into_iter().map(|stream| timeout(PATIENCE, greet(stream)))).await;
    let silent = greeted.iter().filter(|greeting| greeting.is_err()).count();
    let mut found: Vec<Found> = greeted.into_iter().flatten().flatten().collect();
    found.sort_by_key(|found| found.description.process);
    Ok((found, silent))
}

impl Found {
    /// Returns once its process has stored all that it did, and is gone.
    pub async fn stop(mut self) -> Result<()> {
        // It fails only if the process has gone already.
        wire::send(&mut self.writer, &[Request::Stop]).await.ok();
        let Description { id, process, .. } = &self.description;
        let ended = timeout(2 * PATIENCE, self.replies.next_line()).await;
        ended.map(drop).with_context(|| message!("{} has not stopped. Its process is {process}", short_id(id)))
    }

    pub async fn attach(mut self) -> Result<RemoteClient> {
        let Description { version, id, .. } = &self.description;
        let id = short_id(id);
        ensure!(
            version == super::VERSION,
            "{id} runs in version {version} of Context Code. Run `context stop {id}`, and attach again"
        );
        wire::send(&mut self.writer, &[Request::Attach]).await.with_context(|| ENDED)?;
        let Some(Reply::Attached(id, status)) = wire::receive(&mut self.replies).await.with_context(|| ENDED)? else {
            bail!(ENDED)
        };
        let (requests, outgoing) = unbounded_channel();
        let (event_sender, events) = unbounded_channel();
        let (status_sender, status) = watch::channel(status);
        tokio::spawn(async move {
            if let Err(error) = self.carry(outgoing, event_sender, status_sender).await {
                tracing::warn!("the connection broke: {error:#}");
            }
        });
        Ok(RemoteClient { id, requests, events, status })
    }

    async fn carry(
        mut self,
        mut outgoing: UnboundedReceiver<(Request, Awaiter)>,
        events: UnboundedSender<Event>,
        status: watch::Sender<Status>,
    ) -> Result<()> {
        let awaiters = Mutex::new(VecDeque::new());
        let sending = async {
            while let Some((request, awaiter)) = outgoing.recv().await {
                lock(&awaiters).push_back(awaiter);
                wire::send(&mut self.writer, &[request]).await?;
            }
            anyhow::Ok(())
        };
        let receiving = async {
            while let Some(reply) = wire::receive(&mut self.replies).await? {
                match reply {
                    Reply::Event(event) => events.send(event)?,
                    Reply::Status(latest) => status.send(latest)?,
                    // The terminal may have stopped waiting.
                    answer => match (answer, lock(&awaiters).pop_front()) {
                        (Reply::Performed, Some(Awaiter::Performed(done))) => drop(done.send(())),
                        (Reply::Completions(choices), Some(Awaiter::Completions(found))) => drop(found.send(choices)),
                        _ => bail!("a reply came that nothing had asked for"),
                    },
                }
            }
            Ok(())
        };
        tokio::select! { ended = sending => ended, ended = receiving => ended }
    }
}

impl RemoteClient {
    pub fn post(&self, operation: Operation) -> Result<Receipt> {
        let (done, receipt) = oneshot::channel();
        self.requests.send((Request::Perform(operation), Awaiter::Performed(done))).ok().with_context(|| ENDED)?;
        Ok(receipt)
    }

    pub fn complete(&self, line: String, found: Sender<Vec<Choice>>) {
        self.requests.send((Request::Complete(line), Awaiter::Completions(found))).ok();
    }

    /// Waits for the next event. It gives `None` if only the status has changed. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        tokio::select! {
            biased;
            event = self.events.recv() => event.map(Some).with_context(|| ENDED),
            Ok(()) = self.status.changed() => Ok(None),
        }
    }

    pub fn try_next(&mut self) -> Option<Event> {
        self.events.try_recv().ok()
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }
}
