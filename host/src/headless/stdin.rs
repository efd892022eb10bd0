//! The task of `-p`: its argument, then whatever is piped in.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, ensure, phrase, tr};

use crate::config::text_file::TextFile;
use crate::sys;

/// Several times the largest window of any model.
const MAX_BYTES: u64 = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(2);

/// Gives `None` if there is nothing to do.
pub fn task(prompt: Option<String>) -> Result<Option<String>> {
    let piped = if io::stdin().is_terminal() { None } else { Some(read_piped()?) };
    let parts: Vec<_> = prompt.into_iter().chain(piped).filter(|part| !part.trim().is_empty()).collect();
    Ok((!parts.is_empty()).then(|| parts.join("\n\n")))
}

fn read_piped() -> Result<String> {
    // A slow producer must not lose its say, so we wait. But an idle pipe would look like a hang.
    if !sys::processes::wait_for_input(PATIENCE) {
        super::warn(&tr!("waiting for standard input to end. If there is none to give, add < /dev/null"));
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes).context("cannot read standard input")?;
    let advice = phrase!("Save it to a file and name that in the task");
    ensure!(bytes.len() as u64 <= MAX_BYTES, "the piped input is over {} MiB. {advice}", MAX_BYTES >> 20);
    let input = TextFile::decode(&bytes);
    ensure!(!input.is_binary(), "the piped input is not text. {advice}");
    Ok(input.text.into_owned())
}
