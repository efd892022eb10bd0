//! Codex's servers, rules and hooks.

use std::collections::BTreeMap;

use anyhow::Result;
use context_language::{Context, message};
use context_permissions::Effect;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::{Finder, items_of};
use crate::config::{codex_home, json};
use crate::mcp::config::{Definition, OAuthClient};
use crate::project::trust::files_under;

const SOURCE: &str = "Codex";
/// Alternatives multiply, and a rule with more forms than this is not worth reading as a list.
const MOST_FORMS: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    mcp_servers: BTreeMap<String, Value>,
    hooks: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Server {
    http_headers: IndexMap<String, String>,
    env_http_headers: IndexMap<String, String>,
    bearer_token_env_var: Option<String>,
    enabled: Option<bool>,
    scopes: Vec<String>,
    disabled_tools: Vec<String>,
    #[serde(flatten)]
    shared: Definition,
}

impl From<Server> for Definition {
    fn from(server: Server) -> Definition {
        let mut definition = Definition { disabled: server.enabled == Some(false), ..server.shared };
        definition.headers.extend(server.http_headers);
        definition
            .headers
            .extend(server.env_http_headers.into_iter().map(|(header, name)| (header, format!("${{{name}}}"))));
        definition
            .headers
            .extend(server.bearer_token_env_var.map(|name| ("Authorization".into(), format!("Bearer ${{{name}}}"))));
        if !server.scopes.is_empty() {
            definition.oauth.get_or_insert_with(OAuthClient::default).scopes = Some(server.scopes.join(" "));
        }
        // A server inherits the environment here, and has longer to start and to answer.
        definition.others.retain(|key, _| key != "env_vars" && !key.contains("timeout"));
        definition
    }
}

impl Finder<'_> {
    pub(super) fn codex(&mut self) {
        let config: Config = self.read(&codex_home().join("config.toml"), |text| Ok(toml::from_str(text)?));
        let mut rules = Vec::new();
        for (name, table) in config.mcp_servers {
            let server = Server::deserialize(table);
            let tools = server.iter().flat_map(|server| &server.disabled_tools);
            rules.extend(tools.map(|tool| (Effect::Deny, format!("mcp__{name}__{tool}"))));
            self.add_server(SOURCE, &name, server.map(Into::into).map_err(Into::into));
        }
        for path in files_under(&codex_home().join("rules"))
            .iter()
            .filter(|path| path.extension().is_some_and(|ending| ending == "rules"))
        {
            let text = self.read(path, |text| Ok(text.to_owned()));
            for rule in prefix_rules(&text) {
                rules.extend(
                    rule.map_err(|error| self.skip(message!("A rule in {}", path.display()), error))
                        .unwrap_or_default(),
                );
            }
        }
        for effect in Effect::ALL {
            self.add_rules(
                SOURCE,
                effect,
                rules.iter().filter(|(own, _)| *own == effect).map(|(_, rule)| rule.clone()).collect(),
            );
        }
        let hooks: Value = self.read_json(&codex_home().join("hooks.json"));
        self.add_hooks(SOURCE, &hooks["hooks"]);
        self.add_hooks(SOURCE, &config.hooks);
    }
}

/// The file is a program. Its calls are read with Python's grammar, which Starlark shares, and it is never run.
fn prefix_rules(text: &str) -> Vec<Result<Vec<(Effect, String)>>> {
    let Some(tree) = crate::project::syntax::parse("rules.py".as_ref(), text) else { return Vec::new() };
    let source = |node: tree_sitter::Node| &text[node.byte_range()];
    let mut rules = Vec::new();
    for statement in tree.root_node().named_children(&mut tree.walk()).filter(|node| !node.is_extra()) {
        let call = statement.named_child(0).filter(|_| statement.kind() == "expression_statement").unwrap_or(statement);
        let is_rule = call.child_by_field_name("function").is_some_and(|name| source(name) == "prefix_rule");
        let arguments = call.child_by_field_name("arguments").filter(|_| is_rule);
        let argument = |name: &str| {
            let mut cursor = arguments?.walk();
            let mut all = arguments?.named_children(&mut cursor);
            let found =
                all.find(|argument| argument.child_by_field_name("name").is_some_and(|own| source(own) == name))?;
            Some(json::lenient(source(found.child_by_field_name("value")?)))
        };
        let read = || {
            let effect = match argument("decision").unwrap_or("allow".into()).as_str()? {
                "allow" => Effect::Allow,
                "prompt" => Effect::Ask,
                "forbidden" => Effect::Deny,
                _ => return None,
            };
            Some(forms_of(&argument("pattern")?)?.into_iter().map(|form| (effect, format!("Bash({form}:*)"))).collect())
        };
        rules.push(
            read().with_context(|| message!("line {} is not a plain prefix_rule", statement.start_position().row + 1)),
        );
    }
    rules
}

/// A word of a pattern may be a list of alternatives. A star in one is only a star to Codex, so it cannot be ours.
fn forms_of(pattern: &Value) -> Option<Vec<String>> {
    let mut forms = vec![Vec::new()];
    for word in pattern.as_array().filter(|words| !words.is_empty())? {
        let alternatives = if word.is_array() { items_of(word) } else { std::slice::from_ref(word) };
        let alternatives = alternatives
            .iter()
            .map(|word| word.as_str().filter(|word| !word.contains('*')))
            .collect::<Option<Vec<_>>>()?;
        if forms.len() * alternatives.len() > MOST_FORMS {
            return None;
        }
        forms = forms
            .iter()
            .flat_map(|start| alternatives.iter().map(move |word| [&start[..], &[*word]].concat()))
            .collect();
    }
    forms.into_iter().map(|words| shlex::try_join(words).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_prefix_rules_are_read() {
        let cases = [
            (r#"prefix_rule(pattern=["cargo", "test"])"#, Some("allow Bash(cargo test:*)")),
            (
                "# why\nprefix_rule(\n  pattern = ['git', ['push', 'pull'],],\n  decision = 'prompt',\n)",
                Some("ask Bash(git push:*), ask Bash(git pull:*)"),
            ),
            (
                r#"prefix_rule(justification="pattern=['ls']", pattern=["rm"], decision="forbidden")"#,
                Some("deny Bash(rm:*)"),
            ),
            (r#"prefix_rule(pattern=["rm", "*"])"#, None),
            (r#"prefix_rule(pattern=["rm"], decision=CHOICE)"#, None),
            (r#"prefix_rule(pattern=[])"#, None),
            ("for name in NAMES:\n    prefix_rule(pattern=[name])", None),
        ];
        for (text, expected) in cases {
            let [rule] = &prefix_rules(text)[..] else { panic!("{text}") };
            let in_words = |rules: &Vec<(Effect, String)>| {
                rules.iter().map(|(effect, rule)| format!("{} {rule}", effect.name())).collect::<Vec<_>>().join(", ")
            };
            assert_eq!(rule.as_ref().ok().map(in_words).as_deref(), expected, "{text}");
        }
    }
}
