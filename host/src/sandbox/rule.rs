//! One permission rule, in Claude Code's syntax.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::script::{Command, from_git_subcommand};
use crate::project::Project;
use crate::project::walk::Pattern;

/// `Tool`, `Tool(path or glob)`, `Bash(exact command)` or `Bash(prefix:*)`. `Outside(command)`,
/// `Env(NAME)` and `Port(number)` open the sandbox.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub tool: String,
    pub scope: Option<String>,
    /// A `*` in the scope is only a star, as in a rule made from the command `rm *`.
    pub literal: bool,
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.tool)?;
        self.scope.iter().try_for_each(|scope| write!(formatter, "({scope})"))
    }
}

impl Rule {
    pub fn exact(tool: &str, scope: impl ToString) -> Rule {
        Rule { tool: tool.into(), scope: Some(scope.to_string()), literal: true }
    }

    pub fn whole(tool: &str) -> Rule {
        Rule { tool: tool.into(), scope: None, literal: false }
    }

    /// Reads rules separated by commas or spaces.
    pub fn parse_list(mut list: &str) -> Result<Vec<Rule>> {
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

    pub fn parse(text: &str, literal: bool) -> Result<Rule> {
        let text = text.trim();
        let (tool, scope) = match text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((tool, scope)) => (tool, Some(scope.to_owned()).filter(|scope| literal || scope != "*")),
            None => (text, None),
        };
        let is_name = !tool.is_empty() && tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-*".contains(c));
        ensure!(
            is_name && scope.as_deref() != Some(""),
            "'{text}' is not a rule. Write one such as Edit or \"Bash(git log:*)\""
        );
        let rule = Rule { tool: tool.into(), scope, literal };
        ensure!(!rule.is("Port") || rule.port().is_some(), "'{text}' needs a port number, as in Port(5432)");
        Ok(rule)
    }

    /// `mcp__db` and `mcp__db__*` stand for all of that server's tools.
    pub fn is(&self, tool: &str) -> bool {
        let covers = || match self.tool.strip_suffix('*') {
            Some(start) => tool.starts_with(start),
            None => {
                tool.strip_prefix(&self.tool).is_some_and(|rest| rest.starts_with("__"))
                    && !self.tool[5..].contains("__")
            }
        };
        self.tool.eq_ignore_ascii_case(tool) || self.tool.starts_with("mcp__") && covers()
    }

    pub fn port(&self) -> Option<u16> {
        self.scope.as_ref().filter(|_| self.is("Port"))?.parse().ok()
    }

    pub fn names_exactly(&self, source: &str) -> bool {
        self.scope.as_deref() == Some(source.trim())
    }

    /// The scope as a command, and whether further arguments may follow it.
    pub(super) fn command(&self) -> Option<(Command, bool)> {
        let scope = self.scope.as_deref()?;
        let prefix = [":*", " *", "*"].iter().find_map(|star| scope.strip_suffix(star)).filter(|_| !self.literal);
        Some((Command { words: shlex::split(prefix.unwrap_or(scope))?, is_literal: true }, prefix.is_some()))
    }

    pub(super) fn allows(&self, command: &Command) -> bool {
        match self.command() {
            Some((own, true)) => command.words.starts_with(&own.words),
            Some((own, false)) => command.words == own.words && command.is_literal,
            None => self.scope.is_none(),
        }
    }

    /// A rule that restricts also holds behind a wrapper, a program's folder or git's own options.
    pub(super) fn catches(&self, command: &Command) -> bool {
        let Some((own, is_prefix)) = self.command() else { return self.scope.is_none() };
        let Some((own_program, own_arguments)) = own.readings().next() else { return true };
        let fits = |arguments: &[String]| {
            if is_prefix { arguments.starts_with(own_arguments) } else { arguments == own_arguments }
        };
        command.readings().any(|(program, arguments)| {
            program == own_program && (fits(arguments) || program == "git" && fits(from_git_subcommand(arguments)))
        })
    }
}

/// The files that a rule's scope names.
pub struct Files {
    /// The path itself, or a folder and all it holds.
    pub base: Option<PathBuf>,
    glob: Option<Pattern>,
    /// A glob with no slash matches at any depth, but only within the project.
    within: PathBuf,
}

impl Files {
    pub fn of(scope: &str, literal: bool, project: &Project) -> Files {
        let stem = if literal { scope } else { scope.trim_end_matches("/**") };
        let is_glob = !literal && stem.contains(['*', '?', '[', '{']);
        let base = (!is_glob).then(|| project.resolve(stem));
        let (glob, within) = match ["/", "~/", "../"].iter().any(|start| scope.starts_with(start)) {
            true => (project.resolve(scope).to_string_lossy().into_owned(), PathBuf::new()),
            false => (scope.into(), project.root().into()),
        };
        Files { base, glob: Pattern::new(&glob).ok().filter(|_| !literal), within }
    }

    pub fn cover(&self, path: &Path) -> bool {
        self.base.as_ref().is_some_and(|base| path.starts_with(base))
            || path.starts_with(&self.within)
                && self.glob.as_ref().is_some_and(|glob| glob.matches(path, &[&self.within]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_rules_are_refused_or_read_back_the_same() {
        for text in crate::mutation::spoiled(
            &["Bash(git log:*), Read(./.env) mcp__db__query,Port(5432)", "Outside(npm i \"a (b)\")"],
            3000,
        ) {
            for rule in Rule::parse_list(&text).unwrap_or_default() {
                rule.command().iter().for_each(|(command, _)| _ = (rule.allows(command), rule.catches(command)));
                assert_eq!(Rule::parse(&rule.to_string(), false).ok(), Some(rule), "{text:?}");
            }
        }
    }
}
