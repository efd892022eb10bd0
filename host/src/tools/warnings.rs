//! What is wrong with the user's rules. That is found out here, as a rule may name a tool that does not exist.

use context_language::Message;

use super::Services;
use crate::access::Permissions;

/// Names each restriction that cannot be understood or enforced.
pub fn rule_warnings(permissions: &Permissions, services: &Services) -> Vec<Message> {
    let loaded = permissions.loaded();
    let tools = if loaded.policy.entries.is_empty() { Vec::new() } else { super::all(services) };
    let names: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
    loaded.warnings(permissions.mode(), &names)
}

/// The same and a word on any files that await trust, as far as the user has not heard them yet.
pub fn new_warnings(permissions: &Permissions, services: &Services) -> Vec<String> {
    let warnings = rule_warnings(permissions, services).into_iter().chain(permissions.loaded().distrust());
    warnings.filter(|warning| permissions.is_news(warning.english())).map(|warning| warning.shown()).collect()
}
