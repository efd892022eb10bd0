//! Proves that a new sandbox both lets a command work and holds it in.

use std::fs;
use std::io::Read;

use anyhow::Result;
use context_language::{Context, ensure};

use super::Runner;
use crate::sandbox::{Guards, Layout};

/// It starts a program, writes a file of its own, and then tries to read and to change one that is out of bounds.
const PROBE: &str = r#"{ cat "$forbidden"; echo >>"$forbidden"; } 2>/dev/null; echo works >"$own" && cat "$own""#;
const MARK: &str = "private";
const MOST_OUTPUT: u64 = 1000;

pub fn run(runner: &Runner, layout: &Layout) -> Result<()> {
    let own = tempfile::NamedTempFile::new_in(&layout.scratch)?;
    let forbidden = tempfile::NamedTempFile::new_in(&layout.storage)?;
    fs::write(&forbidden, MARK)?;
    let files = [("own", own.path()), ("forbidden", forbidden.path())];
    let variables = files.map(|(name, path)| (name.into(), path.to_string_lossy().into_owned()));
    let started = runner.run(PROBE, layout.scratch.clone(), variables.into(), &Guards::default())?;
    let mut output = String::new();
    started.context("the sandbox cannot see its own folder")?.output.take(MOST_OUTPUT).read_to_string(&mut output)?;
    // A rule of the user's may have opened that file.
    let is_held_in = !output.contains(MARK) && fs::read(&forbidden)? == MARK.as_bytes();
    ensure!(is_held_in || layout.shows(forbidden.path()), "a test command reached a file outside the sandbox");
    ensure!(output.trim_end().ends_with("works"), "a test command did not work in the sandbox: {}", output.trim());
    Ok(())
}
