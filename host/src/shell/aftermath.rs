//! What the guards did to a command, and what it made that it should not have.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use context_permissions::Effect;

use super::{Job, Shell};
use crate::access::{Inventory, was_written_since};
use crate::conversation::lock;
use crate::sandbox::{Tier, set_aside};

/// How things stood when a command began.
pub struct Before {
    pub time: SystemTime,
    pub inventory: Arc<Inventory>,
}

#[derive(PartialEq)]
pub enum Obstacle {
    /// The user can be asked to open this path.
    Closed(PathBuf),
    /// A deny rule keeps this path from being read or changed.
    Denied(PathBuf),
    /// No checkpoint holds this path, and the user can be asked to let it be changed.
    Unsaved(PathBuf),
    /// The command planted settings, which now have this name.
    PlantedSettings(PathBuf),
    /// The command made a file that a rule forbids writing, and it now has this name.
    MadeForbiddenFile(PathBuf),
}

impl Shell {
    /// Sets aside what jobs in the background have planted in git's folders, before new guards would take it for the
    /// user's. Agents' settings are left, as the user may have written those meanwhile, and they need trust.
    pub(super) fn check_background_jobs(&self) {
        lock(&self.running).retain(|job| {
            let is_over = job.is_over();
            lock(&self.planted).extend(job.guards.set_aside_new_git_settings());
            !is_over
        });
    }

    /// `output` is the end of what the command printed. After a success, each path is reported only the first time, as
    /// every search of the project opens the same placeholders.
    pub fn obstacles(
        &self,
        job: &Job,
        before: &Before,
        after: &Inventory,
        output: &str,
        has_failed: bool,
    ) -> Vec<Obstacle> {
        lock(&self.running).retain(|other| !(std::ptr::eq(&**other, job) && job.is_over()));
        let mut obstacles: Vec<_> =
            job.guards.set_aside_new_settings().into_iter().map(Obstacle::PlantedSettings).collect();
        obstacles.extend(lock(&self.planted).drain(..).map(Obstacle::PlantedSettings));
        if job.tier() == Tier::Off {
            return obstacles;
        }
        for (path, restriction) in &after.restricted {
            // What may not be read is left alone, as that is where the user saves private things.
            let is_forbidden = restriction.writing == Some(Effect::Deny) && restriction.reading != Some(Effect::Deny);
            let made = after.matched_path(path);
            let is_inside = after.roots.iter().any(|root| made.starts_with(root) && made != root);
            if is_forbidden
                && is_inside
                && !before.inventory.restricted.contains_key(path)
                && was_written_since(made, before.time)
            {
                obstacles.extend(set_aside(made).map(Obstacle::MadeForbiddenFile));
            }
        }

        let opened = job.opened_placeholders();
        // git carries on after a file that it could not replace, and may even report success.
        let met_mount = output.contains("resource busy");
        let was_hindered = has_failed || met_mount || output.contains("Read-only file system");
        let is_mentioned = |path: &Path| {
            was_hindered && output.contains(path.file_name().unwrap_or_default().to_string_lossy().as_ref())
        };
        let inventory = &before.inventory;
        let mut explained = lock(&self.explained);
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
            if is_listed && was_met && (explained.insert(path.clone()) || was_hindered) {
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
