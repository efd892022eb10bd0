//! What people are shown of the text that goes to the model beside a prompt or a result.

use context_language::tr;

use crate::conversation::AttachmentKind;

pub fn label(kind: &AttachmentKind) -> String {
    match kind {
        AttachmentKind::Instructions { file } => tr!("Instructions from {file}"),
        AttachmentKind::Skill { name, folder } => tr!("Skill {name}, in {folder}"),
        AttachmentKind::Command { name } => tr!("Command /{name}"),
        AttachmentKind::CommandOutput { command } => tr!("Output of {}", command.replace('\n', " ")),
        AttachmentKind::OwnCommandOutput => tr!("Output of your command"),
        AttachmentKind::Mention { name } => tr!("Attached {name}"),
        AttachmentKind::FailedMention { error } => tr!("Not attached: {error}"),
        AttachmentKind::Handoff { file, .. } => tr!("Handoff {file}"),
        AttachmentKind::PlanMode { is_on: true } => tr!("Plan mode"),
        AttachmentKind::PlanMode { is_on: false } => tr!("Plan mode is over"),
        AttachmentKind::ContextProfile { name } if name.is_empty() => tr!("Context profile: none"),
        AttachmentKind::ContextProfile { name } => tr!("Context profile: {name}"),
        AttachmentKind::HookContext { event } => tr!("From a {event} hook"),
        AttachmentKind::HookObjection { event } => tr!("A {event} hook objects"),
        AttachmentKind::Masks => tr!("Secret values were masked, so the model does not see them"),
        AttachmentKind::Other { title } => title.clone(),
    }
}
