//! The state that one conversation's tools share.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use context_language::shown;
use context_permissions::Verdict;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::background::BackgroundJobs;
use super::budget::CallBudget;
use super::consent::QuestionHook;
use super::known_files::KnownFiles;
use super::recording::Recorder;
use super::web_search::Searcher;
use crate::access::{Access, Inventory, Permissions, ShellState};
use crate::conversation::{Check, Events};
use crate::knowledge::{Library, TurnSettings, notes};
use crate::mcp::Mcp;
use crate::net::Http;
use crate::plugins::Plugins;
use crate::project::checkpoints::Checkpoints;
use crate::project::status::TreeCheck;
use crate::project::{Project, Target, WorkingFolder, files, lookalikes, walk};
use crate::sandbox::steers_programs;
use crate::shell::Shell;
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

/// Runs the checks of `context doctor`, which need the layers above the tools.
pub type Diagnose = Arc<dyn Fn() -> BoxFuture<'static, Result<Vec<Check>>> + Send + Sync>;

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
    pub shell: Shell,
    pub jobs: BackgroundJobs,
    pub budget: Arc<CallBudget>,
    pub recorder: Recorder,
    pub known_files: KnownFiles,
    pub loaded_skills: Mutex<BTreeSet<String>>,
    pub tree_check: TreeCheck,
    pub diagnose: Diagnose,
    pub searcher: Searcher,
    pub question_hook: QuestionHook,
    /// Whether the running command is a team's check, which may take longer than a model's.
    pub is_checking: AtomicBool,
}

impl Workspace {
    pub fn new(
        library: Library,
        checkpoints: Arc<Checkpoints>,
        reducer: Reducer,
        services: Services,
        events: Events,
        conversation: String,
        diagnose: Diagnose,
    ) -> Self {
        Workspace {
            project: library.project.clone(),
            permissions: library.permissions.clone(),
            shell: Shell::new(library.permissions.clone(), events.clone(), reducer.lineage.clone()),
            jobs: BackgroundJobs::new(events.clone()),
            recorder: Recorder::new(checkpoints, library.permissions.clone(), events.clone()),
            budget: Arc::new(CallBudget::new(reducer.profile.clone())),
            library,
            own_conversation: conversation.clone(),
            conversation,
            reducer: Arc::new(reducer),
            services,
            events,
            known_files: KnownFiles::default(),
            loaded_skills: Mutex::default(),
            tree_check: TreeCheck::default(),
            diagnose,
            searcher: Searcher::new(),
            question_hook: QuestionHook::new(),
            is_checking: AtomicBool::new(false),
        }
    }

    /// A worker has its own shell, under the same rules, and its changes are part of its parent's turn.
    pub fn for_worker(&self, own_conversation: String, library: Library, events: Events) -> Self {
        let Reducer { outputs, profile, lineage, secrets, .. } = &*self.reducer;
        let reducer = Reducer::new(outputs.clone(), profile.clone(), lineage.clone(), secrets.clone());
        let mut workspace = Workspace::new(
            library,
            self.recorder.checkpoints.clone(),
            reducer,
            self.services.clone(),
            events,
            self.conversation.clone(),
            self.diagnose.clone(),
        );
        if workspace.project.is_worktree() {
            // A team's members work side by side, and would write over each other's files in one `/tmp`.
            workspace.shell =
                Shell::new(workspace.permissions.clone(), workspace.events.clone(), own_conversation.clone());
        } else {
            workspace.recorder.set_turn(self.recorder.turn());
        }
        Workspace { own_conversation, budget: self.budget.clone(), ..workspace }
    }

    /// Puts a command's or a skill's rules in force until the turn ends.
    pub fn take_up_rules(&self, settings: TurnSettings) -> Result<()> {
        self.events.notify_all(settings.notices.iter().map(shown).collect());
        if settings.rules.is_empty() { Ok(()) } else { self.permissions.add_for_turn(settings.rules) }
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
            self.events.notify(warning);
        }
        Ok(inventory)
    }

    /// Relative paths start where the shell is, so that they mean the same to every tool.
    pub fn folder(&self) -> WorkingFolder {
        let mut folder = self.project.seen_from(self.shell.directory());
        folder.temporary = self.shell.folder_shown_as_temporary();
        folder
    }

    /// The file that a path means to a tool. Under `/tmp` that is the conversation's own, or else one of the user's.
    pub fn locate(&self, path: &str) -> Result<Target> {
        Ok(self.shell.place(self.folder().locate_checked(path)?, |users| users != Path::new("/tmp")))
    }

    /// The same for a file that is to be written whole. That is the user's only if the model has read it.
    pub(super) fn locate_new(&self, path: &str) -> Result<Target> {
        Ok(self.shell.place(self.folder().locate_checked(path)?, |users| self.known_files.has_seen(users)))
    }

    /// Finds out in the background whether the tree is dirty, where that took too long for the system prompt.
    pub fn check_large_repository(&self) {
        if let Some(repository) = self.project.own_repository().filter(|repository| !repository.is_small()) {
            self.tree_check.start(repository);
        }
    }

    /// A file's bytes, or `None` if there is no such file.
    pub(super) fn read_if_present(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        match files::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| self.explain(path, error)),
        }
    }

    /// Makes a change to one file part of the turn, for `/undo`.
    pub fn change(&self, path: &Path, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let written = if self.shell.is_scratch(path) {
            // An undo leaves these alone, as the model may keep a backup there.
            change()
        } else if steers_programs(path) {
            self.shell.with_approved_change(|| self.recorder.record_write(path, change))
        } else {
            self.recorder.record_write(path, change)
        };
        notes::keep_out_of_git(self.project.root());
        written.with_context(|| format!("Cannot write {}", self.folder().display(path)))
    }

    pub(super) fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let start = SystemTime::now();
        self.change(path, || {
            self.ensure_same_place(path)?;
            Ok(files::write(path, bytes)?)
        })?;
        self.permissions.survey_after_change(start);
        Ok(())
    }

    /// A running command could have swapped a folder for a link since the path was judged.
    pub(super) fn ensure_same_place(&self, path: &Path) -> Result<()> {
        ensure!(self.project.resolve(&path.to_string_lossy()) == path, "the path now leads elsewhere");
        Ok(())
    }

    /// Words a failure to read a path so that the next try can succeed.
    pub(super) fn explain(&self, path: &Path, error: io::Error) -> anyhow::Error {
        let shown = self.folder().display(path);
        match error.kind() {
            ErrorKind::IsADirectory => anyhow!("{shown} is a folder. List it with Glob."),
            ErrorKind::NotFound if let Some(real) = lookalikes::find(path) => {
                let real = self.folder().display(&real);
                anyhow!(
                    "{shown} does not exist. Did you mean {real}? It only looks the same. In JSON it is {}",
                    lookalikes::spelt_out(&real)
                )
            }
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
}
