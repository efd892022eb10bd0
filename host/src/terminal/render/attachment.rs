//! What people are shown of the text that goes to the model beside a prompt or a result.

use crate::conversation::AttachmentKind;

pub fn label(kind: &AttachmentKind) -> String {
    match kind {
        AttachmentKind::Instructions { file } => format!("Instructions from {file}"),
        AttachmentKind::Skill { name, folder } => format!("Skill {name}, in {folder}"),
        AttachmentKind::Command { name } => format!("Command /{name}"),
        AttachmentKind::CommandOutput { command } => format!("Output of {}", command.replace('\n', " ")),
        AttachmentKind::OwnCommandOutput => "Output of your command".into(),
        AttachmentKind::Mention { name } => format!("Attached {name}"),
        AttachmentKind::FailedMention { error } => format!("Not attached: {error}"),
        AttachmentKind::Handoff { file, .. } => format!("Handoff {file}"),
        AttachmentKind::PlanMode { is_on: true } => "Plan mode".into(),
        AttachmentKind::PlanMode { is_on: false } => "Plan mode is over".into(),
        AttachmentKind::ContextProfile { name } => {
            format!("Context profile: {}", if name.is_empty() { "none" } else { name })
        }
        AttachmentKind::HookContext { event } => format!("From a {event} hook"),
        AttachmentKind::HookObjection { event } => format!("A {event} hook objects"),
        AttachmentKind::Masks => "Secret values were masked, so the model does not see them".into(),
        AttachmentKind::Other { title } => title.clone(),
    }
}
