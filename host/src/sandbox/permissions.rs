//! Decides whether a call runs, needs the user's consent, or is refused.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};

use crate::config::PermissionMode;
use crate::project::walk::Pattern;
use crate::project::{Project, holds_secrets};

/// What a call would do. Paths are resolved.
#[derive(Clone)]
pub enum Access {
    /// Touches only the conversation's own state.
    Internal,
    Read(PathBuf),
    Write(PathBuf),
    Run(String),
}

pub enum Verdict {
    Allow,
    /// `rule` is the narrowest one that would allow the call.
    Ask {
        reason: &'static str,
        rule: String,
    },
    Deny(String),
}

/// `Tool`, `Tool(glob)`, `Bash(exact command)` or `Bash(prefix:*)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    tool: String,
    scope: Option<String>,
    /// A `*` in the scope is only a star, as in a rule made from the command `rm *`.
    literal: bool,
}

pub struct Permissions {
    project: Project,
    mode: PermissionMode,
    allowed: Mutex<Vec<Rule>>,
    denied: Vec<Rule>,
}

impl Rule {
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
            rules.push(Rule::parse(rule.strip_suffix("(*)").unwrap_or(rule))?);
            list = rest;
        }
    }

    pub fn parse(text: &str) -> Result<Rule> {
        let (tool, scope) = match text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((tool, scope)) => (tool, Some(scope.to_owned())),
            None => (text, None),
        };
        let is_name = !tool.is_empty() && tool.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        ensure!(is_name, "'{text}' is not a rule. Write one such as Edit or \"Bash(git log:*)\"");
        Ok(Rule { tool: tool.into(), scope, literal: false })
    }

    /// The command prefix of a `prefix:*` or `prefix *` scope.
    fn prefix(&self) -> Option<&str> {
        let scope = self.scope.as_deref().filter(|_| !self.literal)?;
        scope.strip_suffix(":*").or(scope.strip_suffix(" *"))
    }

    /// A prefix allows only a single command, free of anything that the shell would act on.
    fn allows_command(&self, command: &str) -> bool {
        let is_simple = !command.contains(|c| ";&|<>$`(){}\\\n".contains(c));
        let has_prefix =
            |prefix| command.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
        self.scope.as_deref().is_none_or(|scope| scope == command) || is_simple && self.prefix().is_some_and(has_prefix)
    }

    /// A denial applies wherever its words appear, so that joining commands does not get round it.
    fn denies_command(&self, command: &str) -> bool {
        let words = |text: &str| {
            let words =
                text.split(|c: char| c.is_whitespace() || ";&|()`'\"/".contains(c)).filter(|word| !word.is_empty());
            format!(" {} ", words.collect::<Vec<_>>().join(" "))
        };
        self.prefix().or(self.scope.as_deref()).is_none_or(|scope| words(command).contains(&words(scope)))
    }

    fn covers_path(&self, path: &Path, project: &Project) -> bool {
        self.scope.as_deref().is_none_or(|scope| {
            let named = project.resolve(scope);
            // A bare name matches at any depth, but only within the project.
            let glob = if scope.contains('/') { named.to_string_lossy() } else { scope.into() };
            let in_reach = !self.literal && (scope.contains('/') || path.starts_with(project.root()));
            path.starts_with(&named)
                || in_reach && Pattern::new(&glob).is_ok_and(|glob| glob.matches(path, &[Path::new("")]))
        })
    }
}

impl Permissions {
    pub fn new(project: Project, mode: PermissionMode, allowed: Vec<Rule>, denied: Vec<Rule>) -> Self {
        Permissions { project, mode, allowed: Mutex::new(allowed), denied }
    }

    pub fn mode(&self) -> PermissionMode {
        self.mode
    }

    /// Adopts a question's rule until the program exits.
    pub fn allow(&self, rule: Rule) {
        self.allowed().push(Rule { literal: true, ..rule });
    }

    /// Whether every call to a tool would be refused, so that the model need not hear of it.
    pub fn forbids(&self, tool: &str) -> bool {
        self.denied.iter().any(|rule| rule.tool.eq_ignore_ascii_case(tool) && rule.scope.is_none())
    }

    /// Whether a search must pass over a file that it came across.
    pub fn hides(&self, path: &Path) -> bool {
        let denies = |rule: &Rule| {
            rule.tool.eq_ignore_ascii_case("Read") && rule.scope.is_some() && rule.covers_path(path, &self.project)
        };
        holds_secrets(path) && self.mode != PermissionMode::Bypass || self.denied.iter().any(denies)
    }

    pub fn judge(&self, tool: &str, access: &Access) -> Verdict {
        // A rule about reading or editing certain files holds for every tool that does so.
        let family = match access {
            Access::Read(_) => "Read",
            Access::Write(_) => "Edit",
            Access::Run(_) | Access::Internal => tool,
        };
        let applies = |rule: &&Rule| {
            rule.tool.eq_ignore_ascii_case(tool) || rule.scope.is_some() && rule.tool.eq_ignore_ascii_case(family)
        };
        let is_denied = self.denied.iter().filter(applies).any(|rule| match access {
            Access::Read(path) | Access::Write(path) => rule.covers_path(path, &self.project),
            Access::Run(command) => rule.denies_command(command),
            Access::Internal => true,
        });
        if is_denied {
            return Verdict::Deny("The user's rules forbid this call. Do not look for another way to do it.".into());
        }
        let allowed = self.allowed();
        let mut rules = allowed.iter().filter(applies);
        match (self.mode, access) {
            (PermissionMode::Bypass, _) | (_, Access::Internal) => Verdict::Allow,
            (PermissionMode::Plan, Access::Write(_) | Access::Run(_)) => {
                Verdict::Deny("This is plan mode: only read, and propose what you would do.".into())
            }
            (_, Access::Run(command)) if rules.any(|rule| rule.allows_command(command.trim())) => Verdict::Allow,
            (_, Access::Run(command)) => {
                Verdict::Ask { reason: "runs a command", rule: format!("{tool}({})", command.trim()) }
            }
            (_, Access::Read(path) | Access::Write(path)) => {
                let writes = matches!(access, Access::Write(_));
                // Only a rule that names a sensitive path opens it.
                let sensitive = self.sensitivity(path, writes);
                let opens = |rule: &Rule| {
                    (sensitive.is_none() || rule.scope.is_some()) && rule.covers_path(path, &self.project)
                };
                match sensitive {
                    None if !writes => Verdict::Allow,
                    _ if rules.any(opens) => Verdict::Allow,
                    None => Verdict::Ask { reason: "changes a file", rule: tool.into() },
                    Some(reason) => Verdict::Ask { reason, rule: format!("{family}({})", path.display()) },
                }
            }
        }
    }

    fn sensitivity(&self, path: &Path, writes: bool) -> Option<&'static str> {
        let Ok(inside) = path.strip_prefix(self.project.root()) else {
            return Some(if writes { "writes outside the project" } else { "reads outside the project" });
        };
        let steers_programs = inside
            .iter()
            .any(|part| [".git", ".context", ".claude"].iter().any(|name| part.eq_ignore_ascii_case(name)));
        let is_whole_home = std::env::home_dir().is_some_and(|home| home.starts_with(self.project.root()));
        match () {
            () if holds_secrets(path) && !path.is_dir() => Some("opens a file that may hold secrets"),
            () if writes && steers_programs => Some("changes settings that can run code"),
            () if is_whole_home && inside.iter().any(|part| part.as_encoded_bytes().starts_with(b".")) => {
                Some("opens your personal settings")
            }
            () => None,
        }
    }

    fn allowed(&self) -> MutexGuard<'_, Vec<Rule>> {
        self.allowed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
