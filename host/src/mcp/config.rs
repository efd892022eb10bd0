//! `.mcp.json` as other agents write it, and the user's own `mcp.json` in the same format.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::{Dependencies, secrets};
use crate::config::text_file::{MAX_SETTINGS_BYTES, read_settings};
use crate::conversation::text::line_at;
use crate::project::files;
use crate::project::trust::MCP_FILE;
use crate::sys;

const KEY: &str = "mcpServers";
/// As VS Code has it.
const OTHER_KEY: &str = "servers";
const MOST_SERVERS: usize = 100;

type Object = IndexMap<String, Box<RawValue>>;

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ServerScope {
    /// In the project's .mcp.json
    Project,
    /// For all your projects
    User,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    /// A program that we start
    Stdio,
    /// Streamable HTTP
    #[serde(alias = "streamable-http", alias = "streamableHttp", alias = "streamable_http")]
    Http,
    /// The older HTTP transport
    Sse,
}

/// Each text may name variables, as in `${TOKEN}` or `${PORT:-8080}`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Definition {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub transport: Option<Transport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub env: IndexMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(alias = "serverUrl", skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub headers: IndexMap<String, String>,
    #[serde(skip_serializing)]
    pub disabled: bool,
}

#[derive(Clone, PartialEq)]
pub struct ServerEntry {
    pub name: String,
    pub scope: ServerScope,
    pub definition: Definition,
}

impl Definition {
    pub fn transport(&self) -> Transport {
        self.transport.unwrap_or(match &self.url {
            None => Transport::Stdio,
            Some(url) if url.trim_end_matches('/').ends_with("/sse") => Transport::Sse,
            Some(_) => Transport::Http,
        })
    }

    /// The command or the address, as written.
    pub fn target(&self) -> String {
        self.url.clone().unwrap_or_else(|| self.command_line().join(" "))
    }

    fn command_line(&self) -> Vec<String> {
        self.command.iter().chain(&self.args).cloned().collect()
    }

    pub(super) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let single = [&mut self.command, &mut self.cwd, &mut self.url].into_iter().flatten();
        single.chain(&mut self.args).chain(self.env.values_mut()).chain(self.headers.values_mut())
    }
}

impl ServerScope {
    pub fn name(self) -> &'static str {
        if self == ServerScope::Project { "project" } else { "user" }
    }

    pub fn file(self, dependencies: &Dependencies) -> PathBuf {
        if self == ServerScope::Project {
            dependencies.project.root().join(MCP_FILE)
        } else {
            dependencies.config.path().join("mcp.json")
        }
    }

    fn text(self, dependencies: &Dependencies) -> Result<String> {
        read_settings(&self.file(dependencies))
    }
}

/// The whole document, the key of its servers, and those.
fn parse(text: &str) -> Result<(Object, &'static str, Object)> {
    ensure!(text.len() <= MAX_SETTINGS_BYTES, "it is over the limit of {} KiB", MAX_SETTINGS_BYTES >> 10);
    let document: Object = if text.trim().is_empty() { Object::new() } else { serde_json::from_str(text)? };
    let key = if !document.contains_key(KEY) && document.contains_key(OTHER_KEY) { OTHER_KEY } else { KEY };
    let servers: Object =
        document.get(key).map(|servers| serde_json::from_str(servers.get())).transpose()?.unwrap_or_default();
    ensure!(servers.len() <= MOST_SERVERS, "it has more than {MOST_SERVERS} servers");
    Ok((document, key, servers))
}

/// A trusted project's come before the user's of the same name. One entry's mistake spoils no other.
pub fn read_all(dependencies: &Dependencies) -> (Vec<ServerEntry>, Vec<String>) {
    let Dependencies { project, permissions, .. } = dependencies;
    let trust = ServerScope::Project.file(dependencies).exists().then(|| permissions.trust().ok()).flatten();
    let own = trust.as_ref().and_then(|trust| trust.approved_text(MCP_FILE)).map(String::from);
    let may_start = |name: &String, definition: &Definition| {
        !permissions.loaded().disabled_servers.contains(name)
            && trust.as_ref().is_some_and(|trust| trust.approves_scripts_in(&definition.command_line()))
    };
    let mut entries: Vec<ServerEntry> = Vec::new();
    let mut faults = Vec::new();
    for (scope, text) in
        [(ServerScope::Project, Ok(own.unwrap_or_default())), (ServerScope::User, ServerScope::User.text(dependencies))]
    {
        let file = project.display(&scope.file(dependencies));
        let parsed = text.and_then(|text| Ok((parse(&text)?.2, text)));
        let (servers, text) =
            parsed.map_err(|error| faults.push(format!("There is a mistake in {file}: {error:#}"))).unwrap_or_default();
        for (name, raw) in servers {
            let line = || line_at(&text, text.find(raw.get()).unwrap_or(0));
            match serde_json::from_str::<serde_json::Value>(raw.get()).and_then(Definition::deserialize) {
                Ok(definition) if definition.disabled || entries.iter().any(|entry| entry.name == name) => {}
                Ok(definition) if scope == ServerScope::Project && !may_start(&name, &definition) => {}
                Ok(definition) => entries.push(ServerEntry { name, scope, definition }),
                Err(error) => faults.push(format!("The server '{name}' in {file}:{} is skipped: {error}", line())),
            }
        }
    }
    (entries, faults)
}

/// Rewrites one server's entry, and leaves the others as they were. The user's own change does not cost their trust.
/// `added` is the command line of a server that it adds.
fn change(
    scope: ServerScope,
    dependencies: &Dependencies,
    added: &[String],
    edit: impl FnOnce(&mut Object) -> Result<()>,
) -> Result<()> {
    let Dependencies { project, store, config, permissions, .. } = dependencies;
    ensure!(scope == ServerScope::User || !project.is_whole_home(), "your home folder is no project. Use --scope user");
    ensure!(
        scope == ServerScope::Project || !config.is_borrowed(),
        "the folder in CLAUDE_CONFIG_DIR belongs to another program. Set CONTEXT_CONFIG_DIR, or use --scope project"
    );
    let file = scope.file(dependencies);
    let was_trusted = !permissions.trust()?.is_pending(MCP_FILE);
    let (mut document, key, mut servers) =
        parse(&scope.text(dependencies)?).with_context(|| format!("there is a mistake in {}", file.display()))?;
    edit(&mut servers)?;
    document.insert(key.into(), RawValue::from_string(indented(&servers, 1)?)?);
    sys::create_private_dir(config.path())?;
    files::write(&file, (serde_json::to_string_pretty(&document)? + "\n").as_bytes())
        .with_context(|| format!("cannot write {}", file.display()))?;
    if was_trusted && scope == ServerScope::Project {
        permissions.trust()?.approve_servers(store, &permissions.masker(), added)?;
    }
    Ok(())
}

/// As it should stand `depth` levels into a document. Raw values inside it already do.
fn indented(servers: &Object, depth: usize) -> Result<String> {
    let margin = "  ".repeat(depth);
    let lines = servers.iter().map(|(name, value)| Ok(format!("\n{margin}  {}: {}", to_raw_value(name)?, value.get())));
    Ok(format!("{{{}\n{margin}}}", lines.collect::<Result<Vec<_>>>()?.join(",")))
}

/// Gives the names of the variables whose values went to the secure store.
pub fn add(mut entry: ServerEntry, dependencies: &Dependencies) -> Result<Vec<String>> {
    let hidden = secrets::extract(&mut entry);
    change(entry.scope, dependencies, &entry.definition.command_line(), |servers| {
        ensure!(!servers.contains_key(&entry.name), "there is already a server '{}'. Remove it first", entry.name);
        secrets::save(&entry, &hidden, dependencies)?;
        let text = serde_json::to_string_pretty(&entry.definition)?.replace('\n', "\n    ");
        servers.insert(entry.name.clone(), RawValue::from_string(text)?);
        Ok(())
    })?;
    Ok(hidden.into_keys().collect())
}

pub fn remove(name: &str, scope: Option<ServerScope>, dependencies: &Dependencies) -> Result<ServerScope> {
    let has = |scope: &ServerScope| {
        scope.text(dependencies).and_then(|text| parse(&text)).is_ok_and(|(.., servers)| servers.contains_key(name))
    };
    let Some(scope) = scope.or([ServerScope::Project, ServerScope::User].into_iter().find(has)).filter(has) else {
        bail!("there is no MCP server '{name}'. /mcp lists them")
    };
    change(scope, dependencies, &[], |servers| {
        servers.shift_remove(name);
        Ok(())
    })?;
    secrets::forget(name, scope, dependencies)?;
    Ok(scope)
}
