//! What the model must hear of after its system prompt was frozen: a subfolder's instructions, the profile and plan mode.

use std::path::Path;
use std::sync::Arc;

use context_language::shown;
use context_permissions::PermissionMode;

use crate::access::Access;
use crate::conversation::{Attachment, AttachmentKind, Detail, Role};
use crate::knowledge::instructions::Visited;
use crate::store::Conversation;
use crate::tools::{Workspace, directory_notice};
use crate::window::profile::ContextProfile;

/// Of the files that a command names, this many bring their instructions.
const MOST_NAMED_FILES: usize = 10;
const PLAN_ON: &str = "The project is read-only now, also to commands. Investigate, then end with a short, concrete plan for me to approve.";
const READ_ONLY: &str = "[For this task the project is read-only, also to commands]";
const PLAN_OFF: &str = "You can make changes again.";

pub struct Announcer {
    workspace: Arc<Workspace>,
    visited: Visited,
}

impl Announcer {
    pub fn new(workspace: Arc<Workspace>) -> Announcer {
        Announcer { workspace, visited: Visited::default() }
    }

    /// The instructions that come into force where a call has worked.
    pub fn instructions_for(&mut self, access: &Access, conversation: &Conversation) -> Vec<Attachment> {
        match access {
            Access::Read(target) | Access::Write(target) => self.instructions_toward(&target.path, conversation),
            Access::Run(command) => {
                let files = command.files.iter().take(MOST_NAMED_FILES).map(|(_, target)| target.path.clone());
                let paths = [self.workspace.shell.directory()].into_iter().chain(files);
                paths.flat_map(|path| self.instructions_toward(&path, conversation)).collect()
            }
            // A server may have connected while the model looked for its tools.
            Access::Remote { .. } | Access::Internal => self.instructions_of_servers(conversation),
            _ => Vec::new(),
        }
    }

    /// The instructions of the subfolders on the way to `path` that the model does not have.
    pub fn instructions_toward(&mut self, path: &Path, conversation: &Conversation) -> Vec<Attachment> {
        let found = self.workspace.library.instructions_toward(path, &mut self.visited);
        self.workspace.events.notify_all(found.faults.iter().map(shown).collect());
        let instructions = found.items.iter().map(|instruction| instruction.to_attachment());
        instructions.filter(|instruction| !is_known(instruction, conversation)).collect()
    }

    /// What MCP servers say about the use of their tools, as far as the model does not have it.
    pub fn instructions_of_servers(&self, conversation: &Conversation) -> Vec<Attachment> {
        let servers = self.workspace.services.mcp.servers();
        let usable = servers.iter().filter(|server| !self.workspace.permissions.forbids(&server.prefix()));
        let instructions = usable.filter_map(|server| {
            let kind = AttachmentKind::Instructions { file: format!("the MCP server {}", server.entry.name) };
            Some(Attachment::new(kind, server.catalogue()?.instructions.clone()?))
        });
        instructions.filter(|instruction| !is_known(instruction, conversation)).collect()
    }

    /// A worker has a task of its own, so it is not asked for a plan.
    fn plan_mode(&self, is_on: bool) -> Attachment {
        let announcement = Attachment::new(AttachmentKind::PlanMode { is_on }, if is_on { PLAN_ON } else { PLAN_OFF });
        match is_on && self.workspace.own_conversation != self.workspace.conversation {
            true => Attachment { heading: READ_ONLY.into(), body: None, ..announcement },
            false => announcement,
        }
    }

    fn is_planning(&self) -> bool {
        self.workspace.permissions.mode() == PermissionMode::Plan
    }

    /// What must be said again when the history that said it is gone.
    pub fn standing_orders(&self) -> Vec<Attachment> {
        let mut orders = Vec::new();
        let profile = self.workspace.reducer.profile.get();
        if !profile.profile.name.is_empty() {
            orders.push(profile.announcement());
        }
        let directory = self.workspace.shell.directory();
        if directory != self.workspace.project.root() {
            orders.push(directory_notice(&directory));
        }
        if self.is_planning() {
            orders.push(self.plan_mode(true));
        }
        orders
    }

    /// The model goes on using paths that are relative to where it last heard that the shell is.
    pub fn resume_directory(&self, conversation: &Conversation) {
        let results = conversation.messages().iter().rev().flat_map(|message| message.results());
        let mut directories = results.filter_map(|result| match &result.detail {
            Some(Detail::Directory(directory)) => Some(directory),
            _ => None,
        });
        if let Some(directory) = directories.next() {
            self.workspace.shell.resume_in(directory.as_ref());
        }
    }

    pub fn change_of_profile(&self, conversation: &Conversation) -> Option<Attachment> {
        let latest =
            announced(conversation).find(|attachment| matches!(attachment.kind, AttachmentKind::ContextProfile { .. }));
        let known = latest.cloned().unwrap_or_else(|| ContextProfile::default().announcement());
        let present = self.workspace.reducer.profile.get().announcement();
        (present != known).then_some(present)
    }

    pub fn change_of_plan_mode(&self, conversation: &Conversation) -> Option<Attachment> {
        let latest = announced(conversation).find_map(|attachment| match attachment.kind {
            AttachmentKind::PlanMode { is_on } => Some(is_on),
            _ => None,
        });
        let is_on = self.is_planning();
        (is_on != latest.unwrap_or(false)).then(|| self.plan_mode(is_on))
    }
}

fn is_known(instruction: &Attachment, conversation: &Conversation) -> bool {
    let mut attached = conversation.messages().iter().flat_map(|message| message.attachments());
    attached.any(|known| known == instruction) || conversation.heading.system_prompt.contains(&instruction.text())
}

/// The attachments of the user's messages, from the latest message back.
fn announced(conversation: &Conversation) -> impl Iterator<Item = &Attachment> {
    let prompts = conversation.messages().iter().rev().filter(|message| message.role == Role::User);
    prompts.flat_map(|message| message.attachments())
}
