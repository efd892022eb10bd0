//! The MCP client: which servers there are, and a connection to each.

pub mod config;
mod connect;
mod content;
mod elicitation;
mod handler;
pub mod oauth;
mod requests;
mod schema;
mod secrets;
mod server;
mod transport;

use std::sync::{Arc, Mutex};

use anyhow::Result;
pub use config::ServerScope;
pub use content::ServerContent;
use context_language::{Message, anyhow, message};
pub use server::{RemoteTool, Server, Status};

use crate::access::Permissions;
use crate::config::ConfigDir;
use crate::conversation::lock;
use crate::net::Http;
use crate::project::Project;
use crate::store::Store;

pub const PREFIX: &str = "mcp__";

/// What every server needs of the program.
pub struct Dependencies {
    pub config: ConfigDir,
    pub project: Project,
    pub store: Store,
    pub permissions: Arc<Permissions>,
    pub http: Arc<Http>,
    /// The variables that hold providers' keys, which a server does not inherit.
    pub withheld: Vec<String>,
    /// The servers that a flag or an editor has named.
    pub given: Vec<config::ServerEntry>,
}

pub struct Mcp {
    pub dependencies: Arc<Dependencies>,
    servers: Mutex<Vec<Arc<Server>>>,
}

impl Mcp {
    pub fn new(dependencies: Dependencies) -> Arc<Self> {
        Arc::new(Mcp { dependencies: Arc::new(dependencies), servers: Mutex::default() })
    }

    /// Reads the files again. A server whose entry is unchanged keeps its connection. Gives what was wrong with them.
    pub fn reload(&self) -> Vec<String> {
        let (entries, faults) = config::read_all(&self.dependencies);
        let mut servers = lock(&self.servers);
        let mut earlier = std::mem::take(&mut *servers);
        for entry in entries {
            let kept = earlier.iter().position(|server| server.entry == entry).map(|index| earlier.swap_remove(index));
            servers.push(kept.unwrap_or_else(|| Server::new(entry, self.dependencies.clone())));
        }
        for server in &earlier {
            server.stop();
        }
        faults.iter().map(Message::shown).collect()
    }

    /// The same, and has each connect in the background.
    pub fn start(&self) -> Vec<String> {
        let faults = self.reload();
        for server in &self.servers() {
            server.keep_connected();
        }
        faults
    }

    /// One sentence for each mistake in the files, and for each server with keys that do nothing here.
    pub fn unsupported(&self) -> Vec<Message> {
        let (entries, mut findings) = config::read_all(&self.dependencies);
        for entry in entries {
            let keys =
                entry.definition.others.keys().filter(|key| *key != "description" && !key.starts_with(['_', '$', '/']));
            let keys = keys.cloned().collect::<Vec<_>>().join(", ");
            findings.extend(
                (!keys.is_empty())
                    .then(|| message!("For the MCP server {}, these do nothing here: {keys}", entry.name)),
            );
            findings.extend(
                secrets::expand(&entry, &self.dependencies)
                    .err()
                    .map(|error| message!("The MCP server {} cannot start: {error:#}", entry.name)),
            );
        }
        findings
    }

    pub fn servers(&self) -> Vec<Arc<Server>> {
        lock(&self.servers).clone()
    }

    pub fn named(&self, name: &str) -> Result<Arc<Server>> {
        let servers = self.servers();
        let names = || servers.iter().map(|server| server.entry.name.as_str()).collect::<Vec<_>>().join(", ");
        let found = servers.iter().find(|server| server.entry.name == name).cloned();
        found.ok_or_else(|| match servers.is_empty() {
            true => anyhow!("there is no MCP server '{name}' in use. There are: none"),
            false => anyhow!("there is no MCP server '{name}' in use. There are: {}", names()),
        })
    }

    /// The server that a tool or a prompt such as `mcp__db__query` belongs to.
    pub fn owner_of(&self, name: &str) -> Option<Arc<Server>> {
        self.servers()
            .into_iter()
            .filter(|server| name.starts_with(&server.prefix()))
            .max_by_key(|server| server.entry.name.len())
    }
}
