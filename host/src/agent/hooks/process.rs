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
use crate::sys::processes::Group;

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
struct Watch(Option<Group>);

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(group) = &self.0 {
            group.kill().or_log("ending a hook");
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
    let program = match &hook.args {
        Some(arguments) => {
            let expand = |word: &String| word.replace("${CLAUDE_PROJECT_DIR}", &sys::path_text(root));
            let mut program = sys::processes::command(expand(command));
            program.args(arguments.iter().map(expand));
            program
        }
        None => sys::shell::command(command)?,
    };
    let mut program = tokio::process::Command::from(program);
    program
        .current_dir(sys::path_for_programs(root))
        .envs(variables.iter().cloned())
        .env("CLAUDE_PROJECT_DIR", sys::path_text(root));
    program.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let (mut child, group) = Group::spawn(&mut program).context("it cannot be started")?;
    let limit = hook
        .timeout
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|limit| !limit.is_zero())
        .unwrap_or(usual_timeout);
    let wait = async move {
        let mut watch = Watch(Some(group));
        let status = tokio::time::timeout(limit, child.wait())
            .await
            .ok()
            .with_context(|| message!("it was stopped after {limit:?}"))??;
        watch.0 = None;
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
