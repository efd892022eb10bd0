//! The state that one conversation's tools share.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use context_permissions::Verdict;
use indexmap::IndexMap;
use tokio_util::sync::CancellationToken;

use crate::access::{Access, Inventory, Permissions};
use crate::conversation::{Event, Events, lock};
use crate::knowledge::Library;
use crate::mcp::Mcp;
use crate::net::Http;
use crate::plugins::Plugins;
use crate::project::checkpoints::{Checkpoints, TurnId};
use crate::project::status::TreeCheck;
use crate::project::{Project, WorkingFolder, files, walk};
use crate::shell::{Job, Shell};
use crate::window::Reducer;

/// How long a search for a mistyped path may hold up its error.
const SUGGESTION_TIME: Duration = Duration::from_millis(150);

/// What lies outside the program.
#[derive(Clone)]
pub struct Services {
    pub http: Arc<Http>,
    pub plugins: Arc<Plugins>,
    pub mcp: Arc<Mcp>,
}

pub struct Workspace {
    pub project: Project,
    pub permissions: Arc<Permissions>,
    pub library: Library,
    /// The id of the user's conversation, also for a subagent.
    pub conversation: String,
    /// The id of this agent's own.
    pub own_conversation: String,
    pub reducer: Arc<Reducer>,
    pub services: Services,
    pub events: Events,
    /// By this agent and all that it starts.
    pub commands_run: Arc<AtomicU32>,
    /// The text of files that were read whole, for as long as that is in the window.
    pub last_read: Mutex<IndexMap<PathBuf, String>>,
    pub loaded_skills: Mutex<BTreeSet<String>>,
    pub shell: Shell,
    pub checkpoints: Arc<Checkpoints>,
    /// The checkpointed turn that writes count toward.
    pub(super) turn: Mutex<Option<TurnId>>,
    pub tree_check: TreeCheck,
    /// A fingerprint of each file as the model last knew it.
    seen: Mutex<HashMap<PathBuf, Fingerprint>>,
    background: Mutex<Vec<(String, Arc<Job>)>>,
}

/// How a file's present content relates to what the model knows of it.
#[derive(PartialEq)]
pub(super) enum Knowledge {
    Unread,
    Current,
    Stale,
}

/// Enough to notice that someone saved a file, and quick on a large one.
type Fingerprint = (usize, u32);

fn fingerprint(bytes: &[u8]) -> Fingerprint {
    (bytes.len(), crc32fast::hash(bytes))
}

impl Workspace {
    pub fn new(
        library: Library,
        checkpoints: Arc<Checkpoints>,
        reducer: Reducer,
        services: Services,
        events: Events,
        conversation: String,
    ) -> Self {
        Workspace {
            project: library.project.clone(),
            permissions: library.permissions.clone(),
            shell: Shell::new(library.permissions.clone()),
            library,
            own_conversation: conversation.clone(),
            conversation,
            reducer: Arc::new(reducer),
            services,
            events,
            commands_run: Arc::default(),
            last_read: Mutex::default(),
            loaded_skills: Mutex::default(),
            checkpoints,
            turn: Mutex::default(),
            tree_check: TreeCheck::default(),
            seen: Mutex::default(),
            background: Mutex::default(),
        }
    }

    /// A subagent has its own shell, under the same rules, and its changes are part of its parent's turn.
    pub fn for_subagent(&self, own_conversation: String, library: Library, events: Events) -> Self {
        let Reducer { outputs, profile, lineage, secrets, .. } = &*self.reducer;
        let reducer = Reducer::new(outputs.clone(), profile.clone(), lineage.clone(), secrets.clone());
        let workspace = Workspace::new(
            library,
            self.checkpoints.clone(),
            reducer,
            self.services.clone(),
            events,
            self.conversation.clone(),
        );
        let workspace = Workspace { own_conversation, commands_run: self.commands_run.clone(), ..workspace };
        if !workspace.project.is_worktree() {
            workspace.set_turn(self.turn());
        }
        workspace
    }

    /// `arguments` is the call's JSON.
    pub fn judge(&self, tool: &str, arguments: &str, access: &Access) -> Verdict {
        self.permissions.judge(tool, arguments, access, &self.shell)
    }

    /// Takes in any change to the rules, and finds the files that are secret or restricted now. No tool may run before
    /// this, as its result could not be masked.
    pub async fn survey(&self) -> Result<Arc<Inventory>> {
        let permissions = self.permissions.clone();
        let inventory =
            tokio::task::spawn_blocking(move || permissions.reload_if_changed().map(|()| permissions.survey()))
                .await??;
        for warning in inventory.warnings().into_iter().filter(|warning| self.permissions.is_news(warning)) {
            self.events.send(Event::Notice(warning));
        }
        Ok(inventory)
    }

    /// Relative paths start where the shell is, so that they mean the same to every tool.
    pub fn folder(&self) -> WorkingFolder {
        self.project.seen_from(self.shell.directory())
    }

    /// Finds out in the background whether the tree is dirty, where that took too long for the system prompt.
    pub fn check_large_repository(&self) {
        if let Some(repository) = self.project.own_repository().filter(|repository| !repository.is_small()) {
            self.tree_check.start(repository);
        }
    }

    pub(super) fn note_seen(&self, path: &Path, bytes: &[u8]) {
        lock(&self.seen).insert(path.into(), fingerprint(bytes));
    }

    pub(super) fn knowledge_of(&self, path: &Path, bytes: &[u8]) -> Knowledge {
        match lock(&self.seen).get(path) {
            None => Knowledge::Unread,
            Some(&seen) if seen == fingerprint(bytes) => Knowledge::Current,
            Some(_) => Knowledge::Stale,
        }
    }

    /// A file's bytes, or `None` if there is no such file.
    pub(super) fn read_if_present(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        match files::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| self.explain(path, error)),
        }
    }

    pub(super) fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let start = SystemTime::now();
        self.change(path, || {
            // A running command could have swapped a folder for a link since the path was judged.
            ensure!(self.project.resolve(&path.to_string_lossy()) == path, "the path now leads elsewhere");
            Ok(files::write(path, bytes)?)
        })?;
        self.permissions.survey_after_change(start);
        Ok(())
    }

    /// Words a failure to read a path so that the next try can succeed.
    pub(super) fn explain(&self, path: &Path, error: io::Error) -> anyhow::Error {
        let shown = self.folder().display(path);
        match error.kind() {
            ErrorKind::IsADirectory => anyhow!("{shown} is a folder. List it with Glob."),
            ErrorKind::NotFound => match self.namesakes(path)[..] {
                [] => anyhow!(
                    "{shown} does not exist. Paths are relative to {}; find files with Glob.",
                    self.shell.directory().display()
                ),
                ref similar => anyhow!("{shown} does not exist. Did you mean {}?", similar.join(" or ")),
            },
            _ => anyhow!("Cannot read {shown}: {error}."),
        }
    }

    fn namesakes(&self, missing: &Path) -> Vec<String> {
        let deadline = Instant::now() + SUGGESTION_TIME;
        let enough = CancellationToken::new();
        let stem = missing.file_stem().unwrap_or_default();
        let mut found = walk::list(self.project.top(), &enough, |path| {
            if Instant::now() > deadline {
                enough.cancel();
            }
            path.file_stem().is_some_and(|other| other.eq_ignore_ascii_case(stem))
        });
        found.sort_by_key(|path| path.file_name() != missing.file_name());
        found.iter().take(3).map(|path| self.folder().display(path)).collect()
    }

    /// Gives a job the id by which the model can return to it.
    pub(super) fn keep_job(&self, command: &str, job: Arc<Job>) -> usize {
        let mut background = lock(&self.background);
        background.push((command.into(), job));
        background.len()
    }

    /// Finds a job and its command. Models write the id as a string or as a number.
    pub(super) fn job(&self, id: &serde_json::Value) -> Result<(String, Arc<Job>)> {
        let background = lock(&self.background);
        let number = id.as_u64().or_else(|| id.as_str()?.parse().ok());
        let found = number.and_then(|number| background.get(usize::try_from(number).ok()?.checked_sub(1)?));
        found.cloned().with_context(|| match background.len() {
            0 => format!("There is no job {id}. Jobs end when Context Code exits; start one with run_in_background."),
            last => format!("There is no job {id}. Ids run from 1 to {last}."),
        })
    }
}
