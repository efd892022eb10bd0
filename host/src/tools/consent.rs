//! Lets a call through, refuses it, or asks the user.

use std::fmt;
use std::sync::OnceLock;

use anyhow::{Result, bail};
use context_permissions::{Effect, Reason, Verdict};
use futures_util::future::BoxFuture;

use super::{Preview, Workspace};
use crate::access::Access;
use crate::conversation::text::quoted_rule;
use crate::conversation::{Answer, ConsentQuestion, Question, ToolCall};

/// What hooks say of a call. The stricter is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HookDecision {
    Allow,
    Ask,
    /// A guard did not finish or did not run, so nobody has checked the call.
    NoAnswer,
}

/// Asks the user's hooks before the user, which only the layer above can do. They allow, refuse with a reason, or say
/// nothing.
pub type QuestionHook =
    OnceLock<Box<dyn Fn(ToolCall, Access) -> BoxFuture<'static, Option<Result<(), String>>> + Send + Sync>>;

/// The error for a call that the user has refused. Its text is for the model.
#[derive(Debug)]
pub struct RefusedByUser(Option<String>);

impl fmt::Display for RefusedByUser {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Some(reason) => write!(formatter, "The user said no: {reason}"),
            None => formatter.write_str("The user said no. Do not work around it; ask what they want instead."),
        }
    }
}

/// How a call got through.
#[derive(PartialEq)]
pub enum Consent {
    Unasked,
    Asked,
}

/// Something that is about to be done, and that the rules must let through.
pub struct ConsentRequest<'a> {
    pub tool: &'a str,
    /// The call's JSON, which rules may match.
    pub arguments: &'a str,
    pub subject: &'a str,
    pub access: &'a Access,
    pub preview: Option<Preview>,
    pub hook_decision: Option<HookDecision>,
}

impl<'a> ConsentRequest<'a> {
    /// For a file that is read or written by something other than `tool`, but under that tool's rules.
    pub fn for_file(tool: &'a str, subject: &'a str, access: &'a Access) -> Self {
        ConsentRequest { tool, arguments: "", subject, access, preview: None, hook_decision: None }
    }

    /// A hook can spare a question or add one, but it can never lift a restriction.
    pub async fn permit(&mut self, workspace: &Workspace) -> Result<Consent> {
        let ConsentRequest { tool, arguments, subject, access, hook_decision, .. } = *self;
        refuse_masks(arguments, access)?;
        let verdict = match (workspace.judge(tool, arguments, access), hook_decision) {
            (Verdict::Deny(refusal), _) => bail!("{refusal}"),
            (Verdict::Ask { reason, rules }, _) if reason.needs_the_user() => Verdict::Ask { reason, rules },
            (_, Some(HookDecision::NoAnswer)) => Verdict::always_ask(Reason::HookGaveNoAnswer),
            (Verdict::Allow, Some(HookDecision::Ask)) => Verdict::always_ask(Reason::HookAsks),
            (_, Some(HookDecision::Allow)) => Verdict::Allow,
            (verdict, _) => verdict,
        };
        let Verdict::Ask { reason, rules } = verdict else { return Ok(Consent::Unasked) };
        if let Some(hook) = workspace.question_hook.get() {
            let call = ToolCall { id: String::new(), name: tool.into(), arguments: arguments.into(), replay: None };
            match hook(call, access.clone()).await {
                Some(Err(refusal)) => bail!("A hook refused this call: {refusal}"),
                Some(Ok(())) if !reason.needs_the_user() && hook_decision != Some(HookDecision::NoAnswer) => {
                    return Ok(Consent::Unasked);
                }
                _ => {}
            }
        }
        tracing::debug!(tool, ?reason, "asking");
        let rule = (!rules.is_empty()).then(|| rules.iter().map(ToString::to_string).collect::<Vec<_>>().join(","));
        let question = ConsentQuestion {
            tool: tool.into(),
            subject: subject.into(),
            reason: reason.words().shown(),
            purpose: if let Access::Run(command) = access { command.purpose.clone() } else { None },
            diff: diff(self.preview.take(), access, workspace).await?,
            rule: rule.clone(),
            can_hold_everywhere: false,
        };
        match workspace.events.ask(Question::Consent(question)).await {
            Answer::Once if reason.lasts_until_exit() => workspace.permissions.grant(&rules)?,
            Answer::Once => {}
            Answer::Always | Answer::Everywhere => {
                for rule in &rules {
                    workspace.permissions.save(Effect::Allow, rule)?;
                }
            }
            Answer::No(reason) => bail!(RefusedByUser(reason)),
            Answer::Reply(words) => bail!(RefusedByUser(Some(words))),
            Answer::Unattended => bail!(unattended(reason, rule.as_deref())),
        }
        // The user may have added a rule while the question was open.
        workspace.survey().await?;
        if let Verdict::Deny(refusal) = workspace.judge(tool, arguments, access) {
            bail!("{refusal}");
        }
        Ok(Consent::Asked)
    }
}

/// What the model is told when there is nobody to ask.
fn unattended(reason: Reason, rule: Option<&str>) -> String {
    let mut words = format!(
        "Refused: this call {}, which needs the user's approval, and nobody can be asked. Do not work around it.",
        reason.words()
    );
    if let Some(rule) = rule {
        words += &format!(" The user can allow it by passing --allowedTools with {}", quoted_rule(rule));
    }
    words
}

/// A command, a server or a plugin would take a mask for the value, and could write it over the real one.
fn refuse_masks(arguments: &str, access: &Access) -> Result<()> {
    if matches!(access, Access::Run(_) | Access::Remote { .. } | Access::Plugin { .. })
        && let Some(mask) = context_secrets::first_mask(arguments)
    {
        bail!(
            "{mask} only stands for a secret, so nothing ran. To change the file that holds it, use Edit, which keeps the \
             real value. To use the value, have the program read it from that file."
        );
    }
    Ok(())
}

/// The diff to show with a question.
async fn diff(preview: Option<Preview>, access: &Access, workspace: &Workspace) -> Result<Option<String>> {
    let (Some(preview), Access::Write(target)) = (preview, access) else { return Ok(None) };
    // A change that cannot work needs no question. But its error may quote the file.
    let is_readable = workspace.judge("Read", "", &Access::Read(target.clone())) == Verdict::Allow;
    match tokio::task::spawn_blocking(preview).await? {
        Err(error) if is_readable => Err(error),
        diff => Ok(diff.ok()),
    }
}
