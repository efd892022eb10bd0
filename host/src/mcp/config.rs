//! `.mcp.json` as other agents write it, and the user's own `mcp.json` in the same format.

use std::path::PathBuf;

use anyhow::Result;
use context_language::{Context, Message, bail, ensure, message};
use indexmap::IndexMap;
use jsonc_parser::common::Ranged;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Dependencies, secrets};
use crate::config::json;
use crate::config::text_file::{MAX_SETTINGS_BYTES, read_settings};
use crate::conversation::text::line_at;
use crate::project::files;
use crate::project::trust::MCP_FILE;
use crate::sys;

const KEY: &str = "mcpServers";
/// As VS Code has it.
const OTHER_KEY: &str = "servers";
const MOST_SERVERS: usize = 100;

/// A server as a file has it.
struct Written {
    name: String,
    line: usize,
    definition: Value,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ServerScope {
    /// In the project's .mcp.json
    Project,
    /// For all your projects
    User,
    /// It was named for this run alone, and is in no file of ours.
    #[value(skip)]
    Session,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth: Option<OAuthClient>,
    #[serde(skip_serializing)]
    pub disabled: bool,
    /// The keys that do nothing here.
    #[serde(flatten, skip_serializing)]
    pub others: IndexMap<String, Value>,
}

/// For a server at which a client must be registered beforehand.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuthClient {
    #[serde(alias = "client_id", skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(alias = "client_secret", skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<String>,
    #[serde(alias = "callback_port", skip_serializing_if = "Option::is_none")]
    pub callback_port: Option<u16>,
    /// With spaces between them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scopes: Option<String>,
}

#[derive(Clone, PartialEq)]
pub struct ServerEntry {
    pub name: String,
    pub scope: ServerScope,
    pub definition: Definition,
}

impl ServerEntry {
    pub fn is_valid_name(name: &str) -> bool {
        (1..=40).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            && !name.contains("__")
    }

    /// Its command or address, fit to be shown.
    pub fn target_without_secrets(&self) -> String {
        let mut copy = self.clone();
        secrets::extract(&mut copy);
        copy.definition.target()
    }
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

    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let single = [&mut self.command, &mut self.cwd, &mut self.url].into_iter().flatten();
        let client =
            self.oauth.iter_mut().flat_map(|client| [&mut client.client_id, &mut client.client_secret]).flatten();
        single.chain(client).chain(&mut self.args).chain(self.env.values_mut()).chain(self.headers.values_mut())
    }
}

impl ServerScope {
    pub fn name(self) -> &'static str {
        match self {
            ServerScope::Project => "project",
            ServerScope::User => "user",
            ServerScope::Session => "session",
        }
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

/// The key that the servers are under, and those.
fn parse(text: &str) -> Result<(&'static str, Vec<Written>)> {
    ensure!(text.len() <= MAX_SETTINGS_BYTES, "it is over the limit of {} KiB", MAX_SETTINGS_BYTES >> 10);
    let Some(document) = json::syntax_tree(text)? else { return Ok((KEY, Vec::new())) };
    let document = document.as_object().context("it is not a JSON object")?;
    let key = if document.get(KEY).is_none() && document.get(OTHER_KEY).is_some() { OTHER_KEY } else { KEY };
    let Some(servers) = document.get(key) else { return Ok((key, Vec::new())) };
    let servers = &servers.value.as_object().with_context(|| message!("\"{key}\" is not an object"))?.properties;
    ensure!(servers.len() <= MOST_SERVERS, "it has more than {MOST_SERVERS} servers");
    let written = servers.iter().map(|server| Written {
        name: server.name.as_str().into(),
        line: line_at(text, server.name.range().start),
        definition: server.value.clone().into(),
    });
    Ok((key, written.collect()))
}

/// Whether that scope's file has a server of this name.
pub fn has(name: &str, scope: ServerScope, dependencies: &Dependencies) -> bool {
    let parsed = scope.text(dependencies).and_then(|text| parse(&text));
    parsed.is_ok_and(|(_, servers)| servers.iter().any(|server| server.name == name))
}

/// The servers in the text of a flag.
pub fn given(text: &str) -> Result<Vec<ServerEntry>> {
    let (_, servers) = parse(text)?;
    ensure!(!servers.is_empty(), "it has no server under \"{KEY}\"");
    let mut entries = Vec::new();
    for Written { name, definition, .. } in servers {
        let definition = Definition::deserialize(definition).with_context(|| message!("the server '{name}'"))?;
        entries.push(ServerEntry { name, scope: ServerScope::Session, definition });
    }
    entries.retain(|entry| !entry.definition.disabled);
    Ok(entries)
}

/// Of servers with one name, the session's own counts, then a trusted project's, and then the user's.
/// One entry's mistake spoils no other.
pub fn read_all(dependencies: &Dependencies) -> (Vec<ServerEntry>, Vec<Message>) {
    let Dependencies { project, permissions, .. } = dependencies;
    let trust = ServerScope::Project.file(dependencies).exists().then(|| permissions.trust().ok()).flatten();
    let own = trust.as_ref().and_then(|trust| trust.approved_text(MCP_FILE)).map(String::from);
    let may_start = |name: &String, definition: &Definition| {
        !permissions.loaded().disabled_servers.contains(name)
            && trust.as_ref().is_some_and(|trust| trust.approves_scripts_in(&definition.command_line()))
    };
    let mut entries = dependencies.given.clone();
    let mut faults = Vec::new();
    for (scope, text) in
        [(ServerScope::Project, Ok(own.unwrap_or_default())), (ServerScope::User, ServerScope::User.text(dependencies))]
    {
        let file = project.display(&scope.file(dependencies));
        let parsed = text.and_then(|text| parse(&text));
        let (_, servers) = parsed
            .map_err(|error| faults.push(message!("There is a mistake in {file}: {error:#}")))
            .unwrap_or_default();
        for Written { name, line, definition } in servers {
            match Definition::deserialize(definition) {
                Ok(definition) if definition.disabled || entries.iter().any(|entry| entry.name == name) => {}
                Ok(definition) if scope == ServerScope::Project && !may_start(&name, &definition) => {}
                Ok(definition) => entries.push(ServerEntry { name, scope, definition }),
                Err(error) => faults.push(message!("The server '{name}' in {file}:{line} is skipped: {error}")),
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
    edit: impl FnOnce(&json::Editor, &str) -> Result<()>,
) -> Result<()> {
    let Dependencies { project, store, config, permissions, .. } = dependencies;
    ensure!(scope == ServerScope::User || !project.is_whole_home(), "your home folder is no project. Use --scope user");
    ensure!(
        scope == ServerScope::Project || !config.is_borrowed(),
        "the folder in CLAUDE_CONFIG_DIR belongs to another program. Set CONTEXT_CONFIG_DIR, or use --scope project"
    );
    let file = scope.file(dependencies);
    let was_trusted = !permissions.trust()?.is_pending(MCP_FILE);
    let (key, _) =
        parse(&scope.text(dependencies)?).with_context(|| message!("there is a mistake in {}", file.display()))?;
    sys::create_private_dir(config.path())?;
    files::edit_json(&file, |editor| edit(editor, key))?;
    if was_trusted && scope == ServerScope::Project {
        permissions.trust()?.approve_servers(store, &permissions.masker(), added)?;
    }
    Ok(())
}

/// Gives the names of the variables whose values went to the secure store.
pub fn add(mut entry: ServerEntry, dependencies: &Dependencies) -> Result<Vec<String>> {
    let hidden = secrets::extract(&mut entry);
    ensure!(
        !has(&entry.name, entry.scope, dependencies),
        "there is already a server '{}'. Remove it first",
        entry.name
    );
    change(entry.scope, dependencies, &entry.definition.command_line(), |editor, key| {
        secrets::save(&entry, &hidden, dependencies)?;
        editor.set(&[key], &entry.name, &entry.definition)
    })?;
    Ok(hidden.into_keys().collect())
}

pub fn remove(name: &str, scope: Option<ServerScope>, dependencies: &Dependencies) -> Result<ServerScope> {
    ensure!(
        scope != Some(ServerScope::Session),
        "the server '{name}' was named for this run alone, and goes when it ends"
    );
    let has = |scope: &ServerScope| has(name, *scope, dependencies);
    let Some(scope) = scope.or([ServerScope::Project, ServerScope::User].into_iter().find(has)).filter(has) else {
        bail!("there is no MCP server '{name}'. /mcp lists them")
    };
    change(scope, dependencies, &[], |editor, key| editor.remove(&[key], name))?;
    secrets::forget(name, scope, dependencies)?;
    Ok(scope)
}
