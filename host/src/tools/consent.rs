//! Lets a call through, refuses it, or asks the user.

use anyhow::{Result, bail};

use super::{Action, Workspace};
use crate::conversation::{Answer, Question};
use crate::sandbox::{Access, Effect, Rule, Verdict};

/// What a hook says of a call. The stricter is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leave {
    Allow,
    Ask,
}

/// A hook can spare a question or add one, but never lift a refusal.
pub async fn permit(tool: &str, action: &mut Action, leave: Option<Leave>, workspace: &Workspace) -> Result<()> {
    let Workspace { permissions, shell, events, .. } = workspace;
    let (reason, rule) = match permissions.judge(tool, &action.access, shell) {
        Verdict::Allow if leave == Some(Leave::Ask) => ("is one that a hook asks about", Rule::whole(tool)),
        Verdict::Ask { .. } if leave == Some(Leave::Allow) => return Ok(()),
        Verdict::Allow => return Ok(()),
        Verdict::Deny(reason) => bail!(reason),
        Verdict::Ask { reason, rule } => (reason, rule),
    };
    let diff = match (action.preview.take(), &action.access) {
        (Some(preview), Access::Write(path)) => {
            // A change that cannot work needs no question. But its error may quote the file.
            let is_readable = matches!(permissions.judge("Read", &Access::Read(path.clone()), shell), Verdict::Allow);
            match tokio::task::spawn_blocking(preview).await? {
                Err(error) if is_readable => return Err(error),
                diff => diff.ok(),
            }
        }
        _ => None,
    };
    let question =
        Question { tool: tool.into(), subject: action.subject.clone(), reason, diff, rule: rule.to_string() };
    match events.ask(question).await {
        Answer::Once => {}
        Answer::Always => permissions.save(Effect::Allow, &rule)?,
        Answer::No(reason) => bail!(reason),
    }
    Ok(())
}
