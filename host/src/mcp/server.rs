//! One server: its connection, which is made again when it is lost, and what it offers.

use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use rmcp::model::{ClientConfig, Implementation};
use rmcp::service::{ClientInitializeError, NotificationContext, Peer, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient, ServiceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::config::{self, ServerEntry, ServerScope, Transport};
use super::oauth::NeedsSignIn;
use super::transport::{self, Log, MAX_MESSAGE_BYTES};
use super::{Dependencies, PREFIX, schema, secrets};
use crate::config::digest;
use crate::conversation::text::shorten;
use crate::conversation::{ToolDefinition, lock};
use crate::log::OrLog;

/// `npx` and `uvx` may have to download the server first.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// The waits before each try in the background. After those, only a call tries again.
const RETRY_SECONDS: [u64; 5] = [0, 1, 5, 20, 60];
const MAX_NAME: usize = 64;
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
}

#[derive(Clone)]
pub enum Status {
    Connecting,
    Connected,
    Failed(String, Instant),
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
    log: Log,
    supervised: Once,
    stopped: CancellationToken,
}

struct Handler(Weak<Server>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("context-code", env!("CARGO_PKG_VERSION"));
        info
    }

    async fn on_tool_list_changed(&self, context: NotificationContext<RoleClient>) {
        if let Some(server) = self.0.upgrade() {
            server.learn(&context.peer).await.or_log("listing an MCP server's tools again");
        }
    }

    async fn on_prompt_list_changed(&self, context: NotificationContext<RoleClient>) {
        self.on_tool_list_changed(context).await;
    }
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
        let reason = match error.is::<NeedsSignIn>()
            || error.downcast_ref().is_some_and(ClientInitializeError::is_authorization_required)
        {
            true => format!(
                "The MCP server {name} wants a sign-in, or refuses its headers. The user can run /mcp login {name}"
            ),
            false => self
                .scrub(format!("The MCP server {name} failed: {}\n{}", error.root_cause(), self.log.text()).trim_end()),
        };
        *lock(&self.status) = Status::Failed(reason.clone(), Instant::now());
        anyhow!(reason)
    }

    async fn connect(self: &Arc<Self>) -> Result<RunningService<RoleClient, Handler>> {
        self.log.clear();
        // A server is started again when it is lost, and by then a pull may have changed it.
        let is_approved = || config::read_all(&self.dependencies).0.contains(&self.entry);
        ensure!(
            self.entry.scope == ServerScope::User || is_approved(),
            "it has changed since the user approved it, or is disabled. /trust shows the change and asks"
        );
        let (definition, used) = secrets::expand(&self.entry, &self.dependencies)?;
        self.dependencies.permissions.secrets().learn(used);
        let handler = Handler(Arc::downgrade(self));
        let service = if definition.transport() == Transport::Stdio {
            handler.serve(transport::stdio(&definition, &self.dependencies, self.log.clone())?).await?
        } else {
            let url: url::Url = definition.url.as_ref().context("it has no url")?.parse()?;
            let client = self.dependencies.http.client_for(&url)?.clone();
            let manager = self.authorisation(&url).await?;
            let headers = definition.headers.iter().map(|(name, value)| {
                name.parse()
                    .ok()
                    .zip(value.trim().parse().ok())
                    .with_context(|| format!("the header {name} is not valid"))
            });
            let mut headers: HeaderMap = headers.collect::<Result<_>>()?;
            let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                .max_sse_event_size(MAX_MESSAGE_BYTES)
                .max_json_response_size(MAX_MESSAGE_BYTES);
            let config =
                config.custom_headers(headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect());
            match (definition.transport(), manager) {
                (Transport::Sse, manager) => {
                    if let Some(manager) = manager {
                        headers.insert(
                            AUTHORIZATION,
                            format!("Bearer {}", manager.get_access_token().await.map_err(|_| NeedsSignIn)?).parse()?,
                        );
                    }
                    handler.serve(transport::sse(url, headers, client, self.log.clone()).await?).await?
                }
                (_, Some(manager)) => {
                    handler
                        .serve(StreamableHttpClientTransport::with_client(AuthClient::new(client, manager), config))
                        .await?
                }
                (_, None) => handler.serve(StreamableHttpClientTransport::with_client(client, config)).await?,
            }
        };
        self.learn(service.peer()).await?;
        Ok(service)
    }

    async fn learn(&self, peer: &Peer<RoleClient>) -> Result<()> {
        let capabilities = json!(peer.peer_info().map(|info| json!(info.capabilities)));
        let tools = if capabilities["tools"].is_object() { peer.list_all_tools().await? } else { Vec::new() };
        let prompts = if capabilities["prompts"].is_object() {
            peer.list_all_prompts().await.unwrap_or_default()
        } else {
            Vec::new()
        };
        let mut catalogue = Catalogue { tools: Vec::new(), prompts: converted(prompts)? };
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
