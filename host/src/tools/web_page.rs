//! Fetches a page, turns it into text and stores it, for the two tools that read the web.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use context_permissions::{Rule, Verdict};
use htmd::element_handler::{Element, ElementHandler, Handlers};
use reqwest::header::CONTENT_TYPE;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use url::{Position, Url};

use super::{Workspace, pdf};
use crate::access::Access;
use crate::config::text_file::TextFile;
use crate::conversation::text::{count, fitting_lines};
use crate::net;
use crate::store::outputs::StoredOutput;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 10 << 20;
const MOST_REDIRECTS: usize = 5;
/// The converter recurses once for each level.
const MAX_NESTING: usize = 2000;

pub fn parse_url(url: &str) -> Result<Url> {
    let mut url = Url::parse(url).context("Give a whole URL, such as https://example.com/page")?;
    url.set_fragment(None);
    Ok(url)
}

pub fn site(url: &Url) -> Result<Access> {
    ensure!(
        matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none(),
        "Give an http or https URL with no login in it."
    );
    Ok(Access::Fetch(url[Position::BeforeHost..Position::AfterPort].trim_end_matches('.').into()))
}

/// A redirect is judged under the name of `tool`.
pub async fn fetch_and_store(
    url: Url,
    tool: &str,
    workspace: &Arc<Workspace>,
    cancel: &CancellationToken,
) -> Result<StoredOutput> {
    let read = async {
        let (kind, bytes) = fetch(url.clone(), tool, workspace).await?;
        if pdf::is_pdf(&bytes, kind.contains("pdf")) {
            return pdf::text(bytes, None, MAX_BYTES, workspace).await.context("Cannot read that PDF");
        }
        spawn_blocking(move || as_text(&kind, &bytes)).await?
    };
    let text = cancel.run_until_cancelled(read).await.context("The fetch was interrupted.")??;
    let about = StoredOutput { kind: StoredOutput::PAGE.into(), label: url.into(), ..StoredOutput::default() };
    let reducer = workspace.reducer.clone();
    spawn_blocking(move || reducer.index(about, text)).await?
}

pub fn whereabouts(source: &StoredOutput) -> String {
    format!("{} in {}", count(source.lines as usize, "line"), source.handle())
}

/// The first lines of a stored page, and a marker for the others.
pub fn start_of(source: &StoredOutput, bytes: usize, workspace: &Workspace) -> Result<String> {
    let (_, text) = workspace.reducer.outputs.text_from(source.id, 1, bytes)?;
    let lines: Vec<_> = text.lines().take(fitting_lines(text.lines(), bytes)).collect();
    let mut start = lines.join("\n");
    workspace.reducer.outputs.note_shown(source.id, start.len());
    if lines.len() < source.lines as usize {
        start += &format!("\n[lines {}-{}. Read or Grep that path for them]", lines.len() + 1, source.lines);
    }
    Ok(start)
}

/// Gives the content type and the body. A redirect is followed only to a site that needs no question.
async fn fetch(mut url: Url, tool: &str, workspace: &Workspace) -> Result<(String, Vec<u8>)> {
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
        let is_open = workspace.judge(tool, "", &site(&url)?) == Verdict::Allow;
        ensure!(is_open, "It redirects to {url}, which is another site. To ask the user, fetch that URL.");
    }
    bail!("It redirects more than {MOST_REDIRECTS} times.")
}

fn as_text(kind: &str, bytes: &[u8]) -> Result<String> {
    let file = TextFile::decode(bytes);
    ensure!(!file.is_binary(), "It is not text ({kind}).");
    let text = file.text.into_owned();
    if !kind.contains("html") {
        return Ok(crate::window::break_between_records(text));
    }
    ensure!(!is_too_deep(&text), "Its elements are nested over {MAX_NESTING} deep.");
    let convert = move || {
        htmd::HtmlToMarkdown::builder()
            .skip_tags(vec!["script", "style", "head", "svg", "noscript", "nav", "img"])
            .add_handler(vec!["del", "s", "strike"], marked_by("~~", "~~"))
            .add_handler(vec!["sup"], marked_by("^(", ")"))
            .build()
            .convert(&text)
    };
    let converter = std::thread::Builder::new().stack_size(256 << 20).spawn(convert)?;
    let markdown = converter.join().ok().context("The page could not be converted.")??;
    ensure!(!markdown.trim().is_empty(), "The page has no text. It may need a browser to run its scripts.");
    Ok(markdown)
}

/// For elements whose text would say something else without them.
fn marked_by(opening: &'static str, closing: &'static str) -> impl ElementHandler {
    move |handlers: &dyn Handlers, element: &Element| {
        Some(format!("{opening}{}{closing}", handlers.walk_children_content(element.node, element.context)).into())
    }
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
