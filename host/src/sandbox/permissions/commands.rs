//! The verdict on a shell command.

use super::{FORBIDDEN, PLANNING, Permissions, Verdict};
use crate::config::PermissionMode;
use crate::sandbox::policy::{Effect, Policy};
use crate::sandbox::script::{Command, Script};
use crate::sandbox::{Rule, Shell, Tier};

impl Permissions {
    pub(super) fn judge_command(&self, source: &str, outside: bool, policy: &Policy, shell: &Shell) -> Verdict {
        let (script, mode) = (Script::parse(source), self.mode());
        let catches = |effect, tool| {
            policy
                .rules(effect, tool)
                .any(|rule| rule.names_exactly(source) || script.commands.iter().any(|command| rule.catches(command)))
        };
        if catches(Effect::Deny, "Bash") || outside && catches(Effect::Deny, "Outside") {
            return Verdict::Deny(FORBIDDEN);
        }
        let tool = if outside { "Outside" } else { "Bash" };
        let (rules, ask) =
            (policy.rules(Effect::Allow, tool), |reason| Verdict::Ask { reason, rule: Rule::exact(tool, source) });
        let is_named = |command: &Command| {
            rules.clone().any(|rule| rule.allows(command) && rule.command().is_some_and(|(own, _)| own.discards()))
        };
        let allows_all = rules.clone().any(|rule| rule.scope.is_none());
        let by_rule = |command: &Command| rules.clone().any(|rule| rule.allows(command));
        let harmless =
            |command: &Command| command.only_reads() && self.shows_nothing_private(command, &script, policy, shell);
        match mode {
            PermissionMode::Bypass => Verdict::Allow,
            PermissionMode::Plan if outside || !script.only_reads() => Verdict::Deny(PLANNING),
            _ if catches(Effect::Ask, "Bash") => ask("is one that your rules ask about"),
            _ if rules.clone().any(|rule| rule.names_exactly(source)) => Verdict::Allow,
            _ if script.commands.iter().any(|command| command.discards() && !is_named(command)) => {
                ask(if outside { "throws work away, outside the sandbox" } else { "throws work away" })
            }
            _ if !script.is_parsed && (!allows_all || policy.rules(Effect::Deny, "Bash").next().is_some()) => {
                ask(if outside { "runs outside the sandbox" } else { "runs a command that could not be parsed" })
            }
            _ if outside
                && (allows_all
                    || script.is_plain
                        && script.commands.iter().all(|command| by_rule(command) || harmless(command))
                        && script.commands.iter().any(by_rule)) =>
            {
                Verdict::Allow
            }
            _ if outside => ask("runs outside the sandbox"),
            _ if script.is_plain && script.commands.iter().all(harmless) => Verdict::Allow,
            _ => {
                let protection = shell.protection();
                if let Some(secret) = &protection.exposed_secret {
                    let reason = "runs a command that could read a secret file, which the sandbox cannot hide here";
                    return Verdict::Ask { reason, rule: Rule::exact("Read", secret.display()) };
                }
                let may_read = |command: &Command| {
                    if protection.tier == Tier::Off { harmless(command) } else { command.only_reads() }
                };
                match (mode, protection.tier) {
                    _ if allows_all
                        || script.is_plain
                            && script.commands.iter().all(|command| by_rule(command) || may_read(command)) =>
                    {
                        Verdict::Allow
                    }
                    (PermissionMode::Default, Tier::Full) => Verdict::Allow,
                    (PermissionMode::Default, Tier::Landlock) if !protection.has_git => Verdict::Allow,
                    (PermissionMode::Default, Tier::Landlock) => Verdict::Ask {
                        reason: "runs a command in a sandbox that cannot guard git's hooks and config here",
                        rule: Rule::whole("Bash"),
                    },
                    (_, Tier::Off) => ask("runs a command with no sandbox"),
                    _ => ask("runs a command"),
                }
            }
        }
    }

    /// Whether a command could be trusted with no sandbox at all.
    fn shows_nothing_private(&self, command: &Command, script: &Script, policy: &Policy, shell: &Shell) -> bool {
        let moves = script.commands.iter().any(|command| command.words.first().is_some_and(|program| program == "cd"));
        let is_open = |name: &String| {
            let path =
                self.project.resolve(&shell.directory().join(crate::config::expand_home(name)).to_string_lossy());
            !moves && matches!(self.judge_file("Read", false, &path, policy, shell), Verdict::Allow)
        };
        // A variable may hold anything, and a link in the middle of a glob may lead anywhere.
        !command.words.iter().any(|word| word.contains('$'))
            && command.files_shown().is_some_and(|names| names.iter().all(is_open))
    }
}
