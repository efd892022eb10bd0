//! A conversation's commands. Each gets a fresh bash, and only the working directory carries over.

mod aftermath;
mod bounds;
mod capture;
mod hosts;
mod job;
mod obstacle;
mod ports;
mod sandboxes;
mod scratch;
mod settings_watch;
mod temporary;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use aftermath::{Before, FinishedCommand};
use anyhow::Result;
use context_language::{bail, ensure, message};
use context_permissions::{Confinement, GitWork, PermissionMode};
pub use hosts::{HostGate, HostProblem};
pub use job::Job;
pub use obstacle::Obstacle;
use ports::Ports;
use sandboxes::{Sandboxes, Shortfall};
use scratch::Scratch;
pub use scratch::remove_unneeded as remove_unneeded_scratch_folders;
use settings_watch::SettingsWatch;

use crate::access::{Inventory, Permissions, ShellCommand, ShellState};
use crate::conversation::{Events, lock};
use crate::sandbox::{Abilities, Guards, Runner, Tier};

const MAX_COMMAND_BYTES: usize = 500_000;
const TIME_TO_END: Duration = Duration::from_millis(200);

/// Dropping it ends everything that its commands left running.
pub struct Shell {
    pub hosts: Arc<HostGate>,
    permissions: Arc<Permissions>,
    directory: Mutex<PathBuf>,
    /// The closed and hidden paths that the model has been told about.
    explained: Mutex<HashSet<PathBuf>>,
    latest: Mutex<Option<Arc<Job>>>,
    /// The jobs that had not ended when they were last looked at.
    running: Mutex<Vec<Arc<Job>>>,
    settings: Arc<Mutex<SettingsWatch>>,
    sandboxes: Arc<Mutex<Sandboxes>>,
    unconfined: Mutex<Option<Arc<Runner>>>,
    ports: Arc<Ports>,
    scratch: Scratch,
}

/// What the sandbox enforces here and now.
pub struct Protection {
    pub tier: Tier,
    /// Why a better tier is not available.
    pub shortfall: Option<Shortfall>,
    pub abilities: Abilities,
}

impl Shell {
    /// Shells of one `lineage` have the same `/tmp`.
    pub fn new(permissions: Arc<Permissions>, events: Events, lineage: String) -> Self {
        Shell {
            directory: Mutex::new(permissions.project.root().into()),
            hosts: Arc::new(HostGate::new(permissions.clone(), events)),
            scratch: Scratch::new(permissions.config().clone(), permissions.store().clone(), lineage),
            permissions,
            explained: Mutex::default(),
            latest: Mutex::default(),
            running: Mutex::default(),
            settings: Arc::default(),
            sandboxes: Arc::default(),
            unconfined: Mutex::default(),
            ports: Arc::default(),
        }
    }

    pub fn directory(&self) -> PathBuf {
        lock(&self.directory).clone()
    }

    /// Starts the sandbox if need be, as only trying shows what this machine allows.
    pub fn protection(&self) -> Protection {
        match self.sandbox(self.permissions.mode() == PermissionMode::Plan) {
            Ok(runner) => {
                let shortfall = lock(&self.sandboxes).shortfall.clone();
                Protection { tier: runner.tier, shortfall, abilities: runner.abilities }
            }
            Err(error) => Protection {
                tier: Tier::Off,
                shortfall: Some(Shortfall { reason: message!("{error:#}"), is_forced: true }),
                abilities: Abilities::default(),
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
        let mut runners = lock(&self.sandboxes).runners();
        runners.extend(lock(&self.unconfined).clone());
        runners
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
        self.awaited_job().map(|job| job.last_lines(lines)).unwrap_or_default()
    }

    /// Whether a call is waiting for a command.
    pub fn is_awaited(&self) -> bool {
        self.awaited_job().is_some()
    }

    fn awaited_job(&self) -> Option<Arc<Job>> {
        let latest = lock(&self.latest).clone()?;
        (self.hosts.has_awaited_command() && latest.status().is_none()).then_some(latest)
    }

    /// Runs the text `command` with the rights of `judged`, which it is or which it wraps.
    pub fn start(&self, command: &str, judged: &ShellCommand, before: &mut Before) -> Result<Arc<Job>> {
        ensure!(!command.contains('\0'), "a command cannot hold a NUL character. Write it as an escape, with printf");
        ensure!(command.len() <= MAX_COMMAND_BYTES, "the command is over {MAX_COMMAND_BYTES} bytes. Put it in a file");
        lock(&self.running).retain(|job| !job.is_over());
        self.hosts.forget_answers(!lock(&self.running).is_empty());
        lock(&self.settings).check_jobs();
        let mut directory = self.directory();
        let (runner, guards) = if judged.is_confined {
            self.prepare_sandbox(judged, before)?
        } else {
            directory = self.in_scratch(&directory).filter(|own| own.is_dir()).unwrap_or(directory);
            (self.runner_outside()?, Guards::default())
        };
        let variables = self.permissions.variables(judged.is_confined);
        let Some(job) = Job::start(runner, self.ports.clone(), command, directory, variables, guards)? else {
            // Meant for another directory, the command could do harm in this one.
            let gone = std::mem::replace(&mut *lock(&self.directory), self.permissions.project.root().into());
            bail!("{} no longer exists, so nothing ran. The shell is back in the project root", gone.display());
        };
        lock(&self.running).push(job.clone());
        Ok(lock(&self.latest).insert(job).clone())
    }

    fn prepare_sandbox(&self, judged: &ShellCommand, before: &mut Before) -> Result<(Arc<Runner>, Guards)> {
        let runner = self.sandbox(judged.is_read_only)?;
        let guards = self.permissions.guards(runner.tier, &before.inventory, &judged.files, judged.git_work)?;
        let sandboxes = {
            let mut sandboxes = lock(&self.sandboxes);
            sandboxes.start_proxies(&self.hosts)?;
            sandboxes.runners()
        };
        if sandboxes.len() > 1 {
            self.guard_running_jobs(runner.tier, &before.inventory, Some(&runner))?;
        }
        self.ports.prepare(sandboxes, lock(&self.unconfined).clone(), self.permissions.policy().open_ports());
        if judged.may_change() {
            lock(&self.settings).begin_command(&guards);
        }
        if let Some(own_home) = runner.own_home.as_deref().filter(|_| !judged.script.only_reads()) {
            before.own_home_entries = bounds::notable_entries(own_home);
        }
        Ok((runner, guards))
    }

    /// Sends every sandbox but one the guards that hold for all commands, and gives those.
    fn guard_running_jobs(&self, tier: Tier, inventory: &Inventory, except: Option<&Arc<Runner>>) -> Result<Guards> {
        let guards = self.permissions.guards(tier, inventory, &[], GitWork::None)?;
        let runners = lock(&self.sandboxes).runners();
        for runner in runners.iter().filter(|runner| except.is_none_or(|except| !Arc::ptr_eq(runner, except))) {
            runner.guard(&guards)?;
        }
        Ok(guards)
    }

    fn runner_outside(&self) -> Result<Arc<Runner>> {
        // The command may install a toolchain or fill a cache, which only a new sandbox would show.
        lock(&self.sandboxes).close_idle();
        let mut kept = lock(&self.unconfined);
        let runner = match kept.take().filter(|runner| !runner.is_broken()) {
            Some(runner) => runner,
            None => Arc::new(Runner::start(Tier::Off, None, None)?),
        };
        Ok(kept.insert(runner).clone())
    }

    /// Lets the user's own change to settings through, while jobs are watched for theirs.
    pub fn with_approved_change<T>(&self, change: impl FnOnce() -> T) -> T {
        let mut settings = lock(&self.settings);
        settings.check_jobs();
        let result = change();
        settings.accept();
        result
    }

    fn sandbox(&self, is_read_only: bool) -> Result<Arc<Runner>> {
        lock(&self.sandboxes).choose(&self.permissions, self.scratch.open()?, is_read_only)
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
        self.scratch.opened().is_some_and(|scratch| path.starts_with(scratch))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        for runner in self.runners() {
            runner.close();
        }
        lock(&self.settings).check_jobs();
    }
}
