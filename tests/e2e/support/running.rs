//! A program that a test has started, and checks of what came of it.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use super::ToolResult;

/// How long to wait for an event that should come at once, before failing the test.
pub const PATIENCE: Duration = Duration::from_secs(45);

/// The same command for another program, which gets `first` before the command's own arguments.
pub fn with_program(command: &Command, program: impl AsRef<OsStr>, first: &[&str]) -> Command {
    let mut other = Command::new(program);
    other.args(first).args(command.get_args()).current_dir(command.get_current_dir().unwrap());
    other.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    other
}

#[derive(Debug)]
pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub struct Running {
    pub id: i32,
    finished: Receiver<Finished>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Running::with_input(command, b"")
    }

    pub fn with_input(command: &mut Command, input: &[u8]) -> Self {
        let mut child: Child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let input = input.to_vec();
        let id = child.id() as i32;
        thread::spawn(move || stdin.write_all(&input));
        let (sender, finished) = channel();
        thread::spawn(move || {
            let output = child.wait_with_output().unwrap();
            let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| {
                let mut text = String::new();
                bytes.as_slice().read_to_string(&mut text).map(|_| text).unwrap()
            });
            sender.send(Finished { status: output.status.code(), stdout, stderr })
        });
        Running { id, finished }
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: i32) {
        // SAFETY: kill has no memory preconditions.
        unsafe { libc::kill(self.id, signal) };
    }

    pub fn wait(self) -> Finished {
        self.wait_up_to(PATIENCE)
    }

    pub fn wait_up_to(self, patience: Duration) -> Finished {
        self.finished.recv_timeout(patience).unwrap_or_else(|_| {
            #[cfg(unix)]
            self.signal(libc::SIGKILL);
            panic!("context did not finish: {:?}", self.finished.recv_timeout(PATIENCE))
        })
    }
}

impl Finished {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn failed(self, status: i32, words: &str) -> Self {
        assert!(self.status == Some(status) && self.stderr.contains(words), "wanted {status} and {words:?}: {self:#?}");
        self
    }

    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.status == Some(0) && self.stdout.contains(words), "wanted success with {words:?}: {self:#?}");
        self
    }

    /// The whole output, as JSON.
    #[track_caller]
    pub fn document(self) -> Value {
        serde_json::from_str(&self.succeeded().stdout).unwrap()
    }

    /// Each line of the output, as JSON.
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn json(&self) -> Value {
        self.json_lines().pop().unwrap()
    }
}

impl ToolResult {
    #[track_caller]
    pub fn lacks(&self, words: &str) -> &Self {
        assert!(!self.text.contains(words), "wanted no {words:?}: {self:#?}");
        self
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(!self.is_error && self.text.contains(words), "wanted success with {words:?}: {self:#?}");
        self
    }

    #[track_caller]
    pub fn fails(&self, words: &str) -> &Self {
        assert!(self.is_error && self.text.contains(words), "wanted an error with {words:?}: {self:#?}");
        self
    }
}
