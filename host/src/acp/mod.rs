//! `context acp`: the Agent Client Protocol, version 1, through which an editor holds conversations in any folder.

mod conversation;
mod input;
mod peer;
mod questions;
mod settings;
mod tool_calls;
mod updates;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{self as acp, Error, SessionId};
use anyhow::Result;
use context_language::{Context, message, tr};
use conversation::{Call, Conversation, Opening};
use futures_util::StreamExt;
use peer::{Incoming, Peer, with_reason};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::access::Flags;
use crate::agent::{Engine, Host, Options, Start};
use crate::project::Project;
use crate::providers::NothingSetUp;
use crate::session::{self, Session};
use crate::sys::signals::EndSignals;

const MAX_MESSAGE_BYTES: usize = 64 << 20;
const PAGE: u32 = 100;

struct Server {
    peer: Arc<Peer>,
    host: Arc<Host>,
    permissions: Flags,
    /// Whether the editor can show a form.
    has_forms: bool,
    open: HashMap<SessionId, OpenConversation>,
}

struct OpenConversation {
    /// Dropping it ends the conversation.
    calls: UnboundedSender<Call>,
    task: JoinHandle<()>,
}

/// What the three requests that open a conversation have in common.
struct Place {
    folder: PathBuf,
    further_folders: Vec<PathBuf>,
    servers: Vec<acp::McpServer>,
}

pub async fn run(permissions: Flags) -> Result<ExitCode> {
    let host = session::open_host()?;
    let (peer, writer) = Peer::start()?;
    let mut server = Server { peer, host, permissions, has_forms: false, open: HashMap::new() };
    let served = server.serve().await;
    futures_util::future::join_all(server.open.drain().map(|(_, open)| open.close())).await;
    drop(server);
    writer.join().ok();
    served
}

fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    serde_json::from_value(params).map_err(|error| with_reason(Error::invalid_params(), error))
}

fn failure(error: anyhow::Error) -> Error {
    with_reason(if error.is::<NothingSetUp>() { Error::auth_required() } else { Error::internal_error() }, error)
}

impl OpenConversation {
    /// Returns once all that it did is stored.
    async fn close(self) {
        drop(self.calls);
        self.task.await.ok();
    }
}

impl Server {
    async fn serve(&mut self) -> Result<ExitCode> {
        let mut ending = EndSignals::watch()?;
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), MAX_MESSAGE_BYTES);
        let mut lines = FramedRead::new(tokio::io::stdin(), codec);
        loop {
            let line = tokio::select! {
                status = ending.next() => return Ok(status),
                line = lines.next() => line,
            };
            let Some(line) = line else { return Ok(ExitCode::SUCCESS) };
            let line = line
                .with_context(|| message!("cannot read a message, whose limit is {} MiB", MAX_MESSAGE_BYTES >> 20))?;
            match serde_json::from_slice(&line) {
                Ok(message) => self.take(message).await,
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(error) if error.is_data() => {
                    self.peer.refuse(&Value::Null, with_reason(Error::invalid_request(), error))
                }
                Err(error) => self.peer.refuse(&Value::Null, with_reason(Error::parse_error(), error)),
            }
        }
    }

    async fn take(&mut self, Incoming { id, method, params, result }: Incoming) {
        match (id, method.as_deref()) {
            (Some(id), Some(method)) => match self.handle(&id, method, params).await {
                Ok(None) => {}
                answer => self.peer.respond(&id, answer),
            },
            (Some(id), None) => self.peer.take_response(&id, result),
            (None, Some("session/cancel")) => {
                let cancel = parse::<acp::CancelNotification>(params);
                cancel.and_then(|cancel| self.pass_on(&cancel.session_id, Call::Cancel)).ok();
            }
            (None, _) => {}
        }
    }

    /// Gives the result, or `None` if a conversation will respond.
    async fn handle(&mut self, id: &Value, method: &str, params: Value) -> Result<Option<Value>, Error> {
        let id = id.clone();
        match method {
            "initialize" => return Ok(Some(self.initialize(parse(params)?))),
            "session/list" => return self.list(parse(params)?).map(Some).map_err(failure),
            "session/close" => {
                let request: acp::CloseSessionRequest = parse(params)?;
                self.close(&request.session_id).await;
                return Ok(Some(json!({})));
            }
            "session/new" => {
                let acp::NewSessionRequest { cwd, additional_directories, mcp_servers, .. } = parse(params)?;
                let place = Place { folder: cwd, further_folders: additional_directories, servers: mcp_servers };
                self.open(id, place, Opening::New).await?;
            }
            "session/load" | "session/resume" => {
                let acp::ResumeSessionRequest { session_id, cwd, additional_directories, mcp_servers, .. } =
                    parse(params)?;
                let place = Place { folder: cwd, further_folders: additional_directories, servers: mcp_servers };
                self.close(&session_id).await;
                self.open(id, place, Opening::Stored { session_id, replays: method == "session/load" }).await?;
            }
            "session/prompt" => {
                let request: acp::PromptRequest = parse(params)?;
                let entry =
                    input::entry(request.prompt).map_err(|error| with_reason(Error::invalid_params(), error))?;
                self.pass_on(&request.session_id, Call::Prompt { id, entry })?;
            }
            "session/set_mode" => {
                let request: acp::SetSessionModeRequest = parse(params)?;
                self.pass_on(&request.session_id, Call::SetMode { id, mode: request.mode_id.to_string() })?;
            }
            "session/set_config_option" => {
                let request: acp::SetSessionConfigOptionRequest = parse(params)?;
                let acp::SessionConfigOptionValue::ValueId { value } = request.value else {
                    return Err(with_reason(
                        Error::invalid_params(),
                        tr!("that option takes one of its listed values"),
                    ));
                };
                let call = Call::Set { id, option: request.config_id.to_string(), value: value.to_string() };
                self.pass_on(&request.session_id, call)?;
            }
            _ => return Err(Error::method_not_found()),
        }
        Ok(None)
    }

    fn initialize(&mut self, request: acp::InitializeRequest) -> Value {
        self.has_forms = request.client_capabilities.elicitation.is_some_and(|elicitation| elicitation.form.is_some());
        let sessions = acp::SessionCapabilities::new()
            .list(acp::SessionListCapabilities::new())
            .resume(acp::SessionResumeCapabilities::new())
            .close(acp::SessionCloseCapabilities::new())
            .additional_directories(acp::SessionAdditionalDirectoriesCapabilities::new());
        let capabilities = acp::AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(acp::McpCapabilities::new().http(true).sse(true))
            .session_capabilities(sessions);
        let agent = acp::Implementation::new("context-code", env!("CARGO_PKG_VERSION")).title("Context Code");
        json!(acp::InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities).agent_info(agent))
    }

    fn list(&self, request: acp::ListSessionsRequest) -> Result<Value> {
        let skipped: u32 =
            request.cursor.map_or(Ok(0), |cursor| cursor.parse()).context("that cursor is not one of ours")?;
        let end = skipped.saturating_add(PAGE);
        let summaries = match request.cwd {
            Some(folder) => self.host.store.conversations_in(Project::at(&folder)?.root(), end)?,
            None => self.host.store.latest_conversations(end)?,
        };
        let next_cursor = (summaries.len() == end as usize).then(|| end.to_string());
        let sessions = summaries.into_iter().skip(skipped as usize).map(|summary| {
            acp::SessionInfo::new(summary.id, summary.directory)
                .title(summary.title)
                .updated_at(summary.updated.to_string())
        });
        Ok(json!(acp::ListSessionsResponse::new(sessions.collect()).next_cursor(next_cursor)))
    }

    async fn open(&mut self, id: Value, place: Place, opening: Opening) -> Result<(), Error> {
        if !place.folder.is_absolute() {
            return Err(with_reason(Error::invalid_params(), tr!("cwd must be an absolute path")));
        }
        let session = self.start_session(place, &opening).await.map_err(failure)?;
        let (calls, inbox) = unbounded_channel();
        let (session_id, serving) = Conversation::start(session, self.peer.clone(), self.has_forms, id, opening, inbox);
        self.open.insert(session_id, OpenConversation { calls, task: tokio::spawn(serving) });
        Ok(())
    }

    async fn start_session(&self, place: Place, opening: &Opening) -> Result<Session> {
        // The user may have logged in, or changed a setting, since the editor started us.
        self.host.reload_settings()?;
        let mut permissions = self.permissions.clone();
        permissions.directories.extend(place.further_folders.iter().map(|folder| folder.to_string_lossy().into()));
        let options = Options { permissions, mcp_servers: input::servers(place.servers), ..Options::default() };
        let start = match opening {
            Opening::New => Start::New,
            Opening::Stored { session_id, .. } => Start::Id(conversation::present_id(&self.host.store, session_id)?),
        };
        Session::new(Engine::new(self.host.clone(), Project::at(&place.folder)?, options)?, &start).await
    }

    async fn close(&mut self, session: &SessionId) {
        if let Some(open) = self.open.remove(session) {
            open.close().await;
        }
    }

    fn pass_on(&self, session: &SessionId, call: Call) -> Result<(), Error> {
        let sent = self.open.get(session).and_then(|open| open.calls.send(call).ok());
        sent.ok_or_else(|| {
            with_reason(Error::resource_not_found(None), tr!("the session {session} is not open. Load it first"))
        })
    }
}
