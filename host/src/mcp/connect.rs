//! Opens a connection to a server, in whichever revision of the protocol it speaks.

use std::sync::Arc;

use anyhow::Result;
use context_language::{Context, ensure, message};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use rmcp::RoleClient;
use rmcp::model::{ProtocolVersion, SubscriptionFilter};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, Peer, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::config::{self, Definition, ServerScope, Transport};
use super::handler::Handler;
use super::oauth::NeedsSignIn;
use super::transport::{self, MAX_MESSAGE_BYTES};
use super::{Server, secrets};
use crate::log::OrLog;

type Service = RunningService<RoleClient, Handler>;

/// Whether a server may have refused `initialize` because the current revision has no such request.
fn may_be_modern(error: &anyhow::Error, transport: Transport) -> bool {
    match error.downcast_ref::<ClientInitializeError>() {
        Some(ClientInitializeError::JsonRpcError(_) | ClientInitializeError::UncorrelatedErrorResponse { .. }) => true,
        Some(error) => transport == Transport::Http && !error.is_authorization_required(),
        None => false,
    }
}

impl Server {
    /// The older handshake comes first, because some older servers never answer a request that they do not know.
    pub(super) async fn connect(self: &Arc<Self>) -> Result<Service> {
        self.log.clear();
        // A server is started again when it is lost, and by then a pull may have changed it.
        let is_approved = || config::read_all(&self.dependencies).0.contains(&self.entry);
        ensure!(
            self.entry.scope != ServerScope::Project || is_approved(),
            "it has changed since the user approved it, or is disabled. /trust shows the change and asks"
        );
        let (definition, used) = secrets::expand(&self.entry, &self.dependencies)?;
        self.dependencies.permissions.secrets().learn(used);
        let service = match self.open(&definition, ClientLifecycleMode::Initialize).await {
            Err(refusal) if may_be_modern(&refusal, definition.transport()) => {
                let modern = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                let service = self.open(&definition, modern).await.map_err(|_| refusal)?;
                tokio::spawn(self.clone().follow_changes(service.peer().clone()));
                service
            }
            opened => opened?,
        };
        self.learn(service.peer()).await?;
        Ok(service)
    }

    /// In the current revision, a server reports changes to its lists only to a client that asks for that.
    async fn follow_changes(self: Arc<Self>, peer: Peer<RoleClient>) {
        let lists = SubscriptionFilter::builder().tools_list_changed().prompts_list_changed().build();
        let Ok(mut changes) = peer.listen(lists).await else { return };
        while let Ok(Some(_)) = changes.next().await {
            self.learn(&peer).await.or_log("listing an MCP server's tools again");
        }
    }

    async fn open(self: &Arc<Self>, definition: &Definition, lifecycle: ClientLifecycleMode) -> Result<Service> {
        let handler = Handler(Arc::downgrade(self));
        if definition.transport() == Transport::Stdio {
            let pipes = transport::stdio(definition, &self.dependencies, self.log.clone())?;
            return Ok(handler.serve_with_lifecycle(pipes, lifecycle).await?);
        }
        let url: url::Url = definition.url.as_ref().context("it has no url")?.parse()?;
        let client = self.dependencies.http.client_for(&url)?.clone();
        let manager = self.authorisation(&url, definition).await?;
        let headers = definition.headers.iter().map(|(name, value)| {
            name.parse().ok().zip(value.trim().parse().ok()).with_context(|| message!("the header {name} is not valid"))
        });
        let mut headers: HeaderMap = headers.collect::<Result<_>>()?;
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .max_sse_event_size(MAX_MESSAGE_BYTES)
            .max_json_response_size(MAX_MESSAGE_BYTES)
            .custom_headers(headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect());
        Ok(match (definition.transport(), manager) {
            (Transport::Sse, manager) => {
                if let Some(manager) = manager {
                    let token = manager.get_access_token().await.map_err(|_| NeedsSignIn)?;
                    headers.insert(AUTHORIZATION, format!("Bearer {token}").parse()?);
                }
                let events = transport::sse(url, headers, client, self.log.clone()).await?;
                handler.serve_with_lifecycle(events, lifecycle).await?
            }
            (_, Some(manager)) => {
                let http = StreamableHttpClientTransport::with_client(AuthClient::new(client, manager), config);
                handler.serve_with_lifecycle(http, lifecycle).await?
            }
            (_, None) => {
                handler
                    .serve_with_lifecycle(StreamableHttpClientTransport::with_client(client, config), lifecycle)
                    .await?
            }
        })
    }
}
