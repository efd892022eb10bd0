use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use context_permissions::{Rule, Verdict};
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use url::{Position, Url};

use super::search::{self, DEFAULT_LIMIT};
use crate::access::Access;
use crate::config::text_file::TextFile;
use crate::conversation::text::{count, fitting_lines};
use crate::net;
use crate::store::outputs::{Matching, StoredOutput};
use crate::tools::{Action, Builtin, ToolOutput, Workspace};

const NAME: &str = "ctx_fetch_and_index";
const FRESH_SECONDS: i64 = 24 * 3600;
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 10 << 20;
const MOST_REDIRECTS: usize = 5;
const PREVIEW_BYTES: usize = 6000;
/// The converter recurses once for each level.
const MAX_NESTING: usize = 2000;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: NAME,
    description: "Fetch a web page as Markdown and index it. Gives its start, or the answers to queries. Pages are kept for 24 hours.",
    schema: r#"{"type":"object","properties":{
        "url":{"type":"string"},
        "queries":{"type":"array","items":{"type":"string"}},
        "force":{"type":"boolean","description":"fetch it again"}
    },"required":["url"]}"#,
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    url: String,
    #[serde(default)]
    queries: Vec<String>,
    force: Option<bool>,
}

fn site(url: &Url) -> Result<Access> {
    ensure!(
        matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none(),
        "Give an http or https URL with no login in it."
    );
    Ok(Access::Fetch(url[Position::BeforeHost..Position::AfterPort].trim_end_matches('.').into()))
}

fn prepare(Arguments { url, queries, force }: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let mut url = Url::parse(&url).context("Bad url")?;
    url.set_fragment(None);
    Ok(Action::new(url.to_string(), site(&url)?, async move |cancel| {
        let is_fresh = |source: &StoredOutput| {
            force != Some(true) && jiff::Timestamp::now().as_second() - source.stored < FRESH_SECONDS
        };
        let kept = workspace.reducer.outputs.labelled(StoredOutput::PAGE, url.as_str())?.filter(is_fresh);
        let fetched = match kept {
            Some(_) => None,
            None => Some(
                cancel
                    .run_until_cancelled(fetch(url.clone(), &workspace))
                    .await
                    .context("The fetch was interrupted.")??,
            ),
        };
        let present = move || {
            let about = StoredOutput { kind: StoredOutput::PAGE.into(), label: url.into(), ..StoredOutput::default() };
            let fetched =
                fetched.map(|(kind, bytes)| workspace.reducer.index(about, as_text(&kind, &bytes)?)).transpose()?;
            let source = kept.clone().or(fetched).context("There is no page.")?;
            let heading = format!(
                "[{} in {}{}]",
                count(source.lines as usize, "line"),
                source.handle(),
                if kept.is_some() { ", fetched earlier" } else { "" }
            );
            let body = if queries.is_empty() {
                preview(&source, &workspace)?
            } else {
                search::answer(&queries, &[source], Matching::Words, DEFAULT_LIMIT, &workspace)?
            };
            Ok(ToolOutput::plain(format!("{heading}\n{body}")))
        };
        tokio::task::spawn_blocking(present).await?
    }))
}

fn preview(source: &StoredOutput, workspace: &Workspace) -> Result<String> {
    let (_, text) = workspace.reducer.outputs.text_from(source.id, 1, PREVIEW_BYTES)?;
    let lines: Vec<_> = text.lines().take(fitting_lines(text.lines(), PREVIEW_BYTES)).collect();
    let rest = (lines.len() < source.lines as usize)
        .then(|| format!("\n[lines {}-{}. Read or Grep that path for them]", lines.len() + 1, source.lines));
    Ok(lines.join("\n") + &rest.unwrap_or_default())
}

/// Gives the content type and the body. A redirect is followed only to a site that needs no question.
async fn fetch(mut url: Url, workspace: &Workspace) -> Result<(String, Vec<u8>)> {
    for _ in 0..=MOST_REDIRECTS {
        // From here on, a site that the user has agreed to once is not new.
        if let Access::Fetch(site) = site(&url)? {
            workspace.permissions.grant(&[Rule::exact("WebFetch", format!("domain:{site}"))])?;
        }
        let response = workspace
            .services
            .http
            .client_for(&url)?
            .get(url.clone())
            .timeout(TIMEOUT)
            .send()
            .await
            .map_err(net::failure)?;
        let Some(next) = net::redirect(&response) else {
            let kind = response
                .headers()
                .get(CONTENT_TYPE)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
                .to_lowercase();
            return Ok((kind, net::body(response, MAX_BYTES).await?));
        };
        url = next;
        let is_open = workspace.judge(NAME, "", &site(&url)?) == Verdict::Allow;
        ensure!(is_open, "It redirects to {url}, which is another site. To ask the user, fetch that URL.");
    }
    bail!("It redirects more than {MOST_REDIRECTS} times.")
}

fn as_text(kind: &str, bytes: &[u8]) -> Result<String> {
    let file = TextFile::decode(bytes);
    ensure!(!file.is_binary() && !bytes.starts_with(b"%PDF"), "It is not text ({kind}).");
    let text = file.text.into_owned();
    if !kind.contains("html") {
        return Ok(crate::window::break_between_records(text));
    }
    ensure!(!is_too_deep(&text), "Its elements are nested over {MAX_NESTING} deep.");
    let convert = move || {
        htmd::HtmlToMarkdown::builder()
            .skip_tags(vec!["script", "style", "head", "svg", "noscript", "nav", "img"])
            .build()
            .convert(&text)
    };
    let converter = std::thread::Builder::new().stack_size(256 << 20).spawn(convert)?;
    Ok(converter.join().ok().context("The page could not be converted.")??)
}

/// Elements that need no end tag do not nest, and are not counted.
fn is_too_deep(html: &str) -> bool {
    const FLAT: &str =
        "area base br col dd dt embed hr img input li link meta option p path source td th tr track use wbr";
    let mut open: Vec<&str> = Vec::new();
    html.split('<').skip(1).any(|tag| {
        let name = tag.trim_start_matches('/').split([' ', '>', '/', '\n', '\t']).next().unwrap_or_default();
        if tag.starts_with('/') {
            open.truncate(open.iter().rposition(|other| other.eq_ignore_ascii_case(name)).unwrap_or(open.len()));
        } else if name.starts_with(char::is_alphabetic) && !FLAT.split(' ').any(|flat| flat.eq_ignore_ascii_case(name))
        {
            open.push(name);
        }
        open.len() > MAX_NESTING
    })
}
