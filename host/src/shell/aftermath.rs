//! What the guards did to a command, and what it made that it should not have.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use context_permissions::{Effect, GitWork};

use super::{Job, Obstacle, Shell};
use crate::access::{Inventory, ShellCommand, was_written_since};
use crate::conversation::lock;
use crate::log::OrLog;
use crate::sandbox::{SettingsChange, Tier, is_committed, set_aside};
use crate::sys::Stamp;

/// How things stood when a command began.
#[derive(Clone)]
pub struct Before {
    pub time: SystemTime,
    pub inventory: Arc<Inventory>,
    pub(super) directory: PathBuf,
    pub(super) own_home_entries: BTreeMap<PathBuf, Option<Stamp>>,
}

/// A command that is no longer waited for.
pub struct FinishedCommand<'a> {
    pub job: &'a Job,
    pub judged: &'a ShellCommand,
    pub before: &'a Before,
    /// The end of what it printed.
    pub output: &'a str,
    pub has_failed: bool,
}

impl Shell {
    pub fn before_command(&self) -> Before {
        let inventory = self.permissions.survey();
        Before { inventory, time: SystemTime::now(), directory: self.directory(), own_home_entries: BTreeMap::new() }
    }

    /// Takes back the room that a command was given, and puts back the settings that it may not change. This comes
    /// before anything reads them. `has_own_survivors` says whether any process is left in the command's own sandbox.
    pub fn check_settings(&self, job: &Arc<Job>, judged: &ShellCommand, before: &Before, has_own_survivors: bool) {
        if !judged.is_confined {
            return lock(&self.settings).accept();
        }
        let mut others = lock(&self.sandboxes).runners();
        others.retain(|runner| !std::ptr::eq(&**runner, job.runner()));
        let has_survivors = has_own_survivors || others.iter().any(|runner| runner.has_processes());
        if !job.is_over() {
            self.stop_watching_after(job.clone());
        }
        // Without mounts, a job can change agents' settings, and that cannot be told from the user's doing.
        if has_survivors && job.runner().tier == Tier::Landlock {
            self.permissions.keep_project_restrictions();
        }
        let has_had_room = has_survivors && judged.git_work != GitWork::None;
        let restored = has_had_room.then(|| self.guard_running_jobs(job.runner().tier, &before.inventory, None));
        let mut settings = lock(&self.settings);
        settings.end_command(job.guards.leeway, has_survivors);
        // What is mounted again can only be changed by the user from here on.
        if let Some(restored) = restored {
            restored.map(|guards| settings.watch(&guards)).or_log("guarding the jobs");
        }
    }

    /// Once the last job has ended, the user's own changes to settings must not be taken for a job's.
    fn stop_watching_after(&self, job: Arc<Job>) {
        let settings = Arc::downgrade(&self.settings);
        let sandboxes = Arc::downgrade(&self.sandboxes);
        tokio::spawn(async move {
            job.ended().await;
            let Some((settings, sandboxes)) = settings.upgrade().zip(sandboxes.upgrade()) else { return };
            let runners = lock(&sandboxes).runners();
            if !runners.iter().any(|runner| runner.has_processes()) {
                lock(&settings).end_jobs();
            }
        });
    }

    /// What has hindered a job in the background since the model was last told.
    pub fn obstacles_of_job(&self, command: &FinishedCommand) -> Vec<Obstacle> {
        lock(&self.settings).check_jobs();
        let mut obstacles = self.take_reported_obstacles();
        self.add_obstacles_in_output(command, &mut obstacles);
        obstacles
    }

    fn add_obstacles_in_output(&self, command: &FinishedCommand, obstacles: &mut Vec<Obstacle>) {
        if command.job.runner().tier != Tier::Off {
            let is_network_explained = obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Host(..)));
            obstacles.extend(self.obstacles_in_project(command));
            obstacles.extend(self.obstacles_at_bounds(command, is_network_explained));
        }
    }

    fn take_reported_obstacles(&self) -> Vec<Obstacle> {
        let changes = lock(&self.settings).take_changes();
        if changes.iter().any(|change| matches!(change, SettingsChange::Accepted(_))) {
            self.permissions.keep_project_restrictions();
        }
        let mut obstacles: Vec<_> = changes.into_iter().map(Obstacle::ChangedSettings).collect();
        obstacles.extend(self.hosts.take_problems().into_iter().map(|(host, problem)| Obstacle::Host(host, problem)));
        obstacles
    }

    pub fn obstacles(&self, command: &FinishedCommand, after: &Inventory) -> Vec<Obstacle> {
        let mut obstacles = self.take_reported_obstacles();
        let runner = command.job.runner();
        if runner.tier == Tier::Off {
            return obstacles;
        }
        // What a checkout has brought is the repository's, and not the command's.
        if command.judged.git_work != GitWork::MovesTreeAlone && !command.judged.is_read_only {
            obstacles.extend(set_forbidden_files_aside(command, after));
        }
        self.add_obstacles_in_output(command, &mut obstacles);
        if !command.judged.script.only_reads() {
            obstacles.extend(self.writes_to_own_home(command).into_iter().map(Obstacle::MadeInOwnHome));
        }
        obstacles
    }

    /// Whether the model has yet to be told about a path. From here on, it counts as told.
    pub(super) fn is_unexplained(&self, path: &Path) -> bool {
        lock(&self.explained).insert(path.into())
    }

    /// After a success, each path is reported only the first time, as every search of the project opens the same
    /// placeholders.
    fn obstacles_in_project(&self, command: &FinishedCommand) -> Vec<Obstacle> {
        let FinishedCommand { job, before, output, has_failed, .. } = *command;
        let mut obstacles = Vec::new();
        let opened = job.opened_placeholders();
        // git carries on after a file that it could not replace, and may even report success.
        let met_mount = output.contains("resource busy");
        let was_hindered = has_failed || met_mount || output.contains("Read-only file system");
        let is_mentioned = |path: &Path| {
            was_hindered && output.contains(path.file_name().unwrap_or_default().to_string_lossy().as_ref())
        };
        let inventory = &before.inventory;
        // SQLite names no file when it cannot write.
        let met_database = output.contains("readonly database");
        for path in self.permissions.gaps().files().filter(|path| job.guards.paths.contains_key(*path)) {
            // A folder above it cannot be moved or deleted either.
            let mut within_project =
                path.ancestors().take_while(|above| !inventory.roots.iter().any(|root| root == above));
            if met_database || within_project.any(is_mentioned) {
                obstacles.push(Obstacle::Unsaved(path.clone()));
            }
        }
        for (path, guard) in &job.guards.paths {
            let restriction = inventory.restricted.get(path);
            let is_listed = restriction.is_some() || inventory.closed.contains(path);
            // A program that saves by renaming reports only the name of its own draft.
            let was_met = opened.contains(path) || is_mentioned(path) || met_mount && !guard.hides();
            if is_listed && was_met && (self.is_unexplained(path) || was_hindered) {
                let is_denied = restriction.is_some_and(|own| own.reading.or(own.writing) == Some(Effect::Deny));
                let is_only_closed =
                    inventory.closed.contains(path) && restriction.is_none_or(|own| own.reading.is_none());
                obstacles.push(if is_denied && !is_only_closed {
                    Obstacle::Denied(path.clone())
                } else {
                    Obstacle::Closed(path.clone())
                });
            }
        }
        obstacles
    }
}

fn set_forbidden_files_aside(command: &FinishedCommand, after: &Inventory) -> Vec<Obstacle> {
    let before = command.before;
    let mut obstacles = Vec::new();
    for (path, restriction) in &after.restricted {
        // What may not be read is left alone, as that is where the user saves private things.
        let is_forbidden = restriction.writing == Some(Effect::Deny) && restriction.reading != Some(Effect::Deny);
        let made = after.matched_path(path);
        let is_inside = after.roots.iter().any(|root| made.starts_with(root) && made != root);
        if is_forbidden
            && is_inside
            && !before.inventory.restricted.contains_key(path)
            && was_written_since(made, before.time)
            && !(command.judged.git_work != GitWork::None && is_committed(made))
        {
            obstacles.extend(set_aside(made).map(Obstacle::MadeForbiddenFile));
        }
    }
    obstacles
}
