//! One server: its connection, which is made again when it is lost, and what it offers.

use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use anyhow::Result;
use context_language::{Message, anyhow, bail, message};
use rmcp::RoleClient;
use rmcp::service::{ClientInitializeError, Peer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::config::ServerEntry;
use super::oauth::{self, NeedsSignIn};
use super::transport::Log;
use super::{Dependencies, PREFIX, schema};
use crate::config::digest;
use crate::conversation::text::shorten;
use crate::conversation::{Events, ToolDefinition, lock};
use crate::log::OrLog;

/// `npx` and `uvx` may have to download the server first.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// Starting a server takes a few milliseconds of this thread, so the first request goes ahead. A call does not wait for this.
const HEAD_START: Duration = Duration::from_millis(20);
/// The waits before each try in the background. After those, only a call tries again.
const RETRY_SECONDS: [u64; 5] = [0, 1, 5, 20, 60];
const MAX_NAME: usize = 64;
/// In characters.
const MAX_INSTRUCTIONS: usize = 2048;
const MOST_LISTED: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub struct RemoteTool {
    /// Under our name for it.
    pub definition: ToolDefinition,
    pub(super) own_name: String,
    pub only_reads: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ServerPrompt {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub(super) arguments: Vec<Value>,
}

/// Kept between runs, so that a conversation can list a server's tools before it has connected.
#[derive(Default, Serialize, Deserialize)]
pub struct Catalogue {
    pub tools: Vec<RemoteTool>,
    pub prompts: Vec<ServerPrompt>,
    /// What it tells the model about using its tools.
    #[serde(default)]
    pub instructions: Option<String>,
}

#[derive(Clone)]
pub enum Status {
    Connecting,
    Connected,
    Failed(Message, Instant),
}

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) peer: Peer<RoleClient>,
    closed: CancellationToken,
}

pub struct Server {
    pub entry: ServerEntry,
    pub(super) dependencies: Arc<Dependencies>,
    connection: tokio::sync::Mutex<Option<Connection>>,
    status: Mutex<Status>,
    catalogue: Mutex<Option<Arc<Catalogue>>>,
    pub(super) log: Log,
    /// Where its questions go: the front ends of each call that is under way, the latest last.
    pub(super) callers: Mutex<Vec<Arc<Events>>>,
    supervised: Once,
    stopped: CancellationToken,
}

pub(super) fn portable(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

pub(super) fn converted<T: DeserializeOwned>(value: impl Serialize) -> Result<T> {
    Ok(serde_json::from_value(json!(value))?)
}

impl Server {
    pub(super) fn new(entry: ServerEntry, dependencies: Arc<Dependencies>) -> Arc<Self> {
        let server = Server {
            entry,
            dependencies,
            connection: Default::default(),
            status: Mutex::new(Status::Connecting),
            catalogue: Default::default(),
            log: Default::default(),
            callers: Default::default(),
            supervised: Once::new(),
            stopped: Default::default(),
        };
        *lock(&server.catalogue) = server.dependencies.store.state(&server.catalogue_key()).ok().flatten();
        Arc::new(server)
    }

    fn catalogue_key(&self) -> String {
        format!(
            "mcp-catalogue:{}",
            digest(
                json!([self.entry.name, self.entry.definition, self.dependencies.project.root().to_string_lossy()])
                    .to_string()
                    .as_bytes()
            )
        )
    }

    /// The latest challenge is stored, as the sign-in that answers it may happen in another process.
    pub(super) fn challenge_key(&self) -> String {
        format!("{}:challenge", self.catalogue_key())
    }

    /// What the names of its tools and prompts start with.
    pub fn prefix(&self) -> String {
        format!("{PREFIX}{:.40}__", portable(&self.entry.name))
    }

    pub fn status(&self) -> Status {
        lock(&self.status).clone()
    }

    /// `None` if it has never answered.
    pub fn catalogue(&self) -> Option<Arc<Catalogue>> {
        lock(&self.catalogue).clone()
    }

    pub fn log(&self) -> String {
        self.scrub(&self.log.text())
    }

    pub(super) fn scrub(&self, text: &str) -> String {
        self.dependencies.permissions.masker().mask(text).into()
    }

    pub(super) fn keep_connected(self: &Arc<Self>) {
        let server = self.clone();
        let supervise = async move {
            tokio::time::sleep(HEAD_START).await;
            let mut waits = RETRY_SECONDS.iter();
            while let Some(&seconds) = waits.next() {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                let Ok(connection) = server.connected().await else { continue };
                if timeout(Duration::from_secs(60), connection.closed.cancelled()).await.is_err() {
                    connection.closed.cancelled().await;
                    waits = RETRY_SECONDS.iter();
                }
            }
        };
        self.supervised.call_once(|| drop(tokio::spawn(self.stopped.clone().run_until_cancelled_owned(supervise))));
    }

    pub(super) fn stop(&self) {
        self.stopped.cancel();
    }

    pub async fn disconnect(&self) {
        self.connection.lock().await.take().inspect(|connection| connection.closed.cancel());
        *lock(&self.status) = Status::Connecting;
    }

    /// Waits until it has connected, or failed to.
    pub async fn ready(self: &Arc<Self>) -> Result<()> {
        self.connected().await.map(drop)
    }

    pub(super) async fn connected(self: &Arc<Self>) -> Result<Connection> {
        let asked = Instant::now();
        let mut slot = self.connection.lock().await;
        match (
            slot.clone().filter(|open| !open.closed.is_cancelled() && !open.peer.is_transport_closed()),
            self.status(),
        ) {
            (Some(open), _) => return Ok(open),
            // That try ended while we waited for it.
            (None, Status::Failed(reason, when)) if when > asked && slot.is_none() => bail!(reason),
            _ => (*slot, *lock(&self.status)) = (None, Status::Connecting),
        }
        let attempt = timeout(CONNECT_TIMEOUT, self.connect())
            .await
            .unwrap_or_else(|_| Err(anyhow!("it did not answer within {CONNECT_TIMEOUT:?}")));
        let service = attempt.map_err(|error| self.fail(&error))?;
        let connection = Connection { peer: service.peer().clone(), closed: self.stopped.child_token() };
        let server = self.clone();
        let closed = connection.closed.clone();
        tokio::spawn(async move {
            if closed.run_until_cancelled(service.waiting()).await.is_some()
                && server
                    .connection
                    .try_lock()
                    .is_ok_and(|slot| slot.as_ref().is_some_and(|open| open.peer.is_transport_closed()))
            {
                server.fail(&anyhow!("it closed the connection"));
            }
            closed.cancel();
        });
        *lock(&self.status) = Status::Connected;
        Ok(slot.insert(connection).clone())
    }

    pub(super) fn fail(&self, error: &anyhow::Error) -> anyhow::Error {
        let name = &self.entry.name;
        let challenge = oauth::challenge_in(error);
        if let Some(challenge) = challenge {
            self.dependencies.store.set_state(&self.challenge_key(), &challenge).or_log("keeping a server's challenge");
        }
        let reason = match challenge.is_some()
            || error.is::<NeedsSignIn>()
            || error.downcast_ref().is_some_and(ClientInitializeError::is_authorization_required)
        {
            true => message!(
                "The MCP server {name} wants a sign-in, or refuses its headers. The user can run /mcp login {name}"
            ),
            false => {
                // It is written once for each language, so that each is scrubbed.
                let cause = std::fmt::from_fn(|formatter| {
                    let words = format!("{}\n{}", error.root_cause(), self.log.text());
                    formatter.write_str(&self.scrub(words.trim_end()))
                });
                message!("The MCP server {name} failed: {cause}")
            }
        };
        *lock(&self.status) = Status::Failed(reason.clone(), Instant::now());
        anyhow!(reason)
    }

    pub(super) async fn learn(&self, peer: &Peer<RoleClient>) -> Result<()> {
        let capabilities = json!(peer.peer_info().map(|info| json!(info.capabilities)));
        let tools = if capabilities["tools"].is_object() { peer.list_all_tools().await? } else { Vec::new() };
        let prompts = if capabilities["prompts"].is_object() {
            peer.list_all_prompts().await.unwrap_or_default()
        } else {
            Vec::new()
        };
        let instructions =
            peer.peer_info().and_then(|info| info.instructions.clone()).filter(|text| !text.trim().is_empty());
        let instructions = instructions.map(|text| self.scrub(&shorten(&text, MAX_INSTRUCTIONS)));
        let mut catalogue = Catalogue { tools: Vec::new(), prompts: converted(prompts)?, instructions };
        for mut tool in tools.iter().take(MOST_LISTED).map(|tool| json!(tool)) {
            let own_name = tool["name"].as_str().unwrap_or_default().to_owned();
            let mut name = self.prefix() + &portable(&own_name);
            if name.len() > MAX_NAME || catalogue.tools.iter().any(|other| other.definition.name == name) {
                name = format!("{name:.55}_{:.8}", digest(own_name.as_bytes()));
            }
            let description = shorten(tool["description"].as_str().unwrap_or_default(), 2000).into();
            let definition =
                ToolDefinition { name, description, schema: schema::adapted(tool["inputSchema"].take()).to_string() };
            catalogue.tools.push(RemoteTool {
                definition,
                own_name,
                only_reads: tool["annotations"]["readOnlyHint"] == true,
            });
        }
        self.dependencies.store.set_state(&self.catalogue_key(), &catalogue)?;
        *lock(&self.catalogue) = Some(Arc::new(catalogue));
        Ok(())
    }
}
