//! What all the agents of one process share, and how one is started.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::checkpoint::TurnCheckpoint;
use super::hooks::Hooks;
use super::{Agent, subagent};
use crate::access::{Flags, Permissions};
use crate::config::{ConfigDir, Settings};
use crate::conversation::{Event, Events, Usage};
use crate::knowledge::Library;
use crate::mcp::{Dependencies, Mcp};
use crate::plugins::Plugins;
use crate::project::Project;
use crate::project::checkpoints::Checkpoints;
use crate::project::repository::Repository;
use crate::providers::{Model, ModelSelector, Providers};
use crate::store::outputs::Outputs;
use crate::store::{Conversation, Heading, Spender, Store, Summary};
use crate::tools::{self, Services, Workspace};
use crate::window::profile::{ActiveProfile, Folders};
use crate::window::{self, Reducer};

/// The user's choices for this run.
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
}

/// Which conversation to take up.
#[derive(Clone)]
pub enum Start {
    New,
    /// The latest one in this folder.
    Latest,
    Id(String),
}

#[derive(Clone)]
pub struct Engine {
    pub config: ConfigDir,
    pub settings: Settings,
    pub project: Project,
    pub store: Store,
    pub providers: Arc<Providers>,
    pub services: Services,
    pub permissions: Arc<Permissions>,
    pub checkpoints: Arc<Checkpoints>,
    pub outputs: Arc<Outputs>,
    pub context_profile: Arc<ActiveProfile>,
    pub options: Options,
}

impl Engine {
    pub fn new(options: Options) -> Result<Self> {
        let config = options.config.clone().map_or_else(ConfigDir::locate, Ok)?;
        let project = Project::at(options.folder.as_deref().unwrap_or(Path::new(".")))?;
        if options.starts_conversation
            && let Some(repository) = project.own_repository().filter(Repository::is_small)
        {
            project.tree_check.start(repository);
        }
        let settings = Settings::load(&config)?;
        let store = Store::open(config.path())?;
        let permissions =
            Permissions::new(project.clone(), config.clone(), store.clone(), options.permissions.clone())?;
        let library = Library {
            project: project.clone(),
            config: config.clone(),
            store: store.clone(),
            permissions: Arc::new(permissions),
        };
        let plugins = Plugins::new(&config, &store)?;
        let providers = Providers::new(&config, &settings, &store, &plugins);
        let http = providers.http.clone();
        let withheld = providers.key_variables().map(Into::into).collect();
        let mcp = Mcp::new(Dependencies {
            config: config.clone(),
            project: project.clone(),
            store: store.clone(),
            permissions: library.permissions.clone(),
            http: http.clone(),
            withheld,
        });
        Ok(Engine {
            services: Services { http, plugins, mcp },
            outputs: Outputs::new(&store, project.root()),
            context_profile: Arc::new(ActiveProfile::new(Folders::of(&library), settings.context_profile.clone())),
            checkpoints: Arc::new(Checkpoints::new(project.clone(), config.clone(), settings.checkpoint_budget())),
            providers,
            store,
            permissions: library.permissions,
            config,
            settings,
            project,
            options,
        })
    }

    /// Takes up a change to the settings file.
    pub fn reload_settings(&mut self) -> Result<()> {
        self.settings = Settings::load(&self.config)?;
        self.providers = Providers::new(&self.config, &self.settings, &self.store, &self.services.plugins);
        Ok(())
    }

    pub fn library(&self) -> Library {
        Library {
            project: self.project.clone(),
            config: self.config.clone(),
            store: self.store.clone(),
            permissions: self.permissions.clone(),
        }
    }

    pub fn reducer(&self, lineage: &str) -> Reducer {
        Reducer::new(
            self.outputs.clone(),
            self.context_profile.clone(),
            lineage.into(),
            self.permissions.secrets().clone(),
        )
    }

    /// Names each restriction that cannot be understood or enforced.
    pub fn rule_warnings(&self) -> Vec<String> {
        let loaded = self.permissions.loaded();
        let tools = if loaded.policy.entries.is_empty() { Vec::new() } else { tools::all(&self.services) };
        let names: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
        loaded.warnings(self.permissions.mode(), &names)
    }

    /// The same and a word on any files that await trust, as far as the user has not heard them yet.
    pub fn new_warnings(&self) -> Vec<String> {
        let warnings = self.rule_warnings().into_iter().chain(self.permissions.loaded().distrust());
        warnings.filter(|warning| self.permissions.is_news(warning)).collect()
    }

    /// Its stored output goes with it, unless a fork still needs that.
    pub fn delete(&self, summary: &Summary) -> Result<()> {
        self.store.delete_conversation(summary)?;
        let is_needed = self.store.lineages_used_since(0)?.contains(&summary.lineage);
        let mut sources = self.outputs.sources()?;
        sources.retain(|source| !is_needed && source.lineage == summary.lineage);
        self.outputs.purge(&sources)
    }

    /// Copies a conversation's first `length` messages, with their checkpoints. Gives the copy's id.
    pub fn fork(&self, original: &Summary, length: usize) -> Result<String> {
        let copy = self.store.fork_conversation(original, length)?;
        self.checkpoints.share(&original.id, &copy, length).map(|()| copy)
    }

    /// The stored conversation that `start` means, if it means one.
    pub fn find(&self, start: &Start) -> Result<Option<Summary>> {
        match start {
            Start::New => Ok(None),
            Start::Id(id) => self.store.find_conversation(id).map(Some),
            Start::Latest => {
                let latest = self.store.conversations_in(self.project.root(), 1)?.pop();
                latest
                    .map(Some)
                    .context("this folder has no conversation to continue. Leave out --continue to start one")
            }
        }
    }

    /// A new conversation keeps `model`, if one is given.
    pub async fn agent(&self, start: &Start, model: Option<Arc<Model>>, events: Events) -> Result<Agent> {
        self.context_profile.load()?;
        // After `/clear`, the list of tools and the servers follow the rules as they are by then.
        if model.is_some() {
            self.permissions.reload()?;
        }
        for fault in self.services.plugins.usable().faults.iter().cloned().chain(self.services.mcp.start()) {
            events.send(Event::Notice(fault));
        }
        let earlier = self.find(start)?;
        let root = self.project.root();
        if let Some(Summary { id, directory, .. }) = &earlier {
            // Its prompt and history speak of that folder's files.
            let is_elsewhere = *directory != root.to_string_lossy() && Path::new(directory).is_dir();
            anyhow::ensure!(!is_elsewhere, "conversation {id} belongs to {directory}. Resume it from there");
        }
        let opening = match (&earlier, &model) {
            (Some(_), _) => "resume",
            (None, Some(_)) => "clear",
            (None, None) => "startup",
        };
        let model = match model.filter(|_| earlier.is_none()) {
            Some(model) => model,
            None => Arc::new(
                self.providers.choose(&self.options.selector, earlier.as_ref().map(|summary| &summary.route)).await?,
            ),
        };
        let conversation = match &earlier {
            Some(summary) => self.store.open_conversation(summary)?,
            None => self.new_conversation(None, &events)?,
        };
        let workspace = self.workspace(&conversation.id, &conversation.lineage, events);
        let mut agent = self.assemble(conversation, model, workspace);
        agent.hooks.note_opening(opening);
        Ok(agent)
    }

    pub(super) fn workspace(&self, conversation: &str, lineage: &str, events: Events) -> Workspace {
        Workspace::new(
            self.library(),
            self.checkpoints.clone(),
            self.reducer(lineage),
            self.services.clone(),
            events,
            conversation.into(),
        )
    }

    pub fn new_conversation(&self, parent: Option<String>, events: &Events) -> Result<Conversation> {
        let profiles = self.providers.profiles()?;
        let prompt = window::system_prompt(&self.library(), parent.is_none().then_some(&profiles[..]));
        for fault in prompt.faults.into_iter().filter(|_| parent.is_none()) {
            events.send(Event::Notice(fault));
        }
        let listed = tools::listed(&self.services, prompt.has_skills)
            .into_iter()
            .chain(parent.is_none().then(subagent::definition));
        let tools = listed.filter(|tool| !self.permissions.forbids(&tool.name)).collect();
        let system_prompt = self.permissions.masker().mask(&prompt.text).into();
        let mut conversation = self.store.new_conversation(self.project.root(), Heading { system_prompt, tools });
        conversation.parent = parent;
        Ok(conversation)
    }

    pub(super) fn assemble(&self, conversation: Conversation, model: Arc<Model>, workspace: Workspace) -> Agent {
        let workspace = Arc::new(workspace);
        let is_worker = conversation.parent.is_some();
        Agent {
            hooks: Hooks::new(workspace.clone(), is_worker),
            checkpoint: TurnCheckpoint::new(workspace.clone(), is_worker),
            events: workspace.events.clone(),
            spender: Spender { conversation: workspace.conversation.clone(), agent: "main".into() },
            conversation,
            model,
            workspace,
            engine: self.clone(),
            spent: Usage::default(),
            unfinished: Arc::default(),
            calls_unsaved: 0,
            compactions_in_a_row: 0,
            visited: HashSet::new(),
        }
    }
}
