//! A home folder and a project of a test's own, and the scripted services that the other systems' tests use too.
#![allow(dead_code, reason = "the other systems' tests use the rest")]

#[path = "../e2e/support/http.rs"]
mod http;
#[path = "../e2e/support/routes.rs"]
mod routes;
#[path = "../e2e/support/running.rs"]
mod running;
#[path = "../e2e/support/script.rs"]
mod script;
#[path = "../e2e/support/service.rs"]
mod service;
#[path = "../e2e/support/strict.rs"]
mod strict;
#[path = "../e2e/support/wire.rs"]
mod wire;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use http::{Ending, Incoming, Response, Tls};
pub use running::{Finished, PATIENCE, Running};
pub use script::*;
pub use serde_json::{Value, json};
pub use service::{KEY, Request, Service, ToolResult};
use tempfile::TempDir;
pub use wire::Wire;

pub const BINARY: &str = env!("CARGO_BIN_EXE_context");
/// Programs on Windows do not start without the first few.
const INHERITED: [&str; 8] =
    ["SystemRoot", "ComSpec", "PATH", "PATHEXT", "TEMP", "TMP", "ProgramFiles", "CONTEXT_GIT_BASH"];

pub struct World {
    _folder: TempDir,
    pub home: PathBuf,
    pub project: PathBuf,
}

impl World {
    pub fn new() -> World {
        let folder = tempfile::tempdir().unwrap();
        let real = fs::canonicalize(folder.path()).unwrap();
        let home = PathBuf::from(real.to_str().unwrap().trim_start_matches(r"\\?\"));
        let project = home.join("My Project");
        fs::create_dir(&project).unwrap();
        World { _folder: folder, home, project }
    }

    pub fn file(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn text(&self, path: &str) -> String {
        fs::read_to_string(self.project.join(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.project.join(path).exists()
    }

    pub fn settings(&self, settings: Value) -> &Self {
        self.file("../.context/settings.json", settings.to_string())
    }

    /// `context` with no provider set up.
    pub fn bare(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(std::path::absolute(Path::new(BINARY)).unwrap());
        command.args(arguments).current_dir(&self.project).env_clear();
        command.envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        // Not an address, so that no test finds a real server on this machine.
        command.env("OLLAMA_HOST", "none://").env("USERPROFILE", &self.home).env("LANG", "en");
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Finished {
        Running::start(&mut self.bare(arguments)).wait()
    }

    pub fn start(&self, service: &Service, arguments: &[&str]) -> Running {
        Running::start(self.bare(arguments).envs(service.environment()))
    }

    /// Has the model make these calls, one reply each, and gives what it was told.
    pub fn calls<const N: usize>(&self, flags: &[&str], calls: [Part; N]) -> [ToolResult; N] {
        self.many_calls(flags, calls.into()).try_into().unwrap()
    }

    pub fn many_calls(&self, flags: &[&str], calls: Vec<Part>) -> Vec<ToolResult> {
        let service = Service::claude(calls.into_iter().map(|call| reply([call])).chain([say("Done.")]));
        self.start(&service, &[&["-p", "Go"], flags].concat()).wait().succeeded();
        service.results()
    }
}

pub const ALLOWED: &[&str] = &["--allowedTools", "Bash,Edit,Write"];
pub const BYPASS: &[&str] = &["--permission-mode", "bypass"];
