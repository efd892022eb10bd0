//! One permission rule, as it is written.

use std::fmt;

use context_language::message;

use crate::call::FileUse;
use crate::network::HostPattern;
use crate::tool_names::{self, AGENT, BASH, EDIT, ENV, MCP_PREFIX, NETWORK, OUTSIDE, PORT, READ, SKILL, WEB_FETCH};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Effect {
    /// Run without a question
    Allow,
    /// Always ask
    Ask,
    /// Always refuse
    Deny,
}

impl Effect {
    pub const ALL: [Effect; 3] = [Effect::Allow, Effect::Ask, Effect::Deny];

    pub fn name(self) -> &'static str {
        match self {
            Effect::Allow => "allow",
            Effect::Ask => "ask",
            Effect::Deny => "deny",
        }
    }

    pub fn from_name(name: &str) -> Option<Effect> {
        Effect::ALL.into_iter().find(|effect| effect.name().eq_ignore_ascii_case(name))
    }

    pub fn restricts(self) -> bool {
        self != Effect::Allow
    }
}

/// `Tool` or `Tool(specifier)`. The specifier is a command, a path, a domain or a name, as the tool requires.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub tool: String,
    pub specifier: Option<String>,
    /// A `*` in the specifier is only a star, as in a rule that was made from the command `rm *`.
    pub is_literal: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RuleError {
    #[error("{}", message!("'{}' is not a rule. Write one such as Edit or \"Bash(git log:*)\"", .0))]
    Malformed(String),
    #[error("{}", message!("'{}' needs a port number, as in Port(5432)", .0))]
    NoPort(String),
    #[error("{}", message!("'{}' needs a host, as in WebFetch(domain:example.com)", .0))]
    NoHost(String),
    #[error("{}", message!("'{}' needs a host, as in Network(pypi.org), Network(*.example.com) or Network(10.0.0.5:8080)", .0))]
    NoNetworkHost(String),
    #[error("{}", message!("'{}' names nothing that can be opened. Write Network(HOST), Port(NUMBER) or Env(NAME)", .0))]
    NoOpening(String),
    #[error("{}", message!("'{}' cannot match, because that tool's rules take nothing in brackets but PARAMETER:VALUE", .0))]
    NeedlessSpecifier(String),
    #[error("{}", message!("'{}' cannot match. Write the command or the path alone, without the parameter's name", .0))]
    MainParameter(String),
    #[error("{}", message!("'{}' allows nothing. In an allow rule, * can stand only for tools of one server, as in mcp__db__*", .0))]
    BroadAllow(String),
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.specifier {
            Some(specifier) => write!(formatter, "{}({specifier})", self.tool),
            None => formatter.write_str(&self.tool),
        }
    }
}

impl Rule {
    pub fn exact(tool: &str, specifier: impl ToString) -> Rule {
        Rule { tool: tool.into(), specifier: Some(specifier.to_string()), is_literal: true }
    }

    pub fn whole(tool: &str) -> Rule {
        Rule { tool: tool.into(), specifier: None, is_literal: false }
    }

    /// Reads rules that are separated by commas or spaces.
    pub fn parse_list(mut list: &str) -> Result<Vec<Rule>, RuleError> {
        let mut rules = Vec::new();
        loop {
            list = list.trim_start_matches([',', ' ']);
            if list.is_empty() {
                return Ok(rules);
            }
            let mut depth = 0;
            let end = list.find(|c| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                depth == 0 && (c == ',' || c == ' ')
            });
            let (rule, rest) = list.split_at(end.unwrap_or(list.len()));
            rules.push(Rule::parse(rule, false)?);
            list = rest;
        }
    }

    /// Reads one rule, or several where one was expected. Taken as one, `Read(a) Read(b)` would restrict neither file.
    pub fn parse_one_or_more(text: &str) -> Result<Vec<Rule>, RuleError> {
        match Rule::parse_list(text) {
            Ok(rules) if rules.len() > 1 => Ok(rules),
            _ => Ok(vec![Rule::parse(text, false)?]),
        }
    }

    pub fn parse(text: &str, is_literal: bool) -> Result<Rule, RuleError> {
        let text = text.trim();
        let (tool, specifier) = match text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((tool, "*")) if !is_literal => (tool, None),
            Some((tool, specifier)) => (tool, Some(specifier)),
            None => (text, None),
        };
        let is_name = !tool.is_empty() && tool.chars().all(|c| c.is_alphanumeric() || "_-*.:".contains(c));
        if !is_name || specifier.is_some_and(|specifier| specifier.trim().is_empty()) {
            return Err(RuleError::Malformed(text.into()));
        }
        let rule = Rule { tool: tool.into(), specifier: specifier.map(Into::into), is_literal };
        if rule.is(PORT) && rule.port().is_none() {
            return Err(RuleError::NoPort(text.into()));
        }
        if rule.is(NETWORK) && rule.specifier.is_some() && rule.host_pattern().is_none() {
            return Err(RuleError::NoNetworkHost(text.into()));
        }
        Ok(rule)
    }

    /// Reads a rule that the model asks for. It must open one host, one port or one variable to commands.
    pub fn parse_opening(text: &str) -> Result<Rule, RuleError> {
        let rule = Rule::parse(text, true)?;
        let is_opening = [NETWORK, PORT, ENV].iter().any(|name| rule.is(name));
        if !is_opening || rule.specifier.as_ref().is_none_or(|specifier| specifier.contains('*')) {
            return Err(RuleError::NoOpening(text.into()));
        }
        Ok(rule)
    }

    /// The rule that opens to commands the hosts which Claude Code's sandbox would, given this `WebFetch` rule.
    pub fn as_network_rule(&self) -> Option<Rule> {
        let host = self.specifier.as_deref().filter(|_| self.is(WEB_FETCH))?.strip_prefix("domain:")?;
        Rule::parse(&format!("{NETWORK}({host})"), false).ok()
    }

    /// Fails if the rule is well formed but could never have this effect.
    pub fn check(&self, effect: Effect) -> Result<(), RuleError> {
        let text = self.to_string();
        if effect == Effect::Allow {
            return if self.is_too_broad_to_allow() { Err(RuleError::BroadAllow(text)) } else { Ok(()) };
        }
        let Some(specifier) = self.specifier.as_deref().filter(|_| !self.is_literal) else { return Ok(()) };
        let parameter = self.parameter();
        let is_main = |name| ["command", "file_path", "path", "notebook_path", "url"].contains(&name);
        if self.takes_specifier() && parameter.is_some_and(|(name, value)| is_main(name) && value != "*") {
            return Err(RuleError::MainParameter(text));
        }
        if self.is_in_family(WEB_FETCH) && specifier.contains('/') {
            return Err(RuleError::NoHost(text));
        }
        if !self.takes_specifier() && parameter.is_none() && !tool_names::is_absent(&self.tool) {
            return Err(RuleError::NeedlessSpecifier(text));
        }
        Ok(())
    }

    /// Whether the rule names a tool that is neither a standard one nor among `installed`. A misspelt rule would
    /// protect nothing.
    pub fn has_unknown_tool(&self, installed: &[&str]) -> bool {
        // A server's tools are not known until it has connected.
        !self.tool.starts_with(MCP_PREFIX)
            && !tool_names::is_standard(&self.tool)
            && !installed.iter().any(|tool| tool_names::stands_for(&self.tool, tool))
    }

    pub(crate) fn is_too_broad_to_allow(&self) -> bool {
        let Some((before_star, _)) = self.tool.split_once('*') else { return false };
        !before_star.strip_prefix(MCP_PREFIX).is_some_and(|rest| rest.contains("__"))
    }

    fn takes_specifier(&self) -> bool {
        tool_names::families_of(&self.tool).next().is_some()
            || [AGENT, SKILL, OUTSIDE, ENV, PORT, NETWORK].iter().any(|name| self.is(name))
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        self.tool.eq_ignore_ascii_case(name)
    }

    pub(crate) fn is_in_family(&self, family: &str) -> bool {
        tool_names::families_of(&self.tool).any(|own| own == family)
    }

    /// Which use of files the rule is about, if its specifier is a path.
    pub(crate) fn file_usage(&self) -> Option<FileUse> {
        if self.specifier.is_none() || self.is_in_family(BASH) {
            return None;
        }
        if self.is_in_family(EDIT) {
            return Some(FileUse::Write);
        }
        self.is_in_family(READ).then_some(FileUse::Read)
    }

    /// The specifier read as `NAME:VALUE`, as in `Agent(model:opus)`.
    pub(crate) fn parameter(&self) -> Option<(&str, &str)> {
        let (name, value) = self.specifier.as_deref()?.split_once(':')?;
        let name = name.trim();
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        is_name.then_some((name, value.trim()))
    }

    pub(crate) fn host_pattern(&self) -> Option<HostPattern> {
        HostPattern::parse(self.specifier.as_deref().filter(|_| self.is(NETWORK))?)
    }

    pub(crate) fn port(&self) -> Option<u16> {
        self.specifier.as_ref().filter(|_| self.is(PORT))?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_that_cannot_have_its_effect_is_named() {
        let flaw = |effect, text| Rule::parse(text, false).and_then(|rule| rule.check(effect)).is_err();
        for text in ["Bash()", "Bash(ls", "Stop Task", "", "Port(db)", "Bash(command:rm *)", "Read(file_path:.env)"] {
            assert!(flaw(Effect::Deny, text), "{text}");
        }
        for text in ["WebFetch(https://a.example/b)", "TodoWrite(all)", "mcp__db__query(drop)"] {
            assert!(flaw(Effect::Ask, text), "{text}");
        }
        for text in ["*", "B*", "mcp__*", "mcp__d*__query"] {
            assert!(flaw(Effect::Allow, text) && !flaw(Effect::Deny, text), "{text}");
        }
        for text in ["mcp__my.server__x", "Bash(command:*)", "Agent(model:opus)", "PowerShell(rm *)", "Edit(a (1)/**)"]
        {
            assert!(!flaw(Effect::Deny, text) && !flaw(Effect::Allow, text), "{text}");
        }
    }

    #[test]
    fn only_a_name_that_no_agent_has_is_unknown() {
        let is_unknown = |name| Rule::whole(name).has_unknown_tool(&["jq", "TodoWrite"]);
        assert_eq!(["Bsah", "Reed*", "mem_safe"].map(is_unknown), [true; 3]);
        assert_eq!(["bash", "Task", "Monitor", "jq", "Todo*", "*", "mcp__db"].map(is_unknown), [false; 7]);
    }

    #[test]
    fn fuzzed_rules_are_refused_or_read_back_the_same() {
        let samples = ["Bash(git log:*), Read(./.env) mcp__db__query,Port(5432)", "Outside(npm i \"a (b)\")"];
        crate::mutation::check_spoiled(&samples, 3000, |text| {
            for rule in Rule::parse_list(&text).unwrap_or_default() {
                assert_eq!(Rule::parse(&rule.to_string(), false), Ok(rule), "{text:?}");
            }
        });
    }
}
