//! What must not stand in `.mcp.json`. It is written there as `${NAME}`, which other agents take from the environment,
//! and we from the secure store first.

use std::collections::BTreeMap;

use anyhow::Result;
use context_language::bail;
use context_secrets::{Secret, is_credential, secrets_in_variable};

use super::config::{Definition, ServerEntry};
use super::{Dependencies, ServerScope};

pub type Values = BTreeMap<String, String>;

/// One project's server cannot name another's secrets.
pub fn row(purpose: &str, name: &str, scope: ServerScope, dependencies: &Dependencies) -> String {
    let place = match scope {
        ServerScope::Project => dependencies.project.root().to_string_lossy(),
        ServerScope::User => "".into(),
        ServerScope::Session => scope.name().into(),
    };
    format!("mcp-{purpose}:{}", serde_json::json!([place, name]))
}

/// Takes out every variable's and header's value, and whatever else looks like a credential.
pub fn extract(ServerEntry { name, definition, .. }: &mut ServerEntry) -> Values {
    let mut values = Values::new();
    let mut hide = |variable: String, text: &mut String, from: usize| {
        if !text.contains("${") && text.len() > from {
            let variable = variable.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            values.insert(variable.clone(), text.split_off(from));
            *text += &format!("${{{variable}}}");
        }
    };
    let own = |part: &str| format!("{name}_{part}").to_uppercase();
    for (variable, value) in &mut definition.env {
        hide(variable.clone(), value, 0);
    }
    for (header, value) in &mut definition.headers {
        hide(own(header), value, 0);
    }
    if let Some(secret) = definition.oauth.as_mut().and_then(|client| client.client_secret.as_mut()) {
        hide(own("client_secret"), secret, 0);
    }
    let is_secret = |label: &str, value: &str| is_credential(label, value);
    let mut flag = String::new();
    for (index, argument) in definition.args.iter_mut().enumerate() {
        let earlier = std::mem::replace(
            &mut flag,
            if argument.starts_with('-') && !argument.contains('=') { argument.clone() } else { String::new() },
        );
        let (label, from) = argument
            .split_once('=')
            .filter(|(label, _)| !label.contains('/'))
            .map_or((&*earlier, 0), |(label, _)| (label, label.len() + 1));
        if flag.is_empty() && is_secret(label, &argument[from..]) {
            hide(own(&format!("arg{}", index + 1)), argument, from);
        }
    }
    for url in definition.url.iter_mut().filter(|url| is_secret("", url)) {
        hide(own("url"), url, 0);
    }
    values
}

pub fn save(entry: &ServerEntry, values: &Values, dependencies: &Dependencies) -> Result<()> {
    forget(&entry.name, entry.scope, dependencies)?;
    if values.is_empty() {
        return Ok(());
    }
    dependencies.store.set_secret(&row("values", &entry.name, entry.scope, dependencies), &serde_json::to_vec(values)?)
}

pub fn forget(name: &str, scope: ServerScope, dependencies: &Dependencies) -> Result<()> {
    for purpose in ["values", "tokens"] {
        dependencies.store.delete_secret(&row(purpose, name, scope, dependencies))?;
    }
    Ok(())
}

/// The definition with its variables filled in, and the secrets among their values.
pub fn expand(entry: &ServerEntry, dependencies: &Dependencies) -> Result<(Definition, Vec<Secret>)> {
    let stored = dependencies.store.secret(&row("values", &entry.name, entry.scope, dependencies))?;
    let stored: Values = stored.map(|bytes| serde_json::from_slice(&bytes)).transpose()?.unwrap_or_default();
    let mut definition = entry.definition.clone();
    let mut used = Vec::new();
    let from_settings = dependencies.permissions.variables(false);
    for text in definition.texts() {
        let mut filled = String::new();
        let mut rest = text.as_str();
        while let Some((before, (inside, after))) =
            rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
        {
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
            let name = name.trim_start_matches("env:");
            let value = stored
                .get(name)
                .cloned()
                .or_else(|| from_settings.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.clone()))
                .or_else(|| std::env::var(name).ok())
                .filter(|value| !value.is_empty() || default.is_none());
            used.extend(value.iter().flat_map(|value| secrets_in_variable(name, value)));
            let root = ["workspaceFolder", "CLAUDE_PROJECT_DIR"]
                .contains(&name)
                .then(|| dependencies.project.root().display().to_string());
            let Some(value) = value.or(root).or(default.map(Into::into)) else {
                bail!("it needs the variable {name}, which is not set")
            };
            filled.extend([before, &value]);
            rest = after;
        }
        *text = filled + rest;
    }
    Ok((definition, used))
}
