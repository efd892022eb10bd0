//! What a server may ask of us, and what it tells us unasked.

use std::sync::Weak;

use anyhow::{Result, bail};
use rmcp::model::{ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ProtocolVersion};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::server::converted;
use super::{Server, elicitation};
use crate::conversation::lock;
use crate::log::OrLog;

pub struct Handler(pub Weak<Server>);

impl Server {
    /// An older server sends such a request by itself, and a current one inside its answer to a call.
    pub(super) async fn answer(&self, method: &str, parameters: &Value) -> Result<Value> {
        match method {
            "roots/list" => {
                let added = self.dependencies.permissions.loaded().directories.clone();
                let folders = [self.dependencies.project.top().into()]
                    .into_iter()
                    .chain(added.into_iter().map(|(folder, _)| folder));
                let roots = folders.filter_map(|folder: std::path::PathBuf| url::Url::from_file_path(folder).ok());
                Ok(json!({ "roots": roots.map(|url| json!({ "uri": url.as_str() })).collect::<Value>() }))
            }
            "elicitation/create" => {
                let caller = lock(&self.callers).last().cloned();
                Ok(match caller {
                    Some(events) => elicitation::ask(&self.entry.name, parameters, &events).await,
                    None => json!({ "action": "cancel" }),
                })
            }
            _ => bail!("it asks for {method}, which is not offered"),
        }
    }
}

impl Handler {
    async fn answer<T: DeserializeOwned>(
        &self,
        method: &str,
        parameters: Value,
        context: RequestContext<RoleClient>,
    ) -> Result<T, ErrorData> {
        let failure = |reason: String| ErrorData::internal_error(reason, None);
        let server = self.0.upgrade().ok_or_else(|| failure("the client is closing".into()))?;
        let answer = context.ct.run_until_cancelled(server.answer(method, &parameters)).await;
        answer
            .ok_or_else(|| failure("it was cancelled".into()))?
            .and_then(converted)
            .map_err(|error| failure(error.to_string()))
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info.client_info = Implementation::new("context-code", env!("CARGO_PKG_VERSION"));
        info.capabilities = converted(json!({ "roots": {}, "elicitation": { "form": {} } })).unwrap_or_default();
        info
    }

    #[allow(deprecated, reason = "servers still use roots")]
    async fn list_roots(&self, context: RequestContext<RoleClient>) -> Result<rmcp::model::ListRootsResult, ErrorData> {
        self.answer("roots/list", Value::Null, context).await
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        self.answer("elicitation/create", json!(request), context).await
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
