//! Claude Code's servers, allow rules, hooks and plugins.

use std::collections::BTreeMap;
use std::path::PathBuf;

use context_permissions::Effect;
use serde::Deserialize;
use serde_json::Value;

use super::{Finder, items_of};
use crate::config::expand_home;

pub(super) const SOURCE: &str = "Claude Code";

/// The parts of `~/.claude.json` that we want. The others, which describe the account, are passed over unread.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct State {
    mcp_servers: BTreeMap<String, Value>,
    disabled_mcp_servers: Vec<String>,
    projects: BTreeMap<PathBuf, State>,
}

/// In that file, one slash starts at the file's own folder. In ours it would be the top of the system.
fn anchored(rule: &str) -> String {
    match rule.split_once("(/") {
        Some((tool @ ("Read" | "Edit" | "Write"), path)) if !path.starts_with('/') => {
            format!("{tool}(~/.claude/{path}")
        }
        _ => rule.into(),
    }
}

impl Finder<'_> {
    pub(super) fn claude(&mut self) {
        let mut state: State = self.read_json(&expand_home("~/.claude.json"));
        let own = state.projects.remove(self.dependencies.project.top()).unwrap_or_default();
        for (name, definition) in own.mcp_servers.into_iter().chain(state.mcp_servers) {
            if !own.disabled_mcp_servers.contains(&name) {
                self.add_server(SOURCE, &name, serde_json::from_value(definition).map_err(Into::into));
            }
        }
        let settings: Value = self.read_json(&expand_home("~/.claude/settings.json"));
        let allowed = items_of(&settings["permissions"]["allow"]).iter().filter_map(Value::as_str);
        self.add_rules(SOURCE, Effect::Allow, allowed.map(anchored).collect());
        if settings["disableAllHooks"] != true {
            self.add_hooks(SOURCE, &settings["hooks"]);
        }
        let installed: Value = self.read_json(&expand_home("~/.claude/plugins/installed_plugins.json"));
        for (id, records) in installed["plugins"].as_object().into_iter().flatten() {
            // The first version of that file has one record for each plugin, and not a list.
            let records = if records.is_array() { items_of(records) } else { std::slice::from_ref(records) };
            let top = self.dependencies.project.top().to_string_lossy();
            let record = records.iter().find(|record| record["projectPath"].as_str().is_none_or(|path| path == top));
            if let Some(folder) = record.and_then(|record| record["installPath"].as_str())
                && settings["enabledPlugins"][id] != false
            {
                self.add_bundle(id.split('@').next().unwrap_or(id), folder.into());
            }
        }
    }
}
