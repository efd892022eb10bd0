//! Starts one shell. The standard library would fork to give it a session of its own, which takes a good part of a step
//! in a program as large as this one, so `posix_spawn` is called directly.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::signal::{SigSet, Signal};
use rustix::process::Pid;

/// Reads the command from stdin, where `pkill -f` cannot match it. Moves the pipe that we pass as
/// stderr to a descriptor that commands will not use, and reports the final directory there, between NULs.
pub const WRAPPER: &str = r#"IFS= read -rd '' context_command; exec 217>&2 2>&1 </dev/null; context_report() { { local s=$?; printf '\0%s\0' "$PWD" >&217; return $s; } 2>/dev/null; }; trap '{ context_report; } 2>/dev/null' EXIT; eval "$context_command"; { context_report; } 2>/dev/null"#;

/// Nobody is there to type or to page, so programs that would wait for it are replaced. And git is
/// not to rewrite the user's index when it only reads.
const UNATTENDED: [(&str, &str); 9] = [
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("TERM", "dumb"),
];

/// This is `POSIX_SPAWN_SETSID`, which neither nix nor libc names for both systems.
const NEW_SESSION: PosixSpawnFlags =
    PosixSpawnFlags::from_bits_retain(if cfg!(target_os = "macos") { 0x400 } else { 0x80 });

pub struct ShellLaunch {
    pub directory: PathBuf,
    pub environment: Vec<CString>,
    /// They become its standard input, output and error.
    pub streams: [OwnedFd; 3],
}

/// Our own variables, with those that a command gets on top of them.
pub fn environment(directory: &Path, git_config: &BTreeMap<String, String>) -> Result<Vec<CString>> {
    let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    variables.insert("PWD".into(), directory.into());
    variables.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
    // The user's environment may have numbered settings for git too, and ours come after them.
    let first = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse::<u16>().ok()).unwrap_or(0);
    for (number, (key, value)) in (u32::from(first)..).zip(git_config) {
        variables.insert(format!("GIT_CONFIG_KEY_{number}").into(), key.into());
        variables.insert(format!("GIT_CONFIG_VALUE_{number}").into(), value.into());
        variables.insert("GIT_CONFIG_COUNT".into(), (number + 1).to_string().into());
    }
    let mut assignments = Vec::new();
    for (name, value) in variables {
        assignments.push(CString::new([name.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat())?);
    }
    Ok(assignments)
}

impl ShellLaunch {
    pub fn start(self) -> Result<Pid> {
        let mut actions = PosixSpawnFileActions::init()?;
        for (number, stream) in (0..).zip(&self.streams) {
            actions.add_dup2(stream.as_raw_fd(), number)?;
        }
        let mut attributes = PosixSpawnAttr::init()?;
        // Every Rust program ignores this signal, but a command's pipelines depend on it.
        attributes.set_sigdefault(&SigSet::from(Signal::SIGPIPE))?;
        attributes.set_flags(NEW_SESSION | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;
        let arguments = [c"bash".into(), c"-c".into(), CString::new(WRAPPER)?, c"bash".into()];
        // The shell inherits the directory. The helper's own paths are all absolute.
        std::env::set_current_dir(&self.directory)?;
        let started = posix_spawnp(c"bash", &actions, &attributes, &arguments, &self.environment);
        std::env::set_current_dir("/")?;
        Pid::from_raw(started?.as_raw()).context("it has no process id")
    }
}
