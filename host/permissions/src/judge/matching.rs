//! Whether a rule is about a call.

use serde_json::Value;

use crate::call::{Call, CallOperation, FileFacts, FileUse};
use crate::path_pattern::{Anchors, Resolve};
use crate::policy::{Policy, PolicyEntry, names_skill};
use crate::rule::{Effect, Rule};
use crate::tool_names::{self, AGENT, MCP_PREFIX, OUTSIDE, WEB_FETCH};
use crate::wildcard;

/// The arguments that say which subagent a call starts.
const AGENT_ARGUMENTS: [&str; 3] = ["subagent_type", "agent", "profile"];
/// Claude Code's name for the subagent that a call starts if it names none.
const USUAL_AGENT: &str = "general-purpose";
/// Both names of the argument that takes a command out of the sandbox.
const OUTSIDE_ARGUMENTS: [&str; 2] = ["outside_sandbox", "dangerouslyDisableSandbox"];

impl Policy {
    /// The deny or ask rule that catches a call.
    pub(super) fn restricting_rule(&self, effect: Effect, call: &Call) -> Option<&Rule> {
        self.with_effect(effect).find(|entry| entry.catches(call)).map(|entry| &entry.rule)
    }

    pub(super) fn allows_site(&self, site: &str) -> bool {
        self.with_effect(Effect::Allow).any(|entry| entry.names_site(site))
    }
}

impl Rule {
    /// Whether a hook with this rule as its `if` runs for a call. In doubt it does, as it may be a guard.
    pub fn selects(&self, call: &Call, anchors: &Anchors, resolve: Resolve) -> bool {
        let entry = PolicyEntry::new(Effect::Ask, self.clone(), &Default::default(), anchors, resolve);
        match &call.operation {
            CallOperation::Run(command) if entry.command.is_some() && !command.script.is_parsed => true,
            _ => names_tool(self, call) && entry.catches(call),
        }
    }
}

impl PolicyEntry {
    fn catches(&self, call: &Call) -> bool {
        let rule = &self.rule;
        if rule.specifier.is_none() {
            return names_tool(rule, call);
        }
        if names_tool(rule, call) && has_parameter(rule, call.arguments) {
            return true;
        }
        match &call.operation {
            CallOperation::Read(file) => self.names_file(FileUse::Read, file),
            CallOperation::Write(file, _) => self.names_file(FileUse::Write, file),
            CallOperation::Run(command) => {
                let is_in_scope = !rule.is(OUTSIDE) || command.sandbox.is_none();
                is_in_scope && self.command.as_ref().is_some_and(|pattern| pattern.catches(command.script))
                    || command.files.iter().any(|(usage, file)| self.names_file(*usage, file))
            }
            CallOperation::Fetch(site) => self.names_site(site),
            CallOperation::Skill(name) => names_skill(rule, name),
            CallOperation::Delegate => names_agent(rule, call.arguments),
            _ => false,
        }
    }

    fn names_file(&self, usage: FileUse, file: &FileFacts) -> bool {
        self.concerns(usage) && (self.covers(&file.path) || self.covers(&file.spelled))
    }

    /// A rule without a port is about the host on any port.
    fn names_site(&self, site: &str) -> bool {
        let Some(specifier) = self.rule.specifier.as_deref().filter(|_| self.rule.is_in_family(WEB_FETCH)) else {
            return false;
        };
        let pattern = specifier.trim_start_matches("domain:").trim();
        if self.rule.is_literal {
            return pattern == site;
        }
        let (pattern, wanted_port) = split_port(pattern);
        let (host, port) = split_port(site);
        wildcard::matches_host(pattern, host) && (wanted_port.is_none() || wanted_port == port)
    }
}

fn split_port(site: &str) -> (&str, Option<u16>) {
    match site.rsplit_once(':') {
        Some((host, port)) if port == "*" || port.parse::<u16>().is_ok() => (host, port.parse().ok()),
        _ => (site, None),
    }
}

/// Whether the rule's name stands for the call's tool, for its family, or for the server whose resource it reads.
fn names_tool(rule: &Rule, call: &Call) -> bool {
    let stands_for = |tool: &str| tool_names::stands_for(&rule.tool, tool);
    let leaves_sandbox = matches!(&call.operation, CallOperation::Run(command) if command.sandbox.is_none());
    let server = call.arguments["server"].as_str().filter(|_| call.tool.contains("McpResource"));
    stands_for(call.tool)
        || tool_names::families_of(call.tool).any(stands_for)
        || leaves_sandbox && rule.is(OUTSIDE)
        || server.is_some_and(|server| stands_for(&format!("{MCP_PREFIX}{server}__")))
}

fn has_parameter(rule: &Rule, arguments: &Value) -> bool {
    let Some((name, pattern)) = rule.parameter() else { return false };
    let names: &[&str] = if OUTSIDE_ARGUMENTS.contains(&name) { &OUTSIDE_ARGUMENTS } else { &[name] };
    // `Bash(command:*)` and `Bash(timeout:*)` are about the programs of those names.
    let is_program = rule.is(tool_names::BASH) && pattern == "*" && ["command", "timeout"].contains(&name);
    !is_program
        && names.iter().any(|name| match &arguments[name] {
            Value::Null => false,
            Value::String(text) => wildcard::matches(pattern, text),
            other => wildcard::matches(pattern, &other.to_string()),
        })
}

fn names_agent(rule: &Rule, arguments: &Value) -> bool {
    let Some(pattern) = rule.specifier.as_deref().filter(|_| rule.is_in_family(AGENT)) else { return false };
    let mut names: Vec<_> = AGENT_ARGUMENTS.iter().filter_map(|key| arguments[key].as_str()).collect();
    if names.is_empty() {
        names.push(USUAL_AGENT);
    }
    names.iter().any(|name| wildcard::matches(&pattern.to_lowercase(), &name.to_lowercase()))
}
