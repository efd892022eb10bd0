//! The verdict on a shell command that no rule restricts. Each step may rely on those before it.

use std::path::PathBuf;

use crate::call::{CommandFacts, Confinement, FileFacts, FileUse, SandboxFacts};
use crate::command_pattern::CommandPattern;
use crate::mode::PermissionMode;
use crate::policy::Policy;
use crate::rule::{Effect, Rule};
use crate::script::{Script, SimpleCommand};
use crate::tool_names::{BASH, EDIT, OUTSIDE, READ};
use crate::verdict::{Reason, Verdict};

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
            && let Some(question) =
                self.question_to_open(Reason::NeedsClosedFile, FileUse::Read, self.closed_files(facts))
        {
            return question;
        }
        if is_approved {
            return Verdict::Allow;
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
            None if self.may_leave_sandbox(facts, &allowed) => Verdict::Allow,
            None => ask(Reason::LeavesSandbox),
        }
    }

    fn may_leave_sandbox(&self, facts: &CommandFacts, allowed: &Allowed) -> bool {
        let script = facts.script;
        let is_harmless = self.harmless(facts);
        let is_fine = |command: &SimpleCommand| allowed.covers(command) || is_harmless(command);
        allowed.everything
            || script.is_plain
                && script.commands.iter().all(is_fine)
                && script.commands.iter().any(|command| allowed.covers(command))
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
        let at_risk = sandbox.exposed_unsaved.iter().filter(|_| !script.only_reads());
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
        match (mode, sandbox.confinement) {
            (_, Confinement::None) => ask(Reason::NoSandbox),
            (PermissionMode::Default, Confinement::Partial) if sandbox.has_git => {
                Verdict::ask(Reason::ExposesGit, Rule::whole(BASH))
            }
            (PermissionMode::Default, _) => Verdict::Allow,
            _ => ask(Reason::RunsCommand),
        }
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

fn changes_folder(script: &Script) -> bool {
    script.commands.iter().any(|command| command.words.first().is_some_and(|program| program == "cd"))
}
