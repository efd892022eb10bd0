//! A conversation's commands. Each gets a fresh bash, and only the working directory carries over.

mod aftermath;
mod capture;
mod job;
mod ports;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

pub use aftermath::{Before, Obstacle};
use anyhow::{Context, Result, bail, ensure};
use context_permissions::{Confinement, Policy};
pub use job::Job;
use ports::Ports;
use tempfile::TempDir;

use crate::access::{Inventory, Permissions, ShellCommand, ShellState};
use crate::config::variable;
use crate::conversation::lock;
use crate::sandbox::{GUARDS_ARE_FIXED, Guards, Layout, Runner, Tier};
use crate::sys;

const MAX_COMMAND_BYTES: usize = 500_000;
const TIME_TO_END: Duration = Duration::from_millis(200);

/// Dropping it ends everything that its commands left running.
pub struct Shell {
    permissions: Arc<Permissions>,
    directory: Mutex<PathBuf>,
    /// The closed paths that the model has been told about.
    explained: Mutex<HashSet<PathBuf>>,
    latest: Mutex<Option<Arc<Job>>>,
    /// The jobs that may have done something since their work was last checked.
    running: Mutex<Vec<Arc<Job>>>,
    /// What those jobs planted, until the model is told.
    planted: Mutex<Vec<PathBuf>>,
    confined: Mutex<Option<Sandbox>>,
    unconfined: Mutex<Option<Arc<Runner>>>,
    scratch: OnceLock<TempDir>,
}

#[derive(Clone)]
struct Sandbox {
    runner: Arc<Runner>,
    ports: Arc<Ports>,
    /// The rules, and whether there was a repository, when its layout was last checked.
    checked_for: (Arc<Policy>, bool),
    shortfall: Option<Shortfall>,
}

/// What the sandbox enforces here and now.
pub struct Protection {
    pub tier: Tier,
    /// Why a better tier is not available.
    pub shortfall: Option<Shortfall>,
    pub hides_sockets: bool,
}

#[derive(Clone)]
pub struct Shortfall {
    pub reason: String,
    /// Whether the machine refused the better tier. Otherwise it was not asked for.
    pub is_forced: bool,
}

impl Shell {
    pub fn new(permissions: Arc<Permissions>) -> Self {
        Shell {
            directory: Mutex::new(permissions.project.root().into()),
            permissions,
            explained: Mutex::default(),
            latest: Mutex::default(),
            running: Mutex::default(),
            planted: Mutex::default(),
            confined: Mutex::default(),
            unconfined: Mutex::default(),
            scratch: OnceLock::new(),
        }
    }

    pub fn directory(&self) -> PathBuf {
        lock(&self.directory).clone()
    }

    /// Where a file that a command wrote to its own `/tmp` really is.
    pub fn in_scratch(&self, path: &Path) -> Option<PathBuf> {
        let real = self.scratch.get()?.path().join(path.strip_prefix("/tmp").ok()?);
        (!path.starts_with(self.permissions.project.top()) && real.is_file()).then_some(real)
    }

    /// Starts the sandbox if need be, as only trying shows what this machine allows.
    pub fn protection(&self) -> Protection {
        match self.sandbox() {
            Ok(Sandbox { runner, shortfall, .. }) => {
                Protection { tier: runner.tier, shortfall, hides_sockets: runner.hides_sockets }
            }
            Err(error) => Protection {
                tier: Tier::Off,
                shortfall: Some(Shortfall { reason: format!("{error:#}"), is_forced: true }),
                hides_sockets: false,
            },
        }
    }

    /// Starts the next command where `job` ended. Gives the directory if that is a change.
    pub fn follow(&self, job: &Job) -> Option<PathBuf> {
        let ended_in = job.final_directory()?;
        (std::mem::replace(&mut *lock(&self.directory), ended_in.clone()) != ended_in).then_some(ended_in)
    }

    /// Takes up where an earlier process left the shell, unless this one has run a command.
    pub fn resume_in(&self, directory: &Path) {
        if lock(&self.latest).is_none() && directory.is_dir() {
            *lock(&self.directory) = directory.into();
        }
    }

    fn runners(&self) -> Vec<Arc<Runner>> {
        let confined = lock(&self.confined).as_ref().map(|sandbox| sandbox.runner.clone());
        confined.into_iter().chain(lock(&self.unconfined).clone()).collect()
    }

    /// Whether anything that a command started is still running.
    pub fn has_processes(&self) -> bool {
        self.runners().iter().any(|runner| runner.has_processes())
    }

    /// Ends every job, and any daemon that one has left in the sandbox.
    pub async fn end_all_processes(&self) {
        let jobs = lock(&self.running).clone();
        for job in jobs {
            job.kill().await;
        }
        for runner in self.runners().iter().filter(|runner| runner.has_processes()) {
            runner.close();
            // The helper gives no word when its processes are gone.
            tokio::time::sleep(TIME_TO_END).await;
        }
    }

    /// The last lines from the command that is being waited for, if there is one.
    pub fn latest_output(&self, lines: usize) -> String {
        lock(&self.latest).as_ref().map(|job| job.progress(lines)).unwrap_or_default()
    }

    /// Runs the text `command` with the rights of `judged`, which it is or which it wraps.
    pub fn start(&self, command: &str, judged: &ShellCommand, inventory: &Inventory) -> Result<Arc<Job>> {
        ensure!(!command.contains('\0'), "a command cannot hold a NUL character. Write it as an escape, with printf");
        ensure!(command.len() <= MAX_COMMAND_BYTES, "the command is over {MAX_COMMAND_BYTES} bytes. Put it in a file");
        self.check_background_jobs();
        let (runner, ports, guards) = if judged.is_confined {
            let Sandbox { runner, ports, .. } = self.sandbox()?;
            let guards = match runner.tier {
                Tier::Full => self.permissions.guards(inventory, &judged.files),
                // Nothing can be mounted, but settings that a command plants can still be set aside.
                Tier::Landlock => self.permissions.guards(&inventory.only_git_folders(), &[]),
                Tier::Off => Guards::default(),
            };
            (runner, Some(ports), guards)
        } else {
            let mut kept = lock(&self.unconfined);
            let runner = match kept.take().filter(|runner| !runner.is_broken()) {
                Some(runner) => runner,
                None => Arc::new(Runner::start(Tier::Off, None)?),
            };
            (kept.insert(runner).clone(), None, Guards::default())
        };
        let Some(job) = Job::start(runner, ports, command, self.directory(), guards)? else {
            // Meant for another directory, the command could do harm in this one.
            let gone = std::mem::replace(&mut *lock(&self.directory), self.permissions.project.root().into());
            bail!("{} no longer exists, so nothing ran. The shell is back in the project root", gone.display());
        };
        lock(&self.running).push(job.clone());
        Ok(lock(&self.latest).insert(job).clone())
    }

    /// The running sandbox. A change to what it may reach needs a new one, which ends its jobs.
    fn sandbox(&self) -> Result<Sandbox> {
        let mut current = lock(&self.confined);
        let now = (self.permissions.policy(), self.permissions.project.repository().is_some());
        let is_fresh = |sandbox: &&Sandbox| {
            !GUARDS_ARE_FIXED && Arc::ptr_eq(&sandbox.checked_for.0, &now.0) && sandbox.checked_for.1 == now.1
        };
        current.take_if(|sandbox| sandbox.runner.is_broken());
        if let Some(sandbox) = current.as_ref().filter(is_fresh) {
            return Ok(sandbox.clone());
        }
        let layout = self.permissions.layout(self.scratch()?);
        let sandbox = match current.take() {
            Some(old) if old.runner.layout.as_ref() == Some(&layout) => Sandbox { checked_for: now, ..old },
            old => {
                old.inspect(|old| old.runner.close());
                let (runner, shortfall) = self.best_runner(layout)?;
                Sandbox { ports: Arc::new(Ports::new(runner.clone())?), runner, checked_for: now, shortfall }
            }
        };
        Ok(current.insert(sandbox).clone())
    }

    fn best_runner(&self, layout: Layout) -> Result<(Arc<Runner>, Option<Shortfall>)> {
        let (tiers, mut reasons): (&[Tier], Vec<String>) = match variable("CONTEXT_SANDBOX").as_deref() {
            _ if self.permissions.project.is_whole_home() => {
                (&[], vec!["the project is your whole home folder".into()])
            }
            Some("landlock") => (&[Tier::Landlock], vec!["CONTEXT_SANDBOX is set".into()]),
            Some("off") => (&[], vec!["CONTEXT_SANDBOX is set".into()]),
            _ => (&[Tier::Full, Tier::Landlock], Vec::new()),
        };
        sys::create_private_dir(&layout.cache).with_context(|| format!("cannot create {}", layout.cache.display()))?;
        let mut attempts = tiers.iter().map(|&tier| Runner::start(tier, Some(layout.clone())));
        let best = attempts.find_map(|attempt| attempt.inspect_err(|error| reasons.push(format!("{error:#}"))).ok());
        let runner = best.map_or_else(|| Runner::start(Tier::Off, Some(layout.clone())), Ok)?;
        tracing::debug!(tier = ?runner.tier, ?reasons, "started a sandbox");
        Ok((
            Arc::new(runner),
            (!reasons.is_empty())
                .then(|| Shortfall { reason: reasons.join("; "), is_forced: tiers.contains(&Tier::Full) }),
        ))
    }

    fn scratch(&self) -> Result<&Path> {
        if let Some(scratch) = self.scratch.get() {
            return Ok(scratch.path());
        }
        let private = sys::permissions(0o700);
        let folder = std::env::temp_dir().canonicalize().and_then(|temporary| {
            tempfile::Builder::new().prefix("context-").permissions(private).tempdir_in(temporary)
        });
        let folder = folder.context("cannot create a scratch folder. Check TMPDIR")?;
        Ok(self.scratch.get_or_init(|| folder).path())
    }
}

impl ShellState for Shell {
    fn confinement(&self) -> Confinement {
        match self.protection().tier {
            Tier::Full => Confinement::Full,
            Tier::Landlock => Confinement::Partial,
            Tier::Off => Confinement::None,
        }
    }

    fn is_scratch(&self, path: &Path) -> bool {
        self.scratch.get().is_some_and(|scratch| path.starts_with(scratch.path()))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        self.check_background_jobs();
        for runner in self.runners() {
            runner.close();
        }
    }
}
