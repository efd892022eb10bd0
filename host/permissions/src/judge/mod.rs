//! The verdict on a call. The order is the specification: deny rules come first, then plan mode, then ask rules, and
//! only then anything that could allow it.

mod commands;
mod files;
mod matching;

use crate::call::{Call, CallOperation, FileUse, Place};
use crate::mode::PermissionMode;
use crate::policy::Policy;
use crate::rule::{Effect, Rule};
use crate::tool_names::WEB_FETCH;
use crate::verdict::{Reason, Refusal, Verdict};

impl Policy {
    pub fn judge(&self, mode: PermissionMode, call: &Call) -> Verdict {
        if let Some(rule) = self.restricting_rule(Effect::Deny, call) {
            return Verdict::Deny(Refusal::Rule(rule.clone()));
        }
        if self.denies_outside_reads
            && matches!(&call.operation, CallOperation::Read(file) if self.is_beyond_bounds(file))
        {
            return Verdict::Deny(Refusal::OutsideProject);
        }
        if mode == PermissionMode::Plan && goes_beyond_planning(&call.operation) {
            return Verdict::Deny(Refusal::PlanMode);
        }
        if self.restricting_rule(Effect::Ask, call).is_some() {
            return Verdict::always_ask(Reason::AskRule);
        }
        if let CallOperation::Run(command) = &call.operation {
            return self.judge_command(mode, command);
        }
        if mode == PermissionMode::Bypass {
            return Verdict::Allow;
        }
        let is_allowed = self.whole_tool_rule(Effect::Allow, call.tool).is_some();
        match &call.operation {
            CallOperation::Read(file) => self.bounds_question(FileUse::Read, file).unwrap_or(Verdict::Allow),
            CallOperation::Write(file, confinement) => self.judge_write(mode, call.tool, file, *confinement),
            CallOperation::Fetch(site) if !is_allowed && !self.allows_site(site) => {
                Verdict::ask(Reason::NewSite, Rule::exact(WEB_FETCH, format!("domain:{site}")))
            }
            CallOperation::Remote { .. } if !is_allowed => Verdict::ask(Reason::CallsServer, Rule::whole(call.tool)),
            CallOperation::Purge if !is_allowed => Verdict::ask(Reason::DeletesOutput, Rule::whole(call.tool)),
            _ => Verdict::Allow,
        }
    }
}

fn goes_beyond_planning(operation: &CallOperation) -> bool {
    match operation {
        CallOperation::Remember | CallOperation::Purge => true,
        CallOperation::Write(file, _) => file.place != Place::Scratch,
        CallOperation::Remote { only_reads } => !only_reads,
        CallOperation::Run(command) => match &command.sandbox {
            Some(sandbox) => !sandbox.is_read_only && !command.script.only_reads(),
            None => true,
        },
        _ => false,
    }
}
