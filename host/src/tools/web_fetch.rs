use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::ctx::search;
use super::{Action, Builtin, ToolOutput, Workspace, web_page};
use crate::conversation::Detail;
use crate::conversation::text::size;
use crate::store::outputs::Matching;

/// A page up to this size is given whole.
const WHOLE_BYTES: usize = 30_000;
/// Of a longer one, the model gets this much of the start, and this many lines that suit its prompt.
const START_BYTES: usize = 12_000;
const MATCHING_LINES: usize = 25;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "WebFetch",
    description: "Get a web page as Markdown.",
    schema: r#"{"type":"object","properties":{
        "url":{"type":"string"},
        "prompt":{"type":"string","description":"what to find, if it is long"}
    },"required":["url"]}"#,
    unlisted: "{}",
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    url: String,
    prompt: Option<String>,
}

/// It never answers from a copy, as the page may be the project's own, and have just been changed.
fn prepare(Arguments { url, prompt }: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let url = web_page::parse_url(&url)?;
    Ok(Action::new(url.to_string(), web_page::site(&url)?, async move |cancel| {
        let source = web_page::fetch_and_store(url, TOOL.name, &workspace, &cancel).await?;
        let present = move || {
            let summary = Detail::Summary(size(source.bytes.into()));
            let whole_bytes = workspace.reducer.within_window(WHOLE_BYTES);
            if (source.bytes as usize) < whole_bytes {
                return Ok(ToolOutput::new(web_page::start_of(&source, whole_bytes, &workspace)?, summary));
            }
            let start = web_page::start_of(&source, START_BYTES.min(whole_bytes / 2), &workspace)?;
            let mut text = format!("[{}]\n{start}", web_page::whereabouts(&source));
            if let Some(prompt) = prompt.filter(|prompt| !prompt.trim().is_empty()) {
                let found = search::answer(&[prompt], &[source], Matching::Words, MATCHING_LINES, &workspace)?;
                text += &format!("\n\n[Lines that may answer the prompt]\n{found}");
            }
            Ok(ToolOutput::new(text, summary))
        };
        tokio::task::spawn_blocking(present).await?
    }))
}
