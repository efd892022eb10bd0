//! Keeps the settings that no mount guards as they were, from before a command until all its processes are gone.

use crate::sandbox::{Guards, Leeway, SavedSettings, SettingsChange};

#[derive(Default)]
pub struct SettingsWatch {
    saved: SavedSettings,
    /// Whether a sandboxed process may have run since the saving.
    is_exposed: bool,
    is_command_running: bool,
    /// These are kept until the model has been told.
    changes: Vec<SettingsChange>,
}

impl SettingsWatch {
    /// Puts back what jobs in the background have done to git's settings. Agents' settings are left, as the user may
    /// have written those meanwhile, and they need trust.
    pub fn check_jobs(&mut self) {
        if self.is_exposed {
            self.changes.extend(self.saved.clone().only_gits().enforce(Leeway::Known));
            self.accept();
        }
    }

    /// After this, a change to the settings can only be the user's.
    pub fn end_jobs(&mut self) {
        if !self.is_command_running {
            self.check_jobs();
            self.is_exposed = false;
        }
    }

    /// Takes the settings as they are now for the user's own.
    pub fn accept(&mut self) {
        if self.is_exposed {
            self.saved = self.saved.again();
        }
    }

    pub fn watch(&mut self, guards: &Guards) {
        self.saved = SavedSettings::take(&guards.compared, &self.saved);
        self.is_exposed = true;
    }

    pub fn begin_command(&mut self, guards: &Guards) {
        self.watch(guards);
        self.is_command_running = true;
    }

    /// `has_survivors` says whether any sandboxed process is still there.
    pub fn end_command(&mut self, leeway: Leeway, has_survivors: bool) {
        self.changes.extend(self.saved.enforce(leeway));
        self.is_command_running = false;
        self.is_exposed = has_survivors;
        self.accept();
    }

    pub fn take_changes(&mut self) -> Vec<SettingsChange> {
        std::mem::take(&mut self.changes)
    }
}
