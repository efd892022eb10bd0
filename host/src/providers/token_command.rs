//! A command of the user's that prints a short-lived token, as `gcloud` and `az` do.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;
use context_language::{Context, ensure};
use tokio::sync::Mutex;

use crate::conversation::text::shorten;

const TIMEOUT: Duration = Duration::from_secs(60);
/// Such commands keep their own copy of a token until it nearly expires, so asking again is cheap and safe.
const LIFETIME: Duration = Duration::from_secs(300);

pub struct TokenCommand {
    command: String,
    /// When it last gave a token. Agents that share it wait for one run.
    fetched: Mutex<Option<Instant>>,
}

impl TokenCommand {
    pub fn new(command: String) -> Self {
        TokenCommand { command, fetched: Mutex::default() }
    }

    /// Runs it if its token is old or `is_rejected`, and hands the new one to `adopt`. Says whether it ran.
    pub async fn renew(&self, is_rejected: bool, adopt: impl FnOnce(String) -> Result<()>) -> Result<bool> {
        let mut fetched = self.fetched.lock().await;
        if !is_rejected && fetched.is_some_and(|time| time.elapsed() < LIFETIME) {
            return Ok(false);
        }
        adopt(self.run().await?).context("the token command did not print a usable token")?;
        *fetched = Some(Instant::now());
        Ok(true)
    }

    /// It runs outside the sandbox, so it starts away from the project, whose files must not steer it.
    async fn run(&self) -> Result<String> {
        let mut shell = tokio::process::Command::from(crate::sys::shell::command(&self.command)?);
        shell.current_dir(std::env::home_dir().filter(|home| home.is_dir()).unwrap_or("/".into()));
        let ended = tokio::time::timeout(TIMEOUT, shell.stdin(Stdio::null()).kill_on_drop(true).output()).await;
        let output = ended.ok().context("the token command did not finish within a minute")??;
        let token = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        let complaint = String::from_utf8_lossy(&output.stderr);
        let complaint = context_secrets::Masker::of_values([token.as_str()]).mask(complaint.trim()).into_owned();
        ensure!(output.status.success(), "the token command failed ({}): {}", output.status, shorten(&complaint, 500));
        ensure!(!token.is_empty(), "the token command printed nothing");
        Ok(token)
    }
}
