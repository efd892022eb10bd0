//! `WebSearch`. A provider answers it in a request of its own, so nothing of that service's format enters the history.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use context_language::counted;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use url::Url;

use super::{Action, Builtin, ToolOutput, Workspace};
use crate::access::Access;
use crate::conversation::text::shorten;
use crate::conversation::{Detail, Usage};
use crate::plugins::search::{Findings, Source};
use crate::providers::SearchRequest;
use crate::window::OutputOrigin;

const MOST_SOURCES: usize = 30;
const EXCERPT_CHARACTERS: usize = 500;

/// Searches through the agent's present model, which only the layer above knows. It is unset where there is no model.
pub type Searcher = OnceLock<Box<dyn Fn(SearchRequest) -> BoxFuture<'static, Result<(Findings, Usage)>> + Send + Sync>>;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "WebSearch",
    description: "Search the web. Gives a short report with its sources, which WebFetch can read.",
    schema: r#"{"type":"object","properties":{
        "query":{"type":"string"},
        "allowed_domains":{"type":"array","items":{"type":"string"}},
        "blocked_domains":{"type":"array","items":{"type":"string"}}
    },"required":["query"]}"#,
    unlisted: "{}",
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    query: String,
    #[serde(default)]
    allowed_domains: Vec<String>,
    #[serde(default)]
    blocked_domains: Vec<String>,
}

fn prepare(
    Arguments { query, allowed_domains, blocked_domains }: Arguments,
    workspace: Arc<Workspace>,
) -> Result<Action> {
    ensure!(!query.trim().is_empty(), "The query is empty.");
    // The search may go to another service than the conversation does.
    let query = workspace.permissions.masker().mask(&query).into_owned();
    let request = SearchRequest { query, allowed_domains, blocked_domains };
    Ok(Action::new(request.query.clone(), Access::Internal, async move |cancel| {
        let search = workspace.searcher.get().context("There is no provider to search with here.")?;
        let searched = cancel.run_until_cancelled(search(request.clone())).await;
        let (Findings { text, mut sources, .. }, usage) = searched.context("The search was interrupted.")??;
        sources.retain(|source| is_wanted(source, &request));
        let mut report = text.trim().to_owned();
        report += if sources.is_empty() { "\n\nThe search gave no sources." } else { "\n\nSources:" };
        for Source { url, title, excerpt } in sources.iter().take(MOST_SOURCES) {
            let excerpt = shorten(excerpt, EXCERPT_CHARACTERS).split_whitespace().collect::<Vec<_>>().join(" ");
            report += format!("\n- {title} <{url}> {excerpt}").trim_end();
        }
        if sources.len() > MOST_SOURCES {
            report += &format!("\n[and {} more]", sources.len() - MOST_SOURCES);
        }
        let origin =
            OutputOrigin { tool: TOOL.name, label: request.query, is_verbatim: true, ..OutputOrigin::default() };
        let text = workspace.reducer.reduce_output(report.trim_start().into(), origin).await?;
        Ok(ToolOutput {
            usage: Some(usage),
            ..ToolOutput::new(text, Detail::Summary(counted(sources.len(), "source").shown()))
        })
    }))
}

/// Not every service heeds the lists. One that hides a source behind a redirect gives its domain as the title.
fn is_wanted(source: &Source, request: &SearchRequest) -> bool {
    let host = Url::parse(&source.url).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default();
    let is_in = |domains: &[String]| {
        let is_under =
            |name: &str| domains.iter().any(|domain| name == domain || name.ends_with(&format!(".{domain}")));
        is_under(&host) || is_under(&source.title)
    };
    (request.allowed_domains.is_empty() || is_in(&request.allowed_domains)) && !is_in(&request.blocked_domains)
}
