//! Has the `pdf` plugin read a document. The plugin is given those bytes, and nothing else of the project.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::Workspace;
use crate::plugins::Files;

const PLUGIN: &str = "pdf";
/// Readers accept the header anywhere this near the start.
const HEADER_REACH: usize = 1024;

struct Document(Vec<u8>);

/// `is_named_so` is whether its name or its media type says that it is one.
pub fn is_pdf(bytes: &[u8], is_named_so: bool) -> bool {
    let start = &bytes[..bytes.len().min(HEADER_REACH)];
    memchr::memmem::find(start, b"%PDF-").is_some_and(|position| position == 0 || is_named_so)
}

/// The text of some pages, or of all, up to the page that would take it past `most_bytes`.
pub async fn text(bytes: Vec<u8>, pages: Option<String>, most_bytes: usize, workspace: &Workspace) -> Result<String> {
    let services = &workspace.services;
    let plugin = services.plugins.usable().tools.iter().find(|plugin| plugin.manifest.name == PLUGIN).cloned();
    let plugin = plugin.context("the pdf plugin is switched off. The user can enable it with /plugin")?;
    let arguments = json!({ "path": "document.pdf", "pages": pages, "most_bytes": most_bytes }).to_string();
    let answer = services.plugins.call_tool(plugin, &arguments, Arc::new(Document(bytes)), &services.http).await?;
    answer.map_err(|error| anyhow!(error))
}

impl Files for Document {
    fn read(&self, _: String) -> BoxFuture<'_, Result<Vec<u8>>> {
        async { Ok(self.0.clone()) }.boxed()
    }

    fn write(&self, _: String, _: Vec<u8>) -> BoxFuture<'_, Result<()>> {
        async { bail!("Nothing can be written while a document is read.") }.boxed()
    }

    fn find(&self, _: String) -> BoxFuture<'_, Result<Vec<String>>> {
        async { Ok(Vec::new()) }.boxed()
    }
}
