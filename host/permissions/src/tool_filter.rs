//! Which tools a subagent has. It only takes tools away, so rules still decide each call.

use crate::tool_names::{BASH, families_of, stands_for};

/// Tools that come with another.
const COMPANIONS: [(&str, &str); 4] =
    [("apply_patch", "Edit"), ("apply_patch", "Write"), ("BashOutput", BASH), ("KillShell", BASH)];

/// The default has every tool.
#[derive(Clone, Default)]
pub struct ToolFilter {
    /// If this is empty, all are allowed.
    allowed: Vec<String>,
    denied: Vec<String>,
}

impl ToolFilter {
    /// An entry may be written as a rule, and then it stands for its whole tool.
    pub fn new(allowed: &[String], denied: &[String]) -> ToolFilter {
        let names = |entries: &[String]| {
            let names = entries.iter().flat_map(|entry| entry.split('(').next().unwrap_or(entry).split_whitespace());
            names.map(Into::into).collect()
        };
        ToolFilter { allowed: names(allowed), denied: names(denied) }
    }

    pub fn has(&self, tool: &str) -> bool {
        let companions = || COMPANIONS.iter().filter(|(own, _)| *own == tool).map(|(_, other)| *other);
        let is_among = |names: &[String], tool: &str| names.iter().any(|name| stands_for(name, tool));
        let is_allowed =
            self.allowed.is_empty() || companions().chain([tool]).any(|name| is_among(&self.allowed, name));
        // What runs commands under another name is denied with Bash.
        let guises = families_of(tool).filter(|family| *family == BASH);
        is_allowed
            && !guises
                .map(|name| name as &str)
                .chain(companions())
                .chain([tool])
                .any(|name| is_among(&self.denied, name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_is_there_if_it_is_allowed_and_not_denied() {
        let cases = [
            ("", "", "Write", true),
            ("Read Grep", "", "Grep", true),
            ("Read", "", "ctx_execute", false),
            ("Bash(git log:*)", "", "KillShell", true),
            ("MultiEdit", "", "Edit", true),
            ("mcp__db", "", "mcp__db__query", true),
            ("Write", "", "apply_patch", true),
            ("", "Write", "apply_patch", false),
            ("", "Bash(git push *)", "ctx_execute", false),
            ("Read", "Read", "Read", false),
        ];
        for (allowed, denied, tool, expected) in cases {
            assert_eq!(
                ToolFilter::new(&[allowed.into()], &[denied.into()]).has(tool),
                expected,
                "{allowed} {denied} {tool}"
            );
        }
    }
}
