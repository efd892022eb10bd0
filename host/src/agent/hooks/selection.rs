//! Which hooks run for an event.

use anyhow::Result;
use context_language::tr;
use context_permissions::Rule;

use super::Hooks;
use crate::access::Access;
use crate::agent::subagent;
use crate::config::Hook;
use crate::conversation::ToolCall;
use crate::conversation::text::shorten;
use crate::project::trust::ProjectTrust;

/// What a hook's matcher is compared with.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// The event has no matcher.
    Any,
    Named(&'a str),
    Call(&'a ToolCall, &'a Access),
}

#[derive(Default)]
pub struct Selected {
    pub hooks: Vec<Hook>,
    /// Whether a further hook would run, if it had not changed since the user approved it.
    pub has_unapproved: bool,
}

impl Subject<'_> {
    /// A matcher is a list of names, or else a regular expression.
    fn fits(self, matcher: &str) -> Result<bool> {
        let names = match self {
            Subject::Any => return Ok(true),
            Subject::Named(name) => vec![name],
            // A hook that guards Bash guards every tool that runs a command, and likewise for fetching.
            Subject::Call(call, Access::Run(_)) => vec![call.name.as_str(), "Bash"],
            Subject::Call(call, Access::Fetch(_)) => vec![call.name.as_str(), "WebFetch"],
            Subject::Call(_, Access::Delegate) => subagent::NAMES.into(),
            Subject::Call(call, _) => vec![call.name.as_str()],
        };
        Ok(match matcher.trim() {
            "" | "*" => true,
            list if list.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c)) => {
                list.split(['|', ',']).any(|name| names.contains(&name.trim()))
            }
            pattern => {
                let pattern = regex::Regex::new(pattern)?;
                names.iter().any(|name| pattern.is_match(name))
            }
        })
    }
}

impl Hooks {
    pub(super) fn select_hooks(&self, event: &str, subject: Subject) -> Selected {
        let permissions = &self.workspace.permissions;
        let mut selected = Selected::default();
        // The project's files are read again just before one of its hooks runs, as a pull may have changed them.
        let trust = std::cell::LazyCell::new(|| permissions.trust().ok());
        for source in &permissions.loaded().hooks {
            for group in source.hooks.get(event).into_iter().flatten() {
                let fits = subject.fits(&group.matcher).unwrap_or_else(|_| {
                    let matcher = &group.matcher;
                    self.workspace.events.notify(tr!(
                        "The {event} matcher '{matcher}' is not a regular expression, so its hooks did not run"
                    ));
                    false
                });
                for hook in group.hooks.iter().filter(|hook| fits && self.meets_condition(hook, subject)) {
                    let is_approved =
                        |file| trust.as_ref().is_some_and(|trust| is_approved(hook, file, source.was_approved, trust));
                    if !source.project_file.as_deref().is_none_or(is_approved) {
                        selected.has_unapproved |= !hook.is_async;
                        self.report_unapproved(event, hook);
                    } else if !selected.hooks.contains(hook) {
                        selected.hooks.push(hook.clone());
                    }
                }
            }
        }
        selected
    }

    /// A hook whose `if` cannot be read runs, as it may be a guard.
    fn meets_condition(&self, hook: &Hook, subject: Subject) -> bool {
        let rule = hook.condition.as_ref().and_then(|rule| Rule::parse(rule, false).ok());
        let (Some(rule), Subject::Call(call, access)) = (rule, subject) else { return true };
        self.workspace.permissions.selects(&rule, &call.name, &call.arguments, access, &self.workspace.shell)
    }

    fn report_unapproved(&self, event: &str, hook: &Hook) {
        let command = hook.command_line().join(" ");
        let notice = tr!(
            "The {event} hook `{}` does not run, as it has changed since you approved it. /trust shows the change and asks",
            shorten(&command, 60)
        );
        if self.workspace.permissions.is_news(&notice) {
            self.workspace.events.notify(notice);
        }
    }
}

/// `was_approved` is about the settings as the hook was read from them.
fn is_approved(hook: &Hook, file: &str, was_approved: bool, trust: &ProjectTrust) -> bool {
    was_approved
        && trust.approved_text(file).is_some()
        && trust.approves_hook_folders()
        && trust.approves_scripts_in(&hook.command_line())
}
