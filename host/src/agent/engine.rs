//! What the agents of one session share: a project, with its rules, checkpoints, stored output and MCP servers.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use context_language::{shown, tr};
use futures_util::{FutureExt, TryFutureExt};

use super::spending_cap::OpenedConversations;
use super::{Diagnosis, Host};
use crate::access::{Flags, Permissions};
use crate::config::ConfigDir;
use crate::conversation::Events;
use crate::knowledge::Library;
use crate::mcp::config::ServerEntry;
use crate::mcp::{Dependencies, Mcp};
use crate::project::Project;
use crate::project::checkpoints::Checkpoints;
use crate::providers::{Model, ModelSelector};
use crate::shell;
use crate::store::Summary;
use crate::store::outputs::Outputs;
use crate::tools::{self, Services, Workspace};
use crate::window::Reducer;
use crate::window::profile::{ActiveProfile, Folders};

/// The user's choices for a session.
#[derive(Clone, Default)]
pub struct Options {
    /// Where to work, if not in the process's own folder.
    pub folder: Option<PathBuf>,
    /// Where settings and the store are, if not where the environment says.
    pub config: Option<ConfigDir>,
    pub selector: ModelSelector,
    pub permissions: Flags,
    /// The most requests that one turn may make.
    pub max_steps: Option<u32>,
    /// Whether a new conversation follows at once.
    pub starts_conversation: bool,
    /// It takes the place of our own instructions to the model.
    pub system_prompt: Option<String>,
    pub appended_prompt: Option<String>,
    pub structured_output: Option<super::StructuredOutput>,
    /// What this process may spend, in dollars.
    pub budget: Option<f64>,
    /// These are used beside those in the user's files.
    pub mcp_servers: Vec<ServerEntry>,
}

/// It holds only handles, so a clone shares all of its state.
#[derive(Clone)]
pub struct Engine {
    pub host: Arc<Host>,
    pub project: Project,
    pub permissions: Arc<Permissions>,
    pub services: Services,
    pub checkpoints: Arc<Checkpoints>,
    pub outputs: Arc<Outputs>,
    pub context_profile: Arc<ActiveProfile>,
    pub options: Arc<Options>,
    /// These share the budget, if there is one.
    pub(super) opened: OpenedConversations,
}

impl Engine {
    pub fn new(host: Arc<Host>, project: Project, options: Options) -> Result<Self> {
        let Host { config, store, .. } = &*host;
        let settings = host.settings();
        let providers = host.providers();
        let flags = options.permissions.clone();
        let permissions = Arc::new(Permissions::new(project.clone(), config.clone(), store.clone(), flags)?);
        let mcp = Mcp::new(Dependencies {
            config: config.clone(),
            project: project.clone(),
            store: store.clone(),
            permissions: permissions.clone(),
            http: providers.http.clone(),
            withheld: providers.key_variables().map(Into::into).collect(),
            given: options.mcp_servers.clone(),
        });
        let profile_folders = Folders::of(&host.library(&permissions));
        Ok(Engine {
            services: Services { http: providers.http.clone(), plugins: host.plugins.clone(), mcp },
            outputs: Outputs::new(store, project.root()),
            context_profile: Arc::new(ActiveProfile::new(profile_folders, settings.context_profile.clone())),
            checkpoints: Arc::new(Checkpoints::new(project.clone(), config.clone(), settings.checkpoint_budget())),
            options: Arc::new(options),
            opened: OpenedConversations::default(),
            host,
            project,
            permissions,
        })
    }

    pub fn library(&self) -> Library {
        self.host.library(&self.permissions)
    }

    pub fn reducer(&self, lineage: &str) -> Reducer {
        let secrets = self.permissions.secrets().clone();
        Reducer::new(self.outputs.clone(), self.context_profile.clone(), lineage.into(), secrets)
    }

    pub(super) fn workspace(&self, conversation: &str, lineage: &str, events: Events) -> Workspace {
        let engine = self.clone();
        let diagnose = move || engine.clone().diagnose().map_ok(Diagnosis::into_checks).boxed();
        Workspace::new(
            self.library(),
            self.checkpoints.clone(),
            self.reducer(lineage),
            self.services.clone(),
            events,
            conversation.into(),
            Arc::new(diagnose),
        )
    }

    /// Gives a workspace for work that belongs to no conversation.
    pub fn standalone_workspace(&self, id: &str, events: Events) -> Result<Arc<Workspace>> {
        self.context_profile.load()?;
        Ok(Arc::new(self.workspace(id, id, events)))
    }

    /// The model that a file asks for, or the present one if its provider has no such model.
    pub(super) async fn model_asked_for(
        &self,
        name: &str,
        present: &Arc<Model>,
        events: &Events,
    ) -> Result<Arc<Model>> {
        let found = self.host.providers().model_beside(present, name).await?;
        let notice =
            tr!("{} has no model '{name}', so {} does that work", present.account.profile, present.issuer.model);
        if found.is_none() && self.permissions.is_news(&notice) {
            events.notify(notice);
        }
        Ok(found.unwrap_or_else(|| present.clone()))
    }

    pub fn rule_warnings(&self) -> Vec<String> {
        tools::rule_warnings(&self.permissions, &self.services).iter().map(shown).collect()
    }

    pub fn new_warnings(&self) -> Vec<String> {
        tools::new_warnings(&self.permissions, &self.services)
    }

    /// Deletes a conversation. Its stored output and its `/tmp` go with it, unless a fork still needs them.
    pub fn delete(&self, summary: &Summary) -> Result<()> {
        self.host.store.delete_conversation(summary)?;
        shell::remove_unneeded_scratch_folders(&self.host.config, &self.host.store)?;
        let is_needed = self.host.store.lineages_used_since(0)?.contains(&summary.lineage);
        let mut sources = self.outputs.sources()?;
        sources.retain(|source| !is_needed && source.lineage == summary.lineage);
        self.outputs.purge(&sources)
    }

    /// Copies a conversation's first `length` messages, with their checkpoints. Gives the copy's id.
    pub fn fork(&self, original: &Summary, length: usize) -> Result<String> {
        let copy = self.host.store.fork_conversation(original, length)?;
        self.checkpoints.share(&original.id, &copy, length)?;
        Ok(copy)
    }
}
