//! Serves a conversation that has no terminal, for as long as there is a reason to.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use context_language::message;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, AsyncWrite, BufReader};
use tokio::time::{sleep, timeout};

use super::wire::{self, Description, Reply, Request};
use crate::agent::notify_hooks;
use crate::commands;
use crate::session::{Client, Dialogs, Doorway, Event, Operation, Phase, State, Status, TurnEnding};
use crate::sys::local_socket::{Accepted, Listener};
use crate::sys::signals::EndSignals;

/// How soon the end of the last job or bridge is noticed.
const LINGER_CHECK: Duration = Duration::from_secs(2);
/// A running command's output is no event, so it is looked at this often while a terminal watches.
const STATUS_CHECK: Duration = Duration::from_millis(100);
const FAREWELL_PATIENCE: Duration = Duration::from_secs(1);
/// A terminal shows only the end of a long conversation.
const REPLAYED_MESSAGES: usize = 200;

/// How a connection has ended.
enum Visit {
    Left,
    AskedToStop,
}

/// `is_kept` is whether the user has asked for the conversation's jobs and bridges to go on. Otherwise they end with its work.
pub async fn serve(listener: Listener, mut client: Client, is_kept: bool) -> Result<()> {
    let is_kept = Cell::new(is_kept);
    let mut ending = EndSignals::watch()?;
    let mut visits = FuturesUnordered::new();
    let mut unheard = None;
    loop {
        let state = client.state().clone();
        let lingers = is_kept.get() && (state.bridges.is_any_serving() || state.workspace.jobs.count_running() > 0);
        let is_busy = state.is_busy;
        if !is_busy && !lingers && visits.is_empty() {
            while let Some(event) = client.try_next() {
                note_ending(event, &mut unheard);
            }
            return report_end(&state, unheard).await;
        }
        drop(state);
        let doorway = client.doorway();
        let next_event = async { if is_busy { client.next_while_busy().await } else { client.next().await.ok() } };
        tokio::select! {
            biased;
            _ = ending.next() => return Ok(()),
            Some(ended) = visits.next() => match ended {
                Ok(Visit::AskedToStop) => return Ok(()),
                Ok(Visit::Left) => {}
                Err(error) => tracing::warn!("a connection broke: {error:#}"),
            },
            stream = listener.accept() => visits.push(visit(stream?, doorway, &is_kept)),
            event = next_event => match event {
                Some(Event::Exit) => {
                    timeout(FAREWELL_PATIENCE, visits.count()).await.ok();
                    return Ok(());
                }
                Some(event) if visits.is_empty() => note_ending(event, &mut unheard),
                _ => {}
            },
            () = sleep(LINGER_CHECK), if lingers && !is_busy => {}
        }
    }
}

fn note_ending(event: Event, unheard: &mut Option<TurnEnding>) {
    if let Event::TurnEnded { result, .. } = event {
        *unheard = Some(result.ending);
    }
}

/// Nobody saw the last turn end, so the user's hooks are told, and a failure is kept for when they come back.
async fn report_end(state: &State, unheard: Option<TurnEnding>) -> Result<()> {
    let problem = match unheard {
        None => return Ok(()),
        Some(TurnEnding::Failed(error)) => Some(state.engine.permissions.masker().mask(&error).into_owned().into()),
        Some(TurnEnding::OutOfSteps) => Some(message!("it reached --max-turns")),
        Some(_) => None,
    };
    let message = match &problem {
        Some(problem) => message!("The work in the background stopped: {problem}"),
        None => message!("The work in the background has finished"),
    };
    if problem.is_some() {
        state.engine.host.store.leave_notice(&state.conversation, &message.shown())?;
    }
    notify_hooks(state.workspace.clone(), "idle_prompt", message.english()).await;
    Ok(())
}

fn describe(state: &State) -> Description {
    let Status { conversation, phase, bridges, jobs, .. } = state.status();
    let summary = state.engine.host.store.find_conversation(&conversation);
    Description {
        version: super::VERSION.into(),
        id: conversation,
        process: std::process::id(),
        folder: state.engine.project.root().into(),
        title: summary.map(|summary| summary.title).unwrap_or_default(),
        state: phase,
        bridges: bridges.into_iter().map(|bridge| bridge.name).collect(),
        jobs,
    }
}

async fn visit(stream: Accepted, doorway: Doorway, is_kept: &Cell<bool>) -> Result<Visit> {
    let (reader, mut writer) = tokio::io::split(stream);
    let mut requests = BufReader::new(reader).lines();
    wire::send(&mut writer, &[describe(&doorway.state())]).await?;
    match wire::receive(&mut requests).await? {
        Some(Request::Attach) => {}
        Some(Request::Stop) => {
            // The system closes it when this process is gone, which is what the other side waits for.
            std::mem::forget(writer);
            return Ok(Visit::AskedToStop);
        }
        _ => return Ok(Visit::Left),
    }
    let client = doorway.attach(Dialogs::Shown).await?;
    is_kept.set(true);
    let status = client.state().status();
    let mut visitor = Visitor { replies: vec![Reply::Attached(client.id, status.clone())], client, status };
    loop {
        visitor.flush(&mut writer, None).await?;
        tokio::select! {
            biased;
            request = wire::receive(&mut requests) => match request? {
                Some(Request::Perform(operation)) => visitor.perform(operation, &mut writer).await?,
                Some(Request::Complete(line)) => {
                    let state = visitor.client.state().clone();
                    let search = tokio::task::spawn_blocking(move || commands::complete(&line, &state.context(true)));
                    visitor.replies.push(Reply::Completions(search.await?));
                }
                _ => return Ok(Visit::Left),
            },
            event = visitor.client.next() => visitor.add(event?),
            () = sleep(STATUS_CHECK), if visitor.status.phase == Phase::Working => {}
        }
    }
}

/// An attached terminal.
struct Visitor {
    client: Client,
    /// As it was last sent.
    status: Status,
    /// These wait to be sent.
    replies: Vec<Reply>,
}

impl Visitor {
    async fn perform(&mut self, operation: Operation, writer: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        self.client.send(operation).await?;
        self.flush(writer, Some(Reply::Performed)).await
    }

    fn add(&mut self, mut event: Event) {
        if let Event::Opened { messages, .. } = &mut event {
            messages.drain(..messages.len().saturating_sub(REPLAYED_MESSAGES));
        }
        self.replies.push(Reply::Event(event));
    }

    /// Sends all that has happened, and then `last`.
    async fn flush(&mut self, writer: &mut (impl AsyncWrite + Unpin), last: Option<Reply>) -> Result<()> {
        while let Some(event) = self.client.try_next() {
            self.add(event);
        }
        let status = self.client.state().status();
        if status != self.status {
            self.status = status.clone();
            // An event may make the terminal look at the status, so that comes first.
            self.replies.insert(0, Reply::Status(status));
        }
        self.replies.extend(last);
        wire::send(writer, &std::mem::take(&mut self.replies)).await
    }
}
