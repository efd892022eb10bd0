//! What the model must hear of after its system prompt was frozen: a subfolder's instructions, the profile and plan mode.

use std::path::Path;

use super::Agent;
use crate::conversation::{Block, Detail, Role};
use crate::tools::describe_move;
use crate::window::profile::ContextProfile;
use context_permissions::PermissionMode;

const PLAN_ON: &str =
    "[Plan mode]\nNothing can be changed now. Investigate, then end with a short, concrete plan for me to approve.";
const PLAN_OFF: &str = "[Plan mode is over]\nYou can make changes again.";

impl Agent {
    /// The instructions of the subfolders on the way to `path` that the model does not have.
    pub(super) fn new_instructions(&mut self, path: &Path) -> Vec<String> {
        let found = self.workspace.library.instructions_toward(path, &mut self.visited);
        self.notify(found.faults);
        let is_known = |text: &str| {
            let notes = self.conversation.messages().iter().flat_map(|message| {
                let notes = message.results().flat_map(|result| &result.notes).map(String::as_str);
                notes.chain(message.blocks.iter().filter_map(Block::as_text))
            });
            notes.chain([self.conversation.heading.system_prompt.as_str()]).any(|known| known.contains(text))
        };
        found.items.iter().map(ToString::to_string).filter(|text| !is_known(text)).collect()
    }

    /// What must be said again when the history that said it is gone.
    pub(super) fn standing_orders(&self) -> Vec<String> {
        let profile = Some(self.engine.context_profile.get()).filter(|profile| !profile.profile.name.is_empty());
        let plan = (self.workspace.permissions.mode() == PermissionMode::Plan).then(|| PLAN_ON.into());
        let directory = self.workspace.shell.directory();
        let moved = (directory != self.workspace.project.root()).then(|| describe_move(&directory));
        profile.map(|profile| profile.announcement()).into_iter().chain(moved).chain(plan).collect()
    }

    /// The model goes on using paths that are relative to where it last heard that the shell is.
    pub(super) fn resume_directory(&self) {
        let results = self.conversation.messages().iter().rev().flat_map(|message| message.results());
        let mut directories = results.filter_map(|result| match &result.detail {
            Some(Detail::Directory(directory)) => Some(directory),
            _ => None,
        });
        if let Some(directory) = directories.next() {
            self.workspace.shell.resume_in(directory.as_ref());
        }
    }

    pub(super) fn change_of_profile(&self) -> Option<String> {
        let prompts = self.conversation.messages().iter().rev().filter(|message| message.role == Role::User);
        let latest = prompts
            .flat_map(|message| message.blocks.iter().filter_map(Block::as_text))
            .find(|text| text.starts_with("[Context profile: "));
        let unsaid = ContextProfile::default().announcement();
        Some(self.engine.context_profile.get().announcement()).filter(|present| present != latest.unwrap_or(&unsaid))
    }

    pub(super) fn change_of_plan_mode(&self) -> Option<&'static str> {
        let prompts = self.conversation.messages().iter().rev().filter(|message| message.role == Role::User);
        let latest = prompts
            .filter_map(|message| message.blocks.last()?.as_text())
            .find(|text| [PLAN_ON, PLAN_OFF].contains(text));
        let is_on = self.workspace.permissions.mode() == PermissionMode::Plan;
        (is_on != (latest == Some(PLAN_ON))).then_some(if is_on { PLAN_ON } else { PLAN_OFF })
    }
}
