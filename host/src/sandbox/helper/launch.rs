//! Starts one shell. The standard library would fork to give it a session of its own, which takes a good part of a step
//! in a program as large as this one, so `posix_spawn` is called directly.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::signal::{SigSet, Signal};
use rustix::process::Pid;

use crate::sandbox::UNATTENDED;
use crate::sys;

/// What bash runs around a command. It is all one line, so that errors give the command's own line numbers.
pub const WRAPPER: &str = concat!(
    // Nothing is ever written to descriptor 3. It closes when the script is ready.
    "read -ru 3 context_gate; ",
    // They come from stdin, where `pkill -f` cannot match them.
    "IFS= read -rd '' context_directory; IFS= read -rd '' context_command; ",
    // The directory may have had another name when this shell started, and that may be a while ago.
    r#"[[ $PWD == "${context_directory:-$PWD}" ]] || cd -- "$context_directory" || exit; SECONDS=0; "#,
    // By this, a process that leaves the session is still known as the command's.
    "export CONTEXT_JOB=$$; ",
    // The pipe that we pass as stderr moves to a descriptor that commands will not use.
    "exec 3<&- 217>&2 2>&1 </dev/null; ",
    // The final directory is reported there, between NULs, however the command ends.
    r#"context_report() { { local s=$?; printf '\0%s\0' "$PWD" >&217; return $s; } 2>/dev/null; }; "#,
    "trap '{ context_report; } 2>/dev/null' EXIT; ",
    r#"eval "$context_command"; { context_report; } 2>/dev/null"#,
);

/// This is `POSIX_SPAWN_SETSID`, which neither nix nor libc names for both systems.
const NEW_SESSION: PosixSpawnFlags =
    PosixSpawnFlags::from_bits_retain(if cfg!(target_os = "macos") { 0x400 } else { 0x80 });

/// What is fixed about a shell once it has started.
#[derive(Clone, PartialEq)]
pub struct ShellSpec {
    pub directory: PathBuf,
    pub git_config: BTreeMap<String, String>,
    pub variables: Vec<(String, String)>,
}

/// A shell that has started, and has yet to read its command. If this is dropped, it finds none and ends.
pub struct WaitingShell {
    pub id: Pid,
    spec: ShellSpec,
    directory: DirectoryId,
    script: File,
    /// The shell waits until this is closed.
    gate: PipeWriter,
    /// They carry its output, its final directory and its exit status.
    pipes: [PipeReader; 3],
}

impl WaitingShell {
    /// Also gives the pipe to which its exit status must be written.
    pub fn start(spec: ShellSpec) -> Result<(WaitingShell, PipeWriter)> {
        let script = sys::nameless_file().context("cannot create a temporary file")?;
        let (output, output_end) = io::pipe()?;
        let (report, report_end) = io::pipe()?;
        let (status, status_end) = io::pipe()?;
        let (gate_end, gate) = io::pipe()?;
        let descriptors = [script.as_fd(), output_end.as_fd(), report_end.as_fd(), gate_end.as_fd()];
        // The shell inherits the directory. The helper's own paths are all absolute.
        std::env::set_current_dir(&spec.directory)?;
        let directory = directory_id(".".as_ref());
        let started = spawn_bash(descriptors, &spec);
        std::env::set_current_dir("/")?;
        let pipes = [output, report, status];
        Ok((WaitingShell { id: started?, spec, directory: directory?, script, gate, pipes }, status_end))
    }

    /// Whether it is just as a shell would be that started now. A directory that has since been replaced, or covered by
    /// a guard, is another directory.
    pub fn fits(&self, spec: &ShellSpec) -> bool {
        self.spec == *spec && directory_id(&spec.directory).is_ok_and(|present| present == self.directory)
    }

    pub fn run(self, command: &str) -> io::Result<[OwnedFd; 3]> {
        let script = [self.spec.directory.as_os_str().as_encoded_bytes(), b"\0", command.as_bytes()].concat();
        sys::write_all_at(&self.script, &script, 0)?;
        drop(self.gate);
        Ok(self.pipes.map(Into::into))
    }
}

/// The mount or the device that a directory is on, and its inode.
type DirectoryId = (u64, u64);

#[cfg(target_os = "linux")]
fn directory_id(path: &Path) -> io::Result<DirectoryId> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
    let found = statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID | StatxFlags::INO)?;
    Ok((found.stx_mnt_id, found.stx_ino))
}

#[cfg(not(target_os = "linux"))]
fn directory_id(path: &Path) -> io::Result<DirectoryId> {
    use crate::sys::FileStatus;
    path.metadata().map(|found| (found.device(), found.inode()))
}

/// Our own variables, with those that a command gets on top of them.
fn environment(ShellSpec { directory, git_config, variables: further }: &ShellSpec) -> Result<Vec<CString>> {
    let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    variables.insert("PWD".into(), directory.into());
    variables.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
    variables.extend(further.iter().map(|(name, value)| (name.into(), value.into())));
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

/// The descriptors get the numbers from 0 up.
fn spawn_bash(descriptors: [BorrowedFd; 4], spec: &ShellSpec) -> Result<Pid> {
    let mut actions = PosixSpawnFileActions::init()?;
    for (number, descriptor) in (0..).zip(descriptors) {
        actions.add_dup2(descriptor.as_raw_fd(), number)?;
    }
    let mut attributes = PosixSpawnAttr::init()?;
    // Every Rust program ignores this signal, but a command's pipelines depend on it.
    attributes.set_sigdefault(&SigSet::from(Signal::SIGPIPE))?;
    attributes.set_flags(NEW_SESSION | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;
    let arguments = [c"bash".into(), c"-c".into(), CString::new(WRAPPER)?, c"bash".into()];
    let started = posix_spawnp(c"bash", &actions, &attributes, &arguments, &environment(spec)?)?;
    Pid::from_raw(started.as_raw()).context("it has no process id")
}
