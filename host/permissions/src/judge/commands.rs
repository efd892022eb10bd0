//! The verdict on a shell command that no rule restricts. Each step may rely on those before it.

use std::path::PathBuf;

use crate::call::{CommandFacts, Confinement, FileFacts, FileUse, SandboxFacts};
use crate::command_pattern::CommandPattern;
use crate::mode::PermissionMode;
use crate::policy::Policy;
use crate::rule::{Effect, Rule};
use crate::script::{Script, SimpleCommand};
use crate::tool_names::{BASH, EDIT, OUTSIDE, READ};
use crate::verdict::{Reason, Refusal, Verdict};

/// More would not fit in a question.
const MOST_SUGGESTED_RULES: usize = 3;

/// The allow rules for commands inside the sandbox, or for those outside it.
struct Allowed<'a> {
    everything: bool,
    patterns: Vec<&'a CommandPattern>,
}

impl Allowed<'_> {
    fn covers(&self, command: &SimpleCommand) -> bool {
        self.everything || self.patterns.iter().any(|pattern| pattern.allows(command))
    }

    /// Only a rule that itself spells out the loss allows a command that throws work away.
    fn covers_loss(&self, command: &SimpleCommand) -> bool {
        self.patterns.iter().any(|pattern| pattern.discards() && pattern.allows(command))
    }
}

impl Policy {
    pub(super) fn judge_command(&self, mode: PermissionMode, facts: &CommandFacts) -> Verdict {
        let script = facts.script;
        let tool = if facts.sandbox.is_some() { BASH } else { OUTSIDE };
        let ask = |reason| Verdict::ask(reason, Rule::exact(tool, &script.source));
        let allowed = self.allowed(tool);
        let is_approved = allowed.patterns.iter().any(|pattern| pattern.is_whole_script(script));

        // A command that cannot be parsed could hide one that a rule restricts.
        if !script.is_parsed && self.restricts_commands() && !is_approved {
            return ask(Reason::MayEvadeRule);
        }
        if mode == PermissionMode::Bypass {
            return Verdict::Allow;
        }
        if facts.sandbox.is_some()
            && let Some(verdict) = self.verdict_on_openings(facts)
        {
            return verdict;
        }
        if is_approved {
            return Verdict::Allow;
        }
        // Where nothing can be changed, nothing can be lost.
        if let Some(sandbox) = facts.sandbox.as_ref().filter(|sandbox| sandbox.is_read_only) {
            return self.judge_confined(mode, facts, sandbox, &allowed);
        }
        if let Some(sandbox) = facts.sandbox.as_ref().filter(|_| !script.only_reads()) {
            let is_lost = |file: &FileFacts| file.is_unsaved && !self.opens(FileUse::Write, &file.path);
            if sandbox.lacks_checkpoint
                || facts.files.iter().any(|(usage, file)| *usage == FileUse::Write && is_lost(file))
            {
                return ask(Reason::CannotBeUndone);
            }
        }
        if script.commands.iter().any(|command| command.discards() && !allowed.covers_loss(command)) {
            return ask(if facts.sandbox.is_some() { Reason::Discards } else { Reason::DiscardsOutside });
        }
        if !script.is_parsed && !allowed.everything {
            return ask(if facts.sandbox.is_some() { Reason::Unparsed } else { Reason::LeavesSandbox });
        }
        match &facts.sandbox {
            Some(sandbox) => self.judge_confined(mode, facts, sandbox, &allowed),
            None => self.judge_unconfined(facts, &allowed),
        }
    }

    /// One question covers the closed files that a command names and all else that it needs.
    fn verdict_on_openings(&self, facts: &CommandFacts) -> Option<Verdict> {
        let for_files = self.question_to_open(Reason::NeedsClosedFile, FileUse::Read, self.closed_files(facts));
        let mut rules = Vec::new();
        for needed in facts.needs {
            let written_as = |effect| {
                let mut entries = self.with_effect(effect).map(|entry| &entry.rule);
                entries.find(|rule| rule.is(&needed.tool) && rule.specifier == needed.specifier)
            };
            if let Some(rule) = written_as(Effect::Deny) {
                return Some(Verdict::Deny(Refusal::Rule(rule.clone())));
            }
            if self.denies_outside_reads && needed.is(READ) {
                return Some(Verdict::Deny(Refusal::OutsideProject));
            }
            if written_as(Effect::Allow).is_none() {
                rules.push(needed.clone());
            }
        }
        if rules.is_empty() {
            return for_files;
        }
        if let Some(Verdict::Ask { rules: further, .. }) = for_files {
            rules.extend(further);
        }
        Some(Verdict::Ask { reason: Reason::NeedsOpening, rules })
    }

    fn judge_unconfined(&self, facts: &CommandFacts, allowed: &Allowed) -> Verdict {
        let script = facts.script;
        let is_harmless = self.harmless(facts);
        let is_fine = |command: &SimpleCommand| allowed.covers(command) || is_harmless(command);
        let is_covered = script.is_plain
            && script.commands.iter().all(is_fine)
            && script.commands.iter().any(|command| allowed.covers(command));
        if allowed.everything || is_covered {
            return Verdict::Allow;
        }
        Verdict::Ask { reason: Reason::LeavesSandbox, rules: suggested_rules(OUTSIDE, script, false, is_fine) }
    }

    fn judge_confined(
        &self,
        mode: PermissionMode,
        facts: &CommandFacts,
        sandbox: &SandboxFacts,
        allowed: &Allowed,
    ) -> Verdict {
        let script = facts.script;
        let ask = |reason| Verdict::ask(reason, Rule::exact(BASH, &script.source));
        let is_harmless = self.harmless(facts);
        if script.is_plain && script.commands.iter().all(&is_harmless) {
            return Verdict::Allow;
        }
        if sandbox.has_exposed_restriction {
            return ask(Reason::ExposesRestriction);
        }
        if let Some(question) =
            self.question_to_open(Reason::ExposesSecret, FileUse::Read, sandbox.exposed_secrets.iter())
        {
            return question;
        }
        let at_risk = sandbox.exposed_unsaved.iter().filter(|_| !script.only_reads() && !sandbox.is_read_only);
        if let Some(question) = self.question_to_open(Reason::ExposesUnsaved, FileUse::Write, at_risk) {
            return question;
        }
        let only_reads = |command: &SimpleCommand| match sandbox.confinement {
            Confinement::None => is_harmless(command),
            _ => command.only_reads(),
        };
        let is_fine = |command: &SimpleCommand| allowed.covers(command) || only_reads(command);
        if allowed.everything || script.is_plain && script.commands.iter().all(is_fine) {
            return Verdict::Allow;
        }
        let is_confined = sandbox.confinement != Confinement::None;
        if is_confined && (mode == PermissionMode::Default || sandbox.is_read_only) {
            return Verdict::Allow;
        }
        let reason = if is_confined { Reason::RunsCommand } else { Reason::NoSandbox };
        Verdict::Ask { reason, rules: suggested_rules(BASH, script, is_confined, is_fine) }
    }

    fn allowed(&self, tool: &str) -> Allowed<'_> {
        let entries = self.with_effect(Effect::Allow).filter(|entry| entry.rule.is(tool));
        Allowed {
            everything: entries.clone().any(|entry| entry.rule.specifier.is_none()),
            patterns: entries.filter_map(|entry| entry.command.as_ref()).collect(),
        }
    }

    fn restricts_commands(&self) -> bool {
        self.entries.iter().any(|entry| entry.effect.restricts() && entry.command.is_some())
    }

    /// The closed files that a command names, as far as the sandbox could show them.
    fn closed_files<'a>(&'a self, facts: &'a CommandFacts) -> impl Iterator<Item = &'a PathBuf> {
        let files = facts.files.iter().map(|(_, file)| file);
        files.filter(|file| file.is_closed && !self.is_beyond_bounds(file)).map(|file| &file.path)
    }

    /// One question for all of these files that no rule has opened.
    fn question_to_open<'a>(
        &self,
        reason: Reason,
        usage: FileUse,
        paths: impl Iterator<Item = &'a PathBuf>,
    ) -> Option<Verdict> {
        let mut paths: Vec<_> = paths.filter(|path| !self.opens(usage, path)).collect();
        paths.sort();
        paths.dedup();
        let tool = if usage == FileUse::Write { EDIT } else { READ };
        let rules: Vec<_> = paths.iter().map(|path| Rule::exact(tool, path.display())).collect();
        (!rules.is_empty()).then_some(Verdict::Ask { reason, rules })
    }

    /// Tells which of a script's commands could be trusted with no sandbox at all, because they show nothing that
    /// `Read` would ask about.
    fn harmless(&self, facts: &CommandFacts) -> impl Fn(&SimpleCommand) -> bool + use<> {
        let are_files_open = facts.files.is_empty()
            || !changes_folder(facts.script)
                && facts.files.iter().all(|(_, file)| self.bounds_question(FileUse::Read, file).is_none());
        move |command| are_files_open && command.shows_only_its_operands()
    }
}

/// The rules that "always" would save: a prefix for each command that needs one, or else the whole script as it is.
fn suggested_rules(
    tool: &str,
    script: &Script,
    is_confined: bool,
    is_fine: impl Fn(&SimpleCommand) -> bool,
) -> Vec<Rule> {
    let exact = || vec![Rule::exact(tool, &script.source)];
    let mut rules = Vec::new();
    for command in script.commands.iter().filter(|command| !is_fine(command)) {
        let Some(prefix) = command.prefix(is_confined) else { return exact() };
        let rule = Rule { tool: tool.into(), specifier: Some(format!("{prefix}:*")), is_literal: false };
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    }
    if script.is_plain && (1..=MOST_SUGGESTED_RULES).contains(&rules.len()) { rules } else { exact() }
}

fn changes_folder(script: &Script) -> bool {
    script.commands.iter().any(|command| command.words.first().is_some_and(|program| program == "cd"))
}
