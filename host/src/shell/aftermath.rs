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
    /// The command planted settings, which now have this name.
    PlantedSettings(PathBuf),
    /// The command made a file that a rule forbids writing, and it now has this name.
    MadeForbiddenFile(PathBuf),
}

impl Shell {
    /// `failure` is the output of a command that failed. After a success, each path is reported only the first time, as
    /// every search of the project opens the same placeholders.
    pub fn obstacles(&self, job: &Job, before: &Before, after: &Inventory, failure: Option<&str>) -> Vec<Obstacle> {
        let mut obstacles: Vec<_> =
            job.guards.set_aside_new_settings().into_iter().map(Obstacle::PlantedSettings).collect();
        if job.tier() == Tier::Off {
            return obstacles;
        }
        for (path, restriction) in &after.restricted {
            // What may not be read is left alone, as that is where the user saves private things.
            let is_forbidden = restriction.writing == Some(Effect::Deny) && restriction.reading != Some(Effect::Deny);
            if is_forbidden && !before.inventory.restricted.contains_key(path) && was_written_since(path, before.time) {
                obstacles.extend(set_aside(path).map(Obstacle::MadeForbiddenFile));
            }
        }

        let opened = job.opened_placeholders();
        let is_mentioned = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            failure.is_some_and(|output| output.contains(name.as_ref()))
        };
        let inventory = &before.inventory;
        let mut explained = lock(&self.explained);
        // A program that saves by renaming reports only the name of its own draft.
        let met_mount = failure.is_some_and(|output| output.contains("resource busy"));
        for (path, guard) in &job.guards.paths {
            let restriction = inventory.restricted.get(path);
            let is_listed = restriction.is_some() || inventory.closed.contains(path);
            let was_met = opened.contains(path) || is_mentioned(path) || met_mount && !guard.hides();
            if is_listed && was_met && (explained.insert(path.clone()) || failure.is_some()) {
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
