//! What can be asked of a server: its tools, resources and prompts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, anyhow, bail, message};
use rmcp::RoleClient;
use rmcp::model::ClientRequest;
use rmcp::service::{Peer, PeerRequestOptions};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::server::{CONNECT_TIMEOUT, ServerPrompt, converted, portable};
use super::{Server, ServerContent};
use crate::conversation::{Events, lock};

/// Without an answer or a report of progress.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);

const MOST_ROUNDS: usize = 10;

/// While this lasts, the server's questions go to its front ends.
struct Caller<'a> {
    server: &'a Server,
    events: Arc<Events>,
}

impl<'a> Caller<'a> {
    fn register(server: &'a Server, events: &Events) -> Self {
        let events = Arc::new(events.clone());
        lock(&server.callers).push(events.clone());
        Caller { server, events }
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        lock(&self.server.callers).retain(|other| !Arc::ptr_eq(other, &self.events));
    }
}

/// Tells the server if a request is given up on.
struct Unanswered {
    peer: Peer<RoleClient>,
    id: Option<Value>,
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        let notice = self.id.take().and_then(|id| converted(json!({ "requestId": id })).ok());
        if let Some((notice, runtime)) = notice.zip(tokio::runtime::Handle::try_current().ok()) {
            let peer = self.peer.clone();
            runtime.spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}

impl Server {
    /// A call is never sent twice, as it may have taken effect. The server is told if it is cancelled, and its questions
    /// go to `events`.
    pub async fn call(
        self: &Arc<Self>,
        name: &str,
        arguments: Value,
        events: &Events,
        cancel: &CancellationToken,
    ) -> Result<ServerContent> {
        cancel.run_until_cancelled(self.connected()).await.context("The call was interrupted.")??;
        let catalogue = self.catalogue().unwrap_or_default();
        let tool = catalogue.tools.iter().find(|tool| tool.definition.name == name);
        let tool = tool.with_context(|| message!("{} has no such tool. UseTool lists its tools.", self.entry.name))?;
        let _caller = Caller::register(self, events);
        let calling = self.request("tools/call", json!({ "name": tool.own_name, "arguments": arguments }));
        cancel.run_until_cancelled(calling).await.context("The call was interrupted. It may have run in part.")?
    }

    /// A server may answer that it needs input. The request is then made again, with that input.
    async fn request(self: &Arc<Self>, method: &str, original: Value) -> Result<ServerContent> {
        let mut parameters = original.clone();
        let peer = self.connected().await?.peer;
        for _ in 0..MOST_ROUNDS {
            let request: ClientRequest = converted(json!({ "method": method, "params": parameters }))?;
            let options = PeerRequestOptions::with_timeout(CALL_TIMEOUT).reset_timeout_on_progress();
            let handle = peer.send_cancellable_request(request, options).await?;
            let mut unanswered = Unanswered { peer: peer.clone(), id: Some(json!(handle.id)) };
            let answer = handle.await_response().await;
            unanswered.id = None;
            let answer = json!(answer.map_err(|error| match error {
                rmcp::ServiceError::McpError(error) => anyhow!(self.scrub(&error.message)),
                broken => self.fail(&broken.into()),
            })?);
            if answer["resultType"] != "input_required" {
                let content = ServerContent::of(&answer);
                return Ok(ServerContent { text: self.scrub(&content.text), ..content });
            }
            let mut responses = serde_json::Map::new();
            for (key, asked) in answer["inputRequests"].as_object().into_iter().flatten() {
                responses.insert(
                    key.clone(),
                    self.answer(asked["method"].as_str().unwrap_or_default(), &asked["params"]).await?,
                );
            }
            parameters = original.clone();
            parameters["inputResponses"] = responses.into();
            if let Some(state) = answer["requestState"].as_str() {
                parameters["requestState"] = state.into();
            }
        }
        bail!("The server asked for input {MOST_ROUNDS} times, and gave no result.")
    }

    /// One line for each resource and template.
    pub async fn resources(self: &Arc<Self>) -> Result<Vec<String>> {
        let peer = self.connected().await?.peer;
        let lists = async {
            [
                json!(peer.list_all_resources().await.unwrap_or_default()),
                json!(peer.list_all_resource_templates().await.unwrap_or_default()),
            ]
        };
        let line = |resource: &Value| {
            ["uri", "uriTemplate", "name", "description"]
                .iter()
                .filter_map(|key| resource[key].as_str())
                .collect::<Vec<_>>()
                .join(" | ")
        };
        Ok(timeout(CONNECT_TIMEOUT, lists)
            .await?
            .iter()
            .flat_map(|list| list.as_array().into_iter().flatten())
            .map(line)
            .collect())
    }

    pub async fn read(self: &Arc<Self>, uri: &str) -> Result<ServerContent> {
        self.request("resources/read", json!({ "uri": uri })).await
    }

    /// `words` are the prompt's arguments in order, and the last takes the rest.
    pub async fn prompt(self: &Arc<Self>, command: &str, words: &[String]) -> Result<ServerContent> {
        self.connected().await?;
        let catalogue = self.catalogue().unwrap_or_default();
        let prompt = catalogue.prompts.iter().find(|prompt| self.command_for(prompt) == command);
        let prompt = prompt
            .with_context(|| message!("there is no prompt /{command}. /mcp show {} lists them", self.entry.name))?;
        let mut arguments = serde_json::Map::new();
        for (index, argument) in prompt.arguments.iter().enumerate() {
            let name = argument["name"].as_str().unwrap_or_default();
            let end = if index + 1 == prompt.arguments.len() { words.len() } else { index + 1 };
            match words.get(index..end).filter(|given| !given.is_empty()) {
                Some(given) => _ = arguments.insert(name.into(), given.join(" ").into()),
                None if argument["required"] == true => bail!("/{command} needs its argument {name}"),
                None => {}
            }
        }
        self.request("prompts/get", json!({ "name": prompt.name, "arguments": arguments })).await
    }

    /// Its slash command, less the slash.
    pub fn command_for(&self, prompt: &ServerPrompt) -> String {
        self.prefix() + &portable(&prompt.name)
    }
}
