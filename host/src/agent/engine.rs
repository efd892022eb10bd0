//! What all the agents of one process share, and how one is started.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::Agent;
use crate::config::{ConfigDir, Settings};
use crate::conversation::Events;
use crate::project::Project;
use crate::project::checkpoints::Checkpoints;
use crate::providers::{Model, Providers, Wish};
use crate::sandbox::{Flags, Permissions};
use crate::store::{Heading, Spender, Store, Summary};
use crate::tools::{self, Workspace};
use crate::window;

/// The user's choices for this run.
#[derive(Clone, Default)]
pub struct Options {
    pub wish: Wish,
    pub permissions: Flags,
    /// The most requests that one turn may make.
    pub max_steps: Option<u32>,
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
    pub permissions: Arc<Permissions>,
    pub checkpoints: Arc<Checkpoints>,
    pub options: Options,
}

impl Engine {
    pub fn new(options: Options) -> Result<Self> {
        let (config, project) = (ConfigDir::locate()?, Project::here()?);
        let settings = Settings::load(&config)?;
        let store = Store::open(config.path())?;
        let permissions =
            Permissions::new(project.clone(), config.clone(), store.clone(), &settings, options.permissions.clone())?;
        Ok(Engine {
            checkpoints: Arc::new(Checkpoints::new(project.clone(), config.clone())),
            providers: Providers::new(&config, &settings, &store)?,
            store,
            permissions: Arc::new(permissions),
            config,
            settings,
            project,
            options,
        })
    }

    /// Takes up a change to the settings file.
    pub fn reload_settings(&mut self) -> Result<()> {
        self.settings = Settings::load(&self.config)?;
        self.providers = Providers::new(&self.config, &self.settings, &self.store)?;
        Ok(())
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
        let earlier = self.find(start)?;
        let root = self.project.root();
        if let Some(Summary { id, directory, .. }) = &earlier {
            // Its prompt and history speak of that folder's files.
            let is_elsewhere = *directory != root.to_string_lossy() && std::path::Path::new(directory).is_dir();
            anyhow::ensure!(!is_elsewhere, "conversation {id} belongs to {directory}. Resume it from there");
        }
        let model = match model.filter(|_| earlier.is_none()) {
            Some(model) => model,
            None => Arc::new(
                self.providers.choose(&self.options.wish, earlier.as_ref().map(|summary| &summary.route)).await?,
            ),
        };
        let tools = tools::builtin();
        let conversation = match &earlier {
            Some(summary) => self.store.open_conversation(summary)?,
            None => {
                let offered = tools.iter().filter(|tool| !self.permissions.forbids(tool.name()));
                let tools = offered.map(|tool| tool.definition()).collect();
                self.store
                    .new_conversation(root, Heading { system_prompt: window::system_prompt(&self.project), tools })
            }
        };
        let workspace =
            Arc::new(Workspace::new(self.project.clone(), self.permissions.clone(), self.checkpoints.clone()));
        Ok(Agent {
            spender: Spender { conversation: conversation.id.clone(), agent: "main".into() },
            conversation,
            model,
            workspace,
            tools,
            events,
            engine: self.clone(),
            unfinished: Arc::default(),
            pending: None,
            closing: None,
        })
    }
}
