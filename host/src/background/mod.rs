//! Conversations with no terminal. Each has a process of its own, and a socket through which a terminal can attach.

mod remote;
mod server;
mod wire;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, bail, counted, ensure, message, tr};
pub use remote::{Found, RemoteClient};
use tokio::time::timeout;

use crate::agent::{Engine, Start};
use crate::bridges::BridgeState;
use crate::commands::{Output, TextTable, View};
use crate::config::ConfigDir;
use crate::conversation::text::shorten;
use crate::headless;
use crate::phones::Phones;
use crate::session::{Client, Dialogs, Entry, Event, Operation, Session};
use crate::store::short_id;
use crate::sys::launcher;
pub use crate::sys::local_socket::Listener;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A bridge that is still not online after this goes on trying in the background.
const CONNECTING_PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_TITLE: usize = 60;

/// What a background conversation is started for.
pub enum Purpose {
    Prompt(String),
    /// To serve the bridge of this name.
    Bridge(String),
}

pub fn listen(config: &ConfigDir) -> Result<Listener> {
    ensure!(launcher::can_detach(), "this conversation cannot leave its terminal. Start one with `context`");
    let name = uuid::Uuid::new_v4().simple().to_string();
    Listener::bind(&config.sockets(), short_id(&name))
        .with_context(|| message!("cannot make a socket in {}", config.sockets().display()))
}

/// Gives the terminal back to the shell, and serves until there is no more reason to.
pub async fn carry_on(listener: Listener, client: Client, is_kept: bool) -> Result<()> {
    launcher::detach().context("cannot leave the terminal")?;
    server::serve(listener, client, is_kept).await
}

pub async fn run(engine: Engine, start: &Start, purpose: Purpose) -> Result<ExitCode> {
    let mut session = Session::new(engine.clone(), start).await?;
    let phones = Phones::attach(&mut session);
    let mut client = session.attach(Dialogs::NotShown);
    client.state().model.check()?;
    let listener = listen(&engine.host.config)?;
    let work = async {
        let is_kept = matches!(purpose, Purpose::Bridge(_));
        let first = match purpose {
            // Piped text is not the user's own typing, so it must neither attach a file nor run as a command.
            Purpose::Prompt(prompt) => Some(Entry { typed: String::new(), ..prompt.into() }),
            Purpose::Bridge(name) => await_bridge(&client, &name).await.map(|()| None)?,
        };
        client.send(Operation::Start { first }).await?;
        while let Some(event) = client.try_next() {
            match event {
                Event::Notice(text) | Event::Output { output: Output::Warning(text), .. } => headless::warn(&text),
                Event::Failed { error, .. } => bail!(error),
                _ => {}
            }
        }
        let id = short_id(&client.state().conversation).to_owned();
        headless::warn(&tr!(
            "running in the background. `context attach {id}` opens it, and `context stop {id}` ends it"
        ));
        headless::print(&id).ok();
        carry_on(listener, client, is_kept).await
    };
    let front_ends = async {
        tokio::select! {
            biased;
            Err(error) = phones.serve(None) => Err(error),
            ended = work => ended,
        }
    };
    session.run_until(front_ends).await.map(|()| ExitCode::SUCCESS)
}

/// Fails if the bridge cannot work until the user acts, as they are still here to read why.
async fn await_bridge(client: &Client, name: &str) -> Result<()> {
    let bridges = client.state().bridges.clone();
    match timeout(CONNECTING_PATIENCE, bridges.settled(name)).await.unwrap_or(BridgeState::Connecting) {
        BridgeState::Online(_) => {}
        state @ (BridgeState::Retrying(_) | BridgeState::Connecting) => headless::warn(&tr!("{name} is {state}")),
        state => bail!("{name} is {state}"),
    }
    Ok(())
}

async fn running(config: &ConfigDir) -> Result<Vec<Found>> {
    let (found, silent) = remote::find_all(config).await?;
    if silent > 0 {
        headless::warn(&tr!("{} did not answer", counted(silent, "background conversation")));
    }
    Ok(found)
}

/// The running conversation whose id starts so. Without an id, it is the only one, or the only one in this folder.
pub async fn find(config: &ConfigDir, id: Option<&str>) -> Result<Option<Found>> {
    let mut found = running(config).await?;
    found.retain(|found| found.description.id.starts_with(id.unwrap_or_default()));
    let is_here = |found: &Found| std::env::current_dir().is_ok_and(|here| here == found.description.folder);
    if id.is_none() && found.iter().any(is_here) {
        found.retain(is_here);
    }
    ensure!(found.len() <= 1, "{} are running. `context ps` gives their ids", counted(found.len(), "conversation"));
    Ok(found.pop())
}

pub async fn list(config: &ConfigDir, as_json: bool) -> Result<View> {
    let descriptions: Vec<_> = running(config).await?.into_iter().map(|found| found.description).collect();
    if as_json {
        return Ok(View::json(descriptions));
    }
    if descriptions.is_empty() {
        return Ok(View::text(tr!("Nothing is running in the background.")));
    }
    let mut rows = Vec::new();
    for description in descriptions {
        let mut state = vec![description.state.words().shown()];
        state.extend(description.bridges);
        state.extend((description.jobs > 0).then(|| counted(description.jobs, "job").shown()));
        let title = shorten(&description.title, LONGEST_TITLE).into();
        rows.push(vec![
            short_id(&description.id).into(),
            state.join(", "),
            description.folder.display().to_string(),
            title,
        ]);
    }
    Ok(View::table(TextTable { headings: vec![tr!("Id"), tr!("State"), tr!("Folder"), tr!("Title")], rows }))
}

/// Without an id, it stops them all.
pub async fn stop(config: &ConfigDir, id: Option<&str>) -> Result<View> {
    let found = match id {
        Some(id) => vec![
            find(config, Some(id))
                .await?
                .with_context(|| message!("{id} is not running. `context ps` lists those that are"))?,
        ],
        None => running(config).await?,
    };
    let stopped = counted(found.len(), "conversation");
    futures_util::future::try_join_all(found.into_iter().map(Found::stop)).await?;
    Ok(View::text(tr!("Stopped {stopped}.")))
}
