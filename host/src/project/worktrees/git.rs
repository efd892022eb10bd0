//! Runs git outside the sandbox, on files that agents have had their hands on. So it is plumbing only, with nothing that a
//! repository's settings could turn into a command.

use std::path::Path;
use std::process::{Output, Stdio};

use anyhow::Result;
use context_language::{Context, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::sys;

pub const SETTINGS: [&str; 8] = [
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.autocrlf=false",
    "core.longpaths=true",
    "core.splitIndex=false",
    "core.fsync=none",
    "commit.gpgSign=false",
    "gc.auto=0",
];

pub struct Git(Command);

impl Git {
    pub fn new(folder: &Path) -> Git {
        let mut command = Command::from(sys::processes::command("git"));
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            command.env_remove(name);
        }
        // With a fixed author and date, the same work always makes the same commit, which a resume relies on.
        for role in ["AUTHOR", "COMMITTER"] {
            let values = [("NAME", "Context Code"), ("EMAIL", ""), ("DATE", "2001-01-01T00:00:00Z")];
            command.envs(values.map(|(part, value)| (format!("GIT_{role}_{part}"), value)));
        }
        command.current_dir(folder).args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).kill_on_drop(true);
        Git(command)
    }

    pub fn with(mut self, variable: &str, path: &Path) -> Git {
        self.0.env(variable, path);
        self
    }

    pub async fn attempt(mut self, arguments: &[&str], input: &[u8]) -> Result<Output> {
        let mut child = self
            .0
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run git")?;
        let mut stdin = child.stdin.take().context("git has no input")?;
        Ok(tokio::join!(async move { stdin.write_all(input).await }, child.wait_with_output()).1?)
    }

    pub async fn bytes(self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.attempt(arguments, input).await?;
        ensure!(
            output.status.success(),
            "git {} failed: {}",
            arguments[0],
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(output.stdout)
    }

    pub async fn text(self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments, b"").await?).trim().into())
    }
}

/// The paths in output that was asked for with `-z`.
pub fn paths(output: &[u8]) -> impl Iterator<Item = &Path> {
    output.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(sys::path_from_bytes)
}
