//! What the model must hear of after its system prompt was frozen: a subfolder's instructions, the profile and plan mode.

use std::path::Path;

use context_permissions::PermissionMode;

use super::Agent;
use crate::conversation::{Attachment, AttachmentKind, Detail, Role};
use crate::tools::directory_notice;
use crate::window::profile::ContextProfile;

const PLAN_ON: &str =
    "Nothing can be changed now. Investigate, then end with a short, concrete plan for me to approve.";
const PLAN_OFF: &str = "You can make changes again.";

fn plan_mode(is_on: bool) -> Attachment {
    Attachment::new(AttachmentKind::PlanMode { is_on }, if is_on { PLAN_ON } else { PLAN_OFF })
}

impl Agent {
    /// The instructions of the subfolders on the way to `path` that the model does not have.
    pub(super) fn new_instructions(&mut self, path: &Path) -> Vec<Attachment> {
        let found = self.workspace.library.instructions_toward(path, &mut self.visited);
        self.notify(found.faults);
        let is_known = |instruction: &Attachment| {
            let mut attached = self.conversation.messages().iter().flat_map(|message| message.attachments());
            attached.any(|known| known == instruction)
                || self.conversation.heading.system_prompt.contains(&instruction.text())
        };
        let instructions = found.items.iter().map(|instruction| instruction.to_attachment());
        instructions.filter(|instruction| !is_known(instruction)).collect()
    }

    fn is_planning(&self) -> bool {
        self.workspace.permissions.mode() == PermissionMode::Plan
    }

    /// What must be said again when the history that said it is gone.
    pub(super) fn standing_orders(&self) -> Vec<Attachment> {
        let mut orders = Vec::new();
        let profile = self.engine.context_profile.get();
        if !profile.profile.name.is_empty() {
            orders.push(profile.announcement());
        }
        let directory = self.workspace.shell.directory();
        if directory != self.workspace.project.root() {
            orders.push(directory_notice(&directory));
        }
        if self.is_planning() {
            orders.push(plan_mode(true));
        }
        orders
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

    /// The attachments of the user's messages, from the latest message back.
    fn announced(&self) -> impl Iterator<Item = &Attachment> {
        let prompts = self.conversation.messages().iter().rev().filter(|message| message.role == Role::User);
        prompts.flat_map(|message| message.attachments())
    }

    pub(super) fn change_of_profile(&self) -> Option<Attachment> {
        let latest =
            self.announced().find(|attachment| matches!(attachment.kind, AttachmentKind::ContextProfile { .. }));
        let known = latest.cloned().unwrap_or_else(|| ContextProfile::default().announcement());
        let present = self.engine.context_profile.get().announcement();
        (present != known).then_some(present)
    }

    pub(super) fn change_of_plan_mode(&self) -> Option<Attachment> {
        let latest = self.announced().find_map(|attachment| match attachment.kind {
            AttachmentKind::PlanMode { is_on } => Some(is_on),
            _ => None,
        });
        let is_on = self.is_planning();
        (is_on != latest.unwrap_or(false)).then(|| plan_mode(is_on))
    }
}
