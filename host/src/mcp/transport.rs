//! The two transports that are ours: a child process whose stray output is logged, and the legacy SSE one, which rmcp lacks.

use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use context_language::{Context, ensure};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt, future};
use reqwest::header::HeaderMap;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use sse_stream::SseStream;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use url::Url;

use super::Dependencies;
use super::config::Definition;
use crate::config::expand_home;
use crate::conversation::lock;
use crate::conversation::text::shorten;
use crate::{net, sandbox};

pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
const LOG_BYTES: usize = 4000;

/// The end of what a server has said outside the protocol.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<String>>);

impl Log {
    fn add(&self, text: &str) {
        let mut log = lock(&self.0);
        *log += text;
        let start = log.floor_char_boundary(log.len().saturating_sub(LOG_BYTES));
        log.drain(..start);
    }

    pub fn text(&self) -> String {
        lock(&self.0).trim().into()
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}

/// Messages as text, each way.
pub struct Texts {
    send: Box<dyn Fn(String) -> BoxFuture<'static, io::Result<()>> + Send>,
    incoming: BoxStream<'static, String>,
    log: Log,
}

impl rmcp::transport::Transport<RoleClient> for Texts {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        (self.send)(serde_json::json!(message).to_string())
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let text = self.incoming.next().await?;
            match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
                Ok(message) => return Some(message),
                Err(_) => self.log.add(&format!("{}\n", shorten(&text, 500))),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The server runs with the user's rights. Once this is dropped, or we are gone, all its processes end.
pub fn stdio(definition: &Definition, dependencies: &Dependencies, log: Log) -> Result<Texts> {
    let program = expand_home(definition.command.as_deref().context("it has neither a command nor a url")?);
    let mut command = tokio::process::Command::from(sandbox::keeper::command(&program, &definition.args)?);
    command.envs(dependencies.permissions.variables(false)).env("CLAUDE_PROJECT_DIR", dependencies.project.root());
    for name in &dependencies.withheld {
        _ = command.env_remove(name);
    }
    let folder = dependencies.project.resolve(definition.cwd.as_deref().unwrap_or("."));
    command.envs(&definition.env).current_dir(crate::sys::path_for_programs(&folder));
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start it")?;
    let ((stdin, stdout), mut stderr) =
        child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()).context("it has no pipes")?;
    let errors = log.clone();
    let overflow = log.clone();
    let logging = tokio::spawn(async move {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
            errors.add(&String::from_utf8_lossy(&buffer[..length]));
        }
        child.wait().await
    });
    let lines =
        FramedRead::new(stdout, AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_MESSAGE_BYTES))
            .scan((), move |(), line| {
                let too_long =
                    |_| overflow.add(&format!("\n[A message was over the limit of {} MiB]", MAX_MESSAGE_BYTES >> 20));
                future::ready(line.map(|line| String::from_utf8_lossy(&line).into_owned()).map_err(too_long).ok())
            });
    // Its last words explain its end, so they are waited for.
    let last_words = async { tokio::time::timeout(std::time::Duration::from_secs(1), logging).await };
    let end = futures_util::stream::once(last_words).filter_map(|_| future::ready(None));
    let stdin = Arc::new(tokio::sync::Mutex::new(stdin));
    let send = move |text: String| {
        let stdin = stdin.clone();
        async move { stdin.lock().await.write_all((text + "\n").as_bytes()).await }.boxed()
    };
    Ok(Texts { send: Box::new(send), incoming: lines.chain(end).boxed(), log })
}

/// The first event names the address to post to, which must be the server's own.
pub async fn sse(url: Url, headers: HeaderMap, client: reqwest::Client, log: Log) -> Result<Texts> {
    let response = client
        .get(url.clone())
        .headers(headers.clone())
        .header("accept", "text/event-stream")
        .send()
        .await
        .map_err(net::failure)?;
    ensure!(response.status() != 401, super::oauth::NeedsSignIn);
    ensure!(response.status().is_success(), "it answered HTTP {}", response.status());
    let unfinished = Arc::new(Mutex::new(0));
    let counted = unfinished.clone();
    let bytes = response.bytes_stream().take_while(move |chunk| {
        *lock(&counted) += chunk.as_ref().map_or(0, |chunk| chunk.len());
        future::ready(*lock(&counted) <= MAX_MESSAGE_BYTES)
    });
    let mut events = SseStream::from_bytes_stream(bytes)
        .scan((), move |(), event| future::ready((event.ok(), *lock(&unfinished) = 0).0))
        .boxed();
    let first = events.by_ref().filter(|event| future::ready(event.event.as_deref() == Some("endpoint"))).next().await;
    let endpoint =
        url.join(&first.and_then(|event| event.data).context("it named no endpoint. It may need --transport http")?)?;
    ensure!(endpoint.origin() == url.origin(), "it named an endpoint on another origin");
    let send = move |text: String| {
        let request = client
            .post(endpoint.clone())
            .headers(headers.clone())
            .header("content-type", "application/json")
            .body(text);
        request
            .send()
            .map(|sent| {
                sent.and_then(|response| response.error_for_status())
                    .map(drop)
                    .map_err(|error| io::Error::other(error.without_url()))
            })
            .boxed()
    };
    Ok(Texts { send: Box::new(send), incoming: events.filter_map(|event| future::ready(event.data)).boxed(), log })
}
