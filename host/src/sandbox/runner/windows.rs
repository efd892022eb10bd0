//! Runs commands on Windows, where there is no sandbox yet. Each command is a job object, so when we end, however that
//! happens, all that it started ends too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, PipeWriter, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use context_language::{Context, ensure};
use tempfile::TempDir;

use super::{Abilities, Blocked, StartedCommand, StopSignal};
use crate::conversation::lock;
use crate::log::OrLog;
use crate::sandbox::{Guards, Layout, Tier, UNATTENDED};
use crate::sys::processes::{Fate, Job, KILLED, pipe};
use crate::sys::{self, shell};

/// What each shell runs around a command. It reads the command from one file, and writes its final directory to another.
const BASH_WRAPPER: &str = concat!(
    r#"IFS= read -rd '' context_command <"$CONTEXT_FILES/command"; context_files=$CONTEXT_FILES; "#,
    // Only Git Bash knows where a folder such as `/usr` really is.
    r#"context_report() { { local s=$?; pwd -W >"$context_files/directory"; return $s; } 2>/dev/null; }; "#,
    "trap '{ context_report; } 2>/dev/null' EXIT; ",
    r#"eval "$context_command"; { context_report; } 2>/dev/null"#,
);
const POWERSHELL_WRAPPER: &str = r#"
$ProgressPreference = 'SilentlyContinue'
if ($PSStyle) { $PSStyle.OutputRendering = 'PlainText' }
$OutputEncoding = [Text.UTF8Encoding]::new($false)
[Console]::OutputEncoding = $OutputEncoding
$contextFiles = $env:CONTEXT_FILES
$contextCommand = [IO.File]::ReadAllText("$contextFiles/command")
$contextSucceeded = $true
try {
    # Tables are written late unless they are asked for, and would be lost at the exit.
    . ([scriptblock]::Create("$contextCommand`n`$contextSucceeded = `$?")) | Out-Default
} catch {
    [Console]::Error.WriteLine($_.Exception.GetBaseException().Message)
    $contextSucceeded = $false
} finally {
    [IO.File]::WriteAllText("$contextFiles/directory", $PWD.ProviderPath)
}
if ($contextSucceeded) { exit 0 }
if ($LASTEXITCODE) { exit $LASTEXITCODE }
exit 1
"#;

pub struct Runner {
    pub tier: Tier,
    pub layout: Option<Layout>,
    pub abilities: Abilities,
    pub own_home: Option<PathBuf>,
    jobs: Mutex<BTreeMap<i32, Arc<Job>>>,
    next_session: AtomicI32,
    is_closed: AtomicBool,
}

impl Runner {
    pub fn start(tier: Tier, layout: Option<Layout>, _: Option<&Runner>) -> Result<Runner> {
        ensure!(tier == Tier::Off, "there is no sandbox on Windows yet");
        Ok(Runner {
            tier,
            layout,
            abilities: Abilities::default(),
            own_home: None,
            jobs: Mutex::default(),
            next_session: 1.into(),
            is_closed: false.into(),
        })
    }

    pub fn run(
        &self,
        command: &str,
        directory: PathBuf,
        variables: Vec<(String, String)>,
        _: &Guards,
    ) -> Result<Option<StartedCommand>> {
        if !directory.is_dir() {
            return Ok(None);
        }
        let files = tempfile::Builder::new().prefix("context-").tempdir().context("cannot create a temporary file")?;
        fs::write(files.path().join("command"), command)?;
        let (output, output_end) = pipe()?;
        let (report, report_end) = pipe()?;
        let (status, status_end) = pipe()?;

        let mut shell = shell::command(if shell::is_bash() { BASH_WRAPPER } else { POWERSHELL_WRAPPER })?;
        for name in self.layout.iter().flat_map(|layout| &layout.withheld_variables) {
            shell.env_remove(name);
        }
        shell.envs(UNATTENDED).envs(variables).env("CONTEXT_FILES", sys::path_text(files.path()));
        shell
            .current_dir(sys::path_for_programs(&directory))
            .stdin(Stdio::null())
            .stdout(output_end.try_clone()?)
            .stderr(output_end);
        let job = Arc::new(Job::new(Fate::AllEnd)?);
        let child = job.spawn(&mut shell).with_context(|| cannot_start(shell.get_program().as_ref()))?;

        let session = self.next_session.fetch_add(1, Ordering::Relaxed);
        let mut jobs = lock(&self.jobs);
        jobs.retain(|_, job| !job.programs().is_empty());
        jobs.insert(session, job.clone());
        let wait = move || tell_ending(child, &job, files, report_end, status_end).or_log("waiting for a command");
        std::thread::Builder::new().spawn(wait)?;
        Ok(Some(StartedCommand { session, output, report, status }))
    }

    /// Windows has no way to ask a process without a window to end.
    pub fn stop(&self, session: i32, _: StopSignal) -> Result<()> {
        Ok(lock(&self.jobs).get(&session).map_or(Ok(()), |job| job.kill())?)
    }

    pub fn processes(&self, session: i32) -> Vec<Option<String>> {
        let programs = lock(&self.jobs).get(&session).map(|job| job.programs()).unwrap_or_default();
        programs.iter().map(|program| Some(program.file_name()?.to_string_lossy().into_owned())).collect()
    }

    pub fn has_processes(&self) -> bool {
        lock(&self.jobs).values().any(|job| !job.programs().is_empty())
    }

    pub fn is_broken(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        for job in std::mem::take(&mut *lock(&self.jobs)).into_values() {
            job.kill().or_log("ending a command");
        }
    }
}

/// These are about a sandbox. With none, nothing is guarded or stopped, and commands have the user's own network.
impl Runner {
    pub fn is_read_only(&self) -> bool {
        false
    }

    pub fn take_proxy_listener(&self) -> Option<TcpListener> {
        None
    }

    pub fn guard(&self, _: &Guards) -> Result<()> {
        Ok(())
    }

    pub fn opened_placeholders(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    pub fn blocked_connections(&self) -> Blocked {
        Blocked::default()
    }

    pub fn listening(&self) -> BTreeSet<u16> {
        BTreeSet::new()
    }

    pub fn open_ports(&self, _: &BTreeSet<u16>) -> Result<()> {
        Ok(())
    }

    pub fn socket(&self, _: bool) -> Result<TcpStream> {
        Err(io::Error::from(io::ErrorKind::Unsupported).into())
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.close();
    }
}

fn cannot_start(program: &Path) -> context_language::Message {
    context_language::message!("cannot start {}", program.display())
}

fn tell_ending(
    mut shell: Child,
    job: &Job,
    files: TempDir,
    mut report: PipeWriter,
    mut status: PipeWriter,
) -> io::Result<()> {
    let code = shell.wait()?.code().unwrap_or(KILLED);
    let written = fs::read_to_string(files.path().join("directory"));
    if let Ok(directory) = written.and_then(|text| sys::real_path(text.trim_end())) {
        report.write_all(&[b"\0", &*sys::path_bytes(&directory), b"\0"].concat())?;
    }
    drop((report, files));
    status.write_all(&[&code.to_le_bytes()[..], &[u8::from(!job.programs().is_empty())]].concat())
}
