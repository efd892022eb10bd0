//! The parts of a settings file that allow or restrict. The file is read leniently, so that one mistake in it cannot
//! switch off the rest, and each mistake is described.

use context_language::{Message, message};
use context_permissions::Rule;
use jsonc_parser::ast;
use serde::Deserialize;
use serde_json::Value;

use super::{HOOK_EVENTS, HookSettings, Settings, json};

/// Claude Code's restrictions that we cannot enforce, as paths into the file.
const UNENFORCED: [&str; 6] = [
    "/sandbox/filesystem/denyRead",
    "/sandbox/filesystem/denyWrite",
    "/allowManagedPermissionRulesOnly",
    "/allowManagedHooksOnly",
    "/allowedMcpServers",
    "/deniedMcpServers",
];
/// The keys of `permissions`. The last two are Claude Code's, and restrict nothing here.
const PERMISSION_KEYS: [&str; 9] = [
    "allow",
    "ask",
    "deny",
    "additionalDirectories",
    "defaultMode",
    "disableBypassPermissionsMode",
    "blockReadsOutsideWorkingDirectories",
    "disableAutoMode",
    "skipDangerousModePermissionPrompt",
];

#[derive(Clone, Default)]
pub struct PolicyFile {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    /// The hosts that Claude Code's sandbox would allow, as our rules.
    pub allowed_hosts: Vec<String>,
    pub additional_directories: Vec<String>,
    pub default_mode: Option<String>,
    pub disables_bypass: bool,
    pub blocks_outside_reads: bool,
    /// The servers of `.mcp.json` that must not start.
    pub disabled_servers: Vec<String>,
    pub hooks: HookSettings,
    pub disables_hooks: bool,
    /// For commands, hooks and MCP servers.
    pub variables: Vec<(String, String)>,
    /// The keys and the hooks that do nothing here.
    pub unsupported: Vec<Message>,
    pub mistakes: Vec<Message>,
}

/// `Default_Mode` is taken for `defaultMode`.
fn is_same_key(written: &str, key: &str) -> bool {
    written.trim().replace(['_', '-'], "").eq_ignore_ascii_case(key)
}

impl PolicyFile {
    /// Fails only if nothing at all can be read from the text.
    pub fn parse(text: &str) -> Result<PolicyFile, Message> {
        let mut file = PolicyFile::default();
        let object = match json::syntax_tree(text).map_err(|error| message!("{error}"))? {
            Some(ast::Value::Object(object)) => object,
            Some(_) => return Err(message!("it is not a JSON object")),
            None => return Ok(file),
        };
        // A key may stand twice after a merge, and then both count.
        for property in &object.properties {
            file.read_key(property.name.as_str(), &property.value);
        }
        let whole = Value::from(ast::Value::Object(object));
        file.read_hosts(&whole["sandbox"]);
        for pointer in UNENFORCED {
            let is_set = |value: &&Value| **value == true || value.as_array().is_some_and(|items| !items.is_empty());
            if whole.pointer(pointer).filter(is_set).is_some() {
                let key = pointer[1..].replace('/', ".");
                file.mistakes.push(message!("{key} is not enforced here. Use deny rules in its place"));
            }
        }
        Ok(file)
    }

    fn read_hosts(&mut self, sandbox: &Value) {
        let rule_for = |host: String| format!("Network({host})");
        let denied = self.texts("deniedDomains", sandbox["network"]["deniedDomains"].clone());
        self.deny.extend(denied.into_iter().map(rule_for));
        let allowed = self.texts("allowedDomains", sandbox["network"]["allowedDomains"].clone());
        self.allowed_hosts.extend(allowed.into_iter().map(rule_for));
        // Claude Code's sandbox also allows the sites that may be fetched.
        if sandbox["enabled"] == true {
            let rules = self.allow.iter().filter_map(|text| Rule::parse(text, false).ok()?.as_network_rule());
            self.allowed_hosts.extend(rules.map(|rule| rule.to_string()));
        }
    }

    fn read_key(&mut self, key: &str, value: &ast::Value) {
        if is_same_key(key, "permissions") || is_same_key(key, "permission") {
            let is_exact = self.check_spelling(key, "permissions");
            match value.as_object() {
                Some(object) => {
                    for property in &object.properties {
                        self.read_permission(property.name.as_str(), property.value.clone().into(), is_exact);
                    }
                }
                None => self.mistakes.push(message!("\"{key}\" is not an object, so it holds no rules")),
            }
        } else if is_same_key(key, "deny") || is_same_key(key, "ask") {
            self.mistakes.push(message!("\"{key}\" belongs inside \"permissions\". Its rules are applied"));
            self.read_permission(&key.to_lowercase(), value.clone().into(), false);
        } else if key == "disabledMcpjsonServers" {
            let names = self.texts(key, value.clone().into());
            self.disabled_servers.extend(names);
        } else if key == "hooks" {
            self.read_hooks(value.clone().into());
        } else if key == "disableAllHooks" {
            self.disables_hooks = value.as_boolean_lit().is_some_and(|flag| flag.value);
        } else if key == "env" {
            self.read_variables(value.clone().into());
        } else if !key.starts_with(['$', '_', '/']) && key != "sandbox" && !Settings::has_key(key) {
            self.unsupported.push(key.to_owned().into());
        }
    }

    /// A key that is misspelt or misplaced still restricts, but it allows nothing.
    fn read_permission(&mut self, written: &str, value: Value, is_well_placed: bool) {
        let Some(key) = PERMISSION_KEYS.into_iter().find(|key| is_same_key(written, key)) else {
            if !written.starts_with(['_', '$', '/']) {
                self.mistakes
                    .push(message!("permissions.{written} is not a setting. Rules go under allow, ask or deny"));
            }
            return;
        };
        let may_allow = self.check_spelling(written, key) && is_well_placed;
        match key {
            "allow" | "additionalDirectories" if !may_allow => {}
            "allow" | "ask" | "deny" | "additionalDirectories" => {
                let texts = self.texts(key, value);
                let list = match key {
                    "allow" => &mut self.allow,
                    "ask" => &mut self.ask,
                    "deny" => &mut self.deny,
                    _ => &mut self.additional_directories,
                };
                list.extend(texts);
            }
            "defaultMode" => self.default_mode = Some(value.as_str().map_or_else(|| value.to_string(), Into::into)),
            "disableBypassPermissionsMode" => self.disables_bypass = value == "disable" || value == true,
            "blockReadsOutsideWorkingDirectories" => self.blocks_outside_reads = value == true,
            _ => {}
        }
    }

    fn check_spelling(&mut self, written: &str, key: &str) -> bool {
        if written != key {
            self.mistakes.push(message!("\"{written}\" should be \"{key}\". Only what it restricts is applied"));
        }
        written == key
    }

    fn texts(&mut self, key: &str, value: Value) -> Vec<String> {
        let items = match value {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            single => vec![single],
        };
        let mut texts = Vec::new();
        for item in items {
            match item {
                Value::String(text) => texts.push(text),
                other => self.mistakes.push(message!("{other} in \"{key}\" is skipped, because it is not text")),
            }
        }
        texts
    }

    fn read_variables(&mut self, value: Value) {
        let Value::Object(variables) = value else {
            return self.mistakes.push(message!("\"env\" is not an object, so it sets nothing"));
        };
        for (name, value) in variables {
            let value = value.as_str().map_or_else(|| value.to_string(), Into::into);
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                self.mistakes.push(message!("the variable {name:?} cannot be set"));
            } else {
                self.variables.push((name, value));
            }
        }
    }

    fn read_hooks(&mut self, value: Value) {
        let Value::Object(events) = value else {
            return self.mistakes.push(message!("\"hooks\" is not an object, so no hook in it runs"));
        };
        for (event, groups) in events {
            if !HOOK_EVENTS.contains(&event.as_str()) {
                self.unsupported.push(message!("{event} hooks"));
                continue;
            }
            let Value::Array(groups) = groups else {
                self.mistakes.push(message!("the {event} hooks do not run, because they are not a list"));
                continue;
            };
            for group in groups {
                match Deserialize::deserialize(group) {
                    Ok(group) => self.hooks.entry(event.clone()).or_default().push(group),
                    Err(error) => self.mistakes.push(message!("a {event} hook does not run: {error}")),
                }
            }
            if self
                .hooks
                .get(&event)
                .into_iter()
                .flatten()
                .flat_map(|group| &group.hooks)
                .any(|hook| hook.command.is_none())
            {
                self.unsupported.push(message!("{event} hooks that are not commands"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_and_costs_no_restriction() {
        for (text, mistakes) in [
            (r#"{"permissions": {"deny": ["Edit"]}}"#, 0),
            ("// ours\n{\"permissions\": {\"deny\": [\"Edit\",],},}", 0),
            (r#"{"permissions": {"deny": ["Edit"], "deny": []}, "permissions": {}}"#, 0),
            (r#"{"permissions": {"deny": "Edit"}}"#, 0),
            (r#"{"permissions": {"Deny": ["Edit"], "Allow": ["Bash"]}}"#, 2),
            (r#"{"Permissions": {"deny": ["Edit"], "allow": ["Bash"]}}"#, 1),
            (r#"{"deny": ["Edit"]}"#, 1),
            (r#"{"permissions": {"deny": [7, "Edit"], "denied": ["Bash"]}}"#, 2),
            (r#"{"permissions": {"deny": ["Edit"]}, "hooks": {"Stop": [{"hooks": 1}], "PreToolUse": {}}}"#, 2),
            (r#"{"permissions": {"deny": ["Edit"]}, "sandbox": {"filesystem": {"denyRead": ["a"]}}}"#, 1),
        ] {
            let file = PolicyFile::parse(text).unwrap();
            assert_eq!(
                (file.deny, file.allow.len(), file.mistakes.len()),
                (vec!["Edit".into()], 0, mistakes),
                "{text}"
            );
        }
        assert!(PolicyFile::parse("{\"permissions\": <<<<<<< HEAD").is_err());
        assert!(PolicyFile::parse(&"[".repeat(100_000)).is_err());
    }
}
