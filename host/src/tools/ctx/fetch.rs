use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::search::{self, DEFAULT_LIMIT};
use crate::store::outputs::{Matching, StoredOutput};
use crate::tools::{Action, Builtin, ToolOutput, Workspace, web_page};

const FRESH_SECONDS: i64 = 24 * 3600;
const PREVIEW_BYTES: usize = 6000;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "ctx_fetch_and_index",
    description: "Fetch a web page as Markdown and index it. Gives its start, or the answers to queries. Pages are kept for 24 hours.",
    schema: r#"{"type":"object","properties":{
        "url":{"type":"string"},
        "queries":{"type":"array","items":{"type":"string"}},
        "force":{"type":"boolean","description":"fetch it again"}
    },"required":["url"]}"#,
    unlisted: "{}",
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    url: String,
    #[serde(default)]
    queries: Vec<String>,
    force: Option<bool>,
}

fn prepare(Arguments { url, queries, force }: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let url = web_page::parse_url(&url)?;
    Ok(Action::new(url.to_string(), web_page::site(&url)?, async move |cancel| {
        let is_fresh = |source: &StoredOutput| {
            force != Some(true) && jiff::Timestamp::now().as_second() - source.stored < FRESH_SECONDS
        };
        let kept = workspace.reducer.outputs.labelled(StoredOutput::PAGE, url.as_str())?.filter(is_fresh);
        let (source, remark) = match kept {
            Some(source) => (source, ", fetched earlier"),
            None => (web_page::fetch_and_store(url, TOOL.name, &workspace, &cancel).await?, ""),
        };
        let present = move || {
            let heading = format!("[{}{remark}]", web_page::whereabouts(&source));
            let body = if queries.is_empty() {
                web_page::start_of(&source, PREVIEW_BYTES, &workspace)?
            } else {
                search::answer(&queries, &[source], Matching::Words, DEFAULT_LIMIT, &workspace)?
            };
            Ok(ToolOutput::plain(format!("{heading}\n{body}")))
        };
        tokio::task::spawn_blocking(present).await?
    }))
}
