//! Where the files are that commands must not see or change: secret files, files that rules restrict, and git's folders.

mod history;
mod selection;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use context_language::tr;
use context_permissions::{Effect, FileUse, Policy};
use context_secrets::FileKind;
use history::ClosedFileHistory;
use selection::SurveyScope;

use super::{KnownSecrets, Loaded};
use crate::config::{ConfigDir, expand_home};
use crate::project::Project;
use crate::project::repository::Repository;
use crate::project::tracked::{GitIndex, TrackedFile};
use crate::project::watch::{MAX_ENTRIES, Watch};
use crate::store::Store;
use crate::sys::{RealPath, Stamp};

/// Each guard is a mount, and more than this would slow every command.
const MOST_GUARDS: usize = 3000;
/// How many files of a folder that may not be read are searched for values to mask.
const MOST_LEARNT_PER_FOLDER: usize = 100;
/// The kernel dates files by a clock that lags by up to one tick.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// No sandboxed command can read these, but one that runs outside could print them.
const PERSONAL_FILES: &str = ".aws/credentials .netrc .npmrc .pypirc .git-credentials .gitconfig .pgpass .env .vault-token \
    .docker/config.json .kube/config .config/gh/hosts.yml .cargo/credentials.toml .m2/settings.xml .gradle/gradle.properties \
    .bundle/config";

#[derive(Default)]
pub struct Inventory {
    /// The secret files that git cannot show anyway, whether or not a rule has opened them since.
    pub closed: BTreeSet<PathBuf>,
    /// The files and folders that rules restrict, without what such a folder holds.
    pub restricted: BTreeMap<PathBuf, Restriction>,
    /// Each link that a rule restricts, by where it leads.
    links: BTreeMap<PathBuf, PathBuf>,
    /// The folders in which git keeps the state of repositories, submodules and worktrees.
    pub git_folders: BTreeSet<PathBuf>,
    /// What git tracks at each closed or restricted path.
    pub tracked: HashMap<PathBuf, Vec<TrackedFile>>,
    /// The top of each folder that was searched.
    pub roots: Vec<PathBuf>,
    /// Whether the project was too large to be searched to its end.
    pub is_cut_short: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Restriction {
    pub reading: Option<Effect>,
    pub writing: Option<Effect>,
}

impl Restriction {
    fn of(policy: &Policy, path: &Path) -> Restriction {
        Restriction {
            reading: policy.restriction(FileUse::Read, path),
            writing: policy.restriction(FileUse::Write, path),
        }
    }
}

impl Inventory {
    /// Words for the user, if the project is past a limit.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.is_cut_short {
            warnings.push(tr!(
                "The project has over {MAX_ENTRIES} files, so its deepest folders were not searched for secret and restricted ones"
            ));
        }
        if !self.can_be_guarded() {
            warnings.push(tr!(
                "Over {MOST_GUARDS} files are secret or restricted, which is more than the sandbox can guard, so commands \
                 are asked about. Let a rule name their folder instead"
            ));
        }
        warnings
    }

    /// The name that a file has behind a link that a rule restricts, if there is such a link.
    pub fn restricted_alias(&self, path: &Path) -> Option<PathBuf> {
        self.links.iter().find_map(|(real, link)| Some(link.join(path.strip_prefix(real).ok()?).components().collect()))
    }

    /// The path that a rule matched, which may be a link to the restricted one.
    pub fn matched_path<'a>(&'a self, restricted: &'a Path) -> &'a Path {
        self.links.get(restricted).map_or(restricted, PathBuf::as_path)
    }

    pub fn can_be_guarded(&self) -> bool {
        self.closed.len() + self.restricted.len() <= MOST_GUARDS
    }
}

#[derive(Clone, Copy)]
pub enum Occasion {
    Step,
    /// The agent has been changing files since this time.
    ChangeSince(SystemTime),
}

/// Keeps the inventory up to date.
pub struct Surveyor {
    project: Project,
    secrets: Arc<KnownSecrets>,
    history: ClosedFileHistory,
    watch: Option<Surveyed>,
    is_thorough: bool,
    /// Whether each file was a secret one, as of its stamp.
    examined: HashMap<PathBuf, (Stamp, bool)>,
    /// Files that bear on the inventory and whose changes are not reported: git's indexes, and the targets of links.
    dependencies: Vec<(PathBuf, Option<Stamp>)>,
    latest: Arc<Inventory>,
}

struct Surveyed {
    policy: Arc<Policy>,
    scope: SurveyScope,
    watch: Watch,
}

/// The indexes that one update has read, by the top of each repository.
#[derive(Default)]
struct Indexes(HashMap<PathBuf, (PathBuf, Option<Stamp>, Option<GitIndex>)>);

impl Indexes {
    fn files_at(&mut self, path: &Path) -> Vec<TrackedFile> {
        let Some(repository) = path.parent().and_then(Repository::holding) else { return Vec::new() };
        let (.., index) = self.0.entry(repository.top.clone()).or_insert_with(|| {
            let file = repository.index_file();
            let stamp = Stamp::at(&file);
            (file, stamp, repository.index())
        });
        index.as_ref().map(|index| index.files_at(path)).unwrap_or_default()
    }
}

impl Surveyor {
    pub fn new(project: Project, store: Store, secrets: Arc<KnownSecrets>) -> Surveyor {
        Surveyor {
            history: ClosedFileHistory::new(&project, store),
            project,
            secrets,
            watch: None,
            is_thorough: true,
            examined: HashMap::new(),
            dependencies: Vec::new(),
            latest: Arc::default(),
        }
    }

    pub fn latest(&self) -> Arc<Inventory> {
        self.latest.clone()
    }

    pub fn be_thorough_once(&mut self) {
        self.is_thorough = true;
    }

    pub fn update(&mut self, loaded: &Loaded, config: &ConfigDir, occasion: Occasion) -> Arc<Inventory> {
        let is_thorough = std::mem::take(&mut self.is_thorough);
        let mut surveyed = match self.watch.take() {
            Some(surveyed) if Arc::ptr_eq(&surveyed.policy, &loaded.policy) => surveyed,
            earlier => {
                let scope = SurveyScope::of(&self.project, loaded, config);
                let watch = match earlier.filter(|earlier| earlier.scope == scope) {
                    Some(earlier) => earlier.watch,
                    None => scope.watch(loaded.policy.clone()),
                };
                Surveyed { policy: loaded.policy.clone(), scope, watch }
            }
        };
        let has_changed = surveyed.watch.update(is_thorough);
        if has_changed || self.dependencies.iter().any(|(path, stamp)| Stamp::at(path) != *stamp) {
            self.latest = Arc::new(self.take_stock(&surveyed, occasion));
        }
        if is_thorough {
            for path in PERSONAL_FILES.split_ascii_whitespace().map(|name| expand_home("~").join(name)) {
                self.holds_secrets(&path, context_secrets::classify(&path).unwrap_or(FileKind::Settings));
            }
        }
        self.watch = Some(surveyed);
        self.latest.clone()
    }

    fn take_stock(&mut self, Surveyed { policy, scope, watch }: &Surveyed, occasion: Occasion) -> Inventory {
        let mut inventory =
            Inventory { roots: scope.roots.clone(), is_cut_short: watch.is_cut_short, ..Inventory::default() };
        let mut indexes = Indexes::default();
        self.dependencies.clear();
        for folder in scope.roots.iter().filter_map(|root| Repository::holding(root)) {
            inventory.git_folders.extend([folder.own, folder.common]);
        }
        // The walk finds only what lies inside these folders, and a rule may name one as a whole.
        for path in scope.writable.iter().chain(&watch.found) {
            if selection::is_git_head(path) {
                inventory.git_folders.extend(path.parent().map(Into::into));
                continue;
            }
            let Ok(real) = path.real_path() else { continue };
            if real != *path || watch.needs_polling(path) {
                self.dependencies.push((real.clone(), Stamp::at(&real)));
            }
            if let Some(kind) = context_secrets::classify(path)
                && self.holds_secrets(&real, kind)
            {
                let tracked = indexes.files_at(&real);
                let is_agents_work =
                    matches!(occasion, Occasion::ChangeSince(start) if was_written_since(&real, start));
                if self.history.is_closed(&real, tracked.first(), is_agents_work) {
                    inventory.closed.insert(real.clone());
                    inventory.tracked.insert(real.clone(), tracked);
                }
            }
            let restriction = Restriction::of(policy, path);
            let parent =
                path.parent().filter(|_| !scope.roots.iter().any(|root| Some(root.as_path()) == path.parent()));
            let is_inherited = real == *path
                && !scope.writable.contains(path)
                && parent.is_some_and(|parent| Restriction::of(policy, parent) == restriction);
            if restriction.writing.is_some() && !is_inherited {
                inventory.restricted.insert(real.clone(), restriction);
                if real != *path {
                    inventory.links.insert(real.clone(), path.clone());
                }
                let tracked = indexes.files_at(&real);
                if restriction.reading.is_some() {
                    self.learn_tracked(&tracked);
                }
                inventory.tracked.insert(real, tracked);
            }
        }
        self.history.save(&inventory.closed);
        self.dependencies.extend(indexes.0.into_values().map(|(file, stamp, _)| (file, stamp)));
        inventory
    }

    /// git can show a tracked file although a rule hides it, so at least its passwords are masked.
    fn learn_tracked(&mut self, tracked: &[TrackedFile]) {
        for file in tracked.iter().take(MOST_LEARNT_PER_FOLDER).filter(|file| !context_secrets::is_template(&file.path))
        {
            self.holds_secrets(&file.path, context_secrets::classify(&file.path).unwrap_or(FileKind::MaybeLogin));
        }
    }

    /// Reads a file unless it is as it was, and learns its values.
    fn holds_secrets(&mut self, path: &Path, kind: FileKind) -> bool {
        let Some(stamp) = Stamp::at(path) else { return false };
        match self.examined.get(path) {
            Some(&(earlier, is_secret)) if earlier == stamp => is_secret,
            _ => {
                let is_secret = self.secrets.learn_file(path, kind);
                self.examined.insert(path.into(), (stamp, is_secret));
                is_secret
            }
        }
    }

    /// Whether a file is closed. `kind` is what its name suggests. It need not lie in a folder that is searched.
    pub fn is_closed(&mut self, path: &Path, kind: Option<FileKind>) -> bool {
        let is_listed = self.watch.as_ref().is_some_and(|surveyed| surveyed.watch.found.contains(path));
        let was_examined = self.examined.get(path).is_some_and(|(stamp, _)| Some(*stamp) == Stamp::at(path));
        match kind {
            _ if self.latest.closed.contains(path) => true,
            Some(kind) if !(is_listed && was_examined) => {
                self.holds_secrets(path, kind)
                    && self.history.is_closed(path, Indexes::default().files_at(path).first(), false)
            }
            _ => false,
        }
    }
}

pub fn was_written_since(path: &Path, start: SystemTime) -> bool {
    path.symlink_metadata().and_then(|found| found.modified()).is_ok_and(|modified| modified + CLOCK_TICK >= start)
}
