//! What can be asked of a server: its tools, resources and prompts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rmcp::model::{ClientRequest, Request};
use rmcp::service::PeerRequestOptions;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::server::{CONNECT_TIMEOUT, ServerPrompt, converted, portable};
use super::{Server, ServerContent};

/// Without an answer or a report of progress.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);

impl Server {
    /// A call is never sent twice, as it may have taken effect. The server is told if it is cancelled.
    pub async fn call(
        self: &Arc<Self>,
        name: &str,
        arguments: Value,
        cancel: &CancellationToken,
    ) -> Result<ServerContent> {
        let peer = cancel.run_until_cancelled(self.connected()).await.context("The call was interrupted.")??.peer;
        let catalogue = self.catalogue().unwrap_or_default();
        let tool = catalogue.tools.iter().find(|tool| tool.definition.name == name);
        let tool = tool.with_context(|| format!("{} has no such tool. UseTool lists its tools.", self.entry.name))?;
        let request = ClientRequest::CallToolRequest(Request::new(converted(
            json!({ "name": tool.own_name, "arguments": arguments }),
        )?));
        let options = PeerRequestOptions::with_timeout(CALL_TIMEOUT).reset_timeout_on_progress();
        let handle = peer.send_cancellable_request(request, options).await?;
        let id = handle.id.clone();
        let Some(answer) = cancel.run_until_cancelled(handle.await_response()).await else {
            let notice = converted(json!({ "requestId": id }))?;
            tokio::spawn(async move { peer.notify_cancelled(notice).await });
            bail!("The call was interrupted. It may have run in part.");
        };
        self.content(answer)
    }

    fn content(&self, answer: Result<impl Serialize, rmcp::ServiceError>) -> Result<ServerContent> {
        let content = ServerContent::of(&json!(answer.map_err(|error| match error {
            rmcp::ServiceError::McpError(error) => anyhow!(self.scrub(&error.message)),
            broken => self.fail(&broken.into()),
        })?));
        Ok(ServerContent { text: self.scrub(&content.text), ..content })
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
        self.content(
            timeout(CALL_TIMEOUT, self.connected().await?.peer.read_resource(converted(json!({ "uri": uri }))?))
                .await?,
        )
    }

    /// `words` are the prompt's arguments in order, and the last takes the rest.
    pub async fn prompt(self: &Arc<Self>, command: &str, words: &[String]) -> Result<ServerContent> {
        let peer = self.connected().await?.peer;
        let catalogue = self.catalogue().unwrap_or_default();
        let prompt = catalogue.prompts.iter().find(|prompt| self.command_for(prompt) == command);
        let prompt = prompt
            .with_context(|| format!("there is no prompt /{command}. /mcp show {} lists them", self.entry.name))?;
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
        self.content(
            timeout(CALL_TIMEOUT, peer.get_prompt(converted(json!({ "name": prompt.name, "arguments": arguments }))?))
                .await?,
        )
    }

    /// Its slash command, less the slash.
    pub fn command_for(&self, prompt: &ServerPrompt) -> String {
        self.prefix() + &portable(&prompt.name)
    }
}
