//! The flags that set what a run may do.

use anyhow::Result;
use context_language::tr;
use context_permissions::{PermissionMode, Rule};

use crate::access::Flags;

#[derive(clap::Args, Clone, Default)]
pub struct PermissionFlags {
    /// What may run without asking
    #[arg(long, value_enum, value_name = "MODE")]
    permission_mode: Option<PermissionMode>,

    /// A further folder to treat as part of the project
    #[arg(long = "add-dir", value_name = "FOLDER")]
    directories: Vec<String>,

    /// Calls that need no approval, such as "Edit,Write,Bash(git log:*)"
    #[arg(long = "allowedTools", alias = "allowed-tools", value_name = "RULES", value_parser = rules)]
    allowed: Vec<Rules>,

    /// Calls that are always refused
    #[arg(long = "disallowedTools", alias = "disallowed-tools", value_name = "RULES", value_parser = rules)]
    denied: Vec<Rules>,
}

#[derive(Clone)]
struct Rules(Vec<Rule>);

fn rules(list: &str) -> Result<Rules> {
    Ok(Rules(Rule::parse_list(list)?))
}

impl PermissionFlags {
    pub fn are_given(&self) -> bool {
        self.permission_mode.is_some()
            || !(self.directories.is_empty() && self.allowed.is_empty() && self.denied.is_empty())
    }
}

impl From<PermissionFlags> for Flags {
    fn from(PermissionFlags { permission_mode: mode, directories, allowed, denied }: PermissionFlags) -> Flags {
        let [allowed, denied] = [allowed, denied].map(|lists| lists.into_iter().flat_map(|list| list.0).collect());
        Flags { mode, allowed, denied, directories }
    }
}

/// Reads an amount of money, with or without its sign.
pub fn dollars(typed: &str) -> Result<f64, String> {
    let amount = typed.trim_start_matches('$').parse().ok().filter(|amount: &f64| amount.is_finite() && *amount > 0.0);
    amount.ok_or_else(|| tr!("give an amount in US dollars, such as 2.50"))
}
