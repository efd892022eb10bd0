//! Runs one hook, outside the sandbox, as the user.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, message};

use crate::config::Hook;
use crate::config::text_file::TextFile;
use crate::log::OrLog;
use crate::sys;

const MAX_OUTPUT: u64 = 1 << 20;

/// What all the hooks of one event start with.
pub struct Setting<'a> {
    pub root: &'a Path,
    pub variables: &'a [(String, String)],
    pub usual_timeout: Duration,
}

#[derive(Default)]
pub struct Ending {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Ends a hook's processes if it is given up on.
struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        // The leader has not been waited for, so the id is still its own.
        if let Some(leader) = self.0 {
            sys::processes::kill_group(leader).or_log("ending a hook");
        }
    }
}

/// Files stand in for pipes, so a hook that reads nothing, or leaves a process behind, cannot hold us up.
pub async fn run(hook: &Hook, input: &str, setting: &Setting<'_>) -> Result<Ending> {
    let Setting { root, variables, usual_timeout } = *setting;
    let command = hook.command.as_ref().context("only hooks of the type \"command\" are supported")?;
    let stdin = tempfile::tempfile()?;
    let stdout = tempfile::tempfile()?;
    let stderr = tempfile::tempfile()?;
    sys::write_all_at(&stdin, format!("{input}\n").as_bytes(), 0)?;
    let mut program = match &hook.args {
        Some(arguments) => {
            let expand = |word: &String| word.replace("${CLAUDE_PROJECT_DIR}", &root.to_string_lossy());
            let mut program = tokio::process::Command::new(expand(command));
            program.args(arguments.iter().map(expand));
            program
        }
        None => {
            let mut bash = tokio::process::Command::new("bash");
            bash.args(["-c", command]);
            bash
        }
    };
    program.current_dir(root).envs(variables.iter().cloned()).env("CLAUDE_PROJECT_DIR", root);
    sys::processes::start_in_own_group(&mut program);
    program.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut child = program.spawn().context("it cannot be started")?;
    let limit = hook
        .timeout
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|limit| !limit.is_zero())
        .unwrap_or(usual_timeout);
    let wait = async move {
        let mut group = Group(child.id());
        let status = tokio::time::timeout(limit, child.wait())
            .await
            .ok()
            .with_context(|| message!("it was stopped after {limit:?}"))??;
        group.0 = None;
        Ok(Ending { status: status.code().unwrap_or(-1), stdout: text_of(stdout)?, stderr: text_of(stderr)? })
    };
    if hook.is_async {
        tokio::spawn(wait);
        return Ok(Ending::default());
    }
    wait.await
}

fn text_of(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.take(MAX_OUTPUT).read_to_end(&mut bytes))?;
    Ok(TextFile::decode(&bytes).text.trim().into())
}
