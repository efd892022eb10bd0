//! Turns the rules and the inventory into what the sandbox enforces.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use context_permissions::{Effect, FileUse, GitWork, Policy};

use super::{Inventory, Permissions};
use crate::project::repository::Repository;
use crate::project::tracked::TrackedFile;
use crate::project::{Target, walk};
use crate::sandbox::{self, DeniedPaths, Guard, Guards, Layout, Leeway, Placeholder, SettingsGuard, Tier};
use crate::sys::Stamp;

/// A hidden folder gets a placeholder for each tracked file in it, up to this many. Past that it is sealed.
const MOST_PLACEHOLDERS: usize = 200;

impl Permissions {
    /// The folders and variables that a sandbox is started with.
    pub fn layout(&self, scratch: &Path, is_read_only: bool) -> Layout {
        let project = &self.project;
        let loaded = self.loaded();
        let policy = &loaded.policy;
        let storage = self.config.project_data(project.original().root()).join("sandbox");
        let home = sandbox::home();
        let is_within = |path: &Path, folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));

        let mut writable = vec![project.top().to_owned()];
        let common = project.repository().map(|repository| repository.common);
        writable.extend(common.filter(|common| !common.starts_with(project.top())));
        writable.extend(loaded.directories.iter().map(|(folder, _)| folder.clone()));
        // A worktree's rules are anchored in the user's folder too, and that stays out of its reach.
        let is_users_own = |path: &Path| project.is_worktree() && path.starts_with(project.original().top());
        for path in policy.allowed_literals(FileUse::Write).filter(|path| !is_users_own(path)) {
            if !is_within(path, &writable) {
                writable.push(path.clone());
            }
        }
        let mut readable = loaded.toolchains().readable.clone();
        let mut caches = loaded.toolchains().caches.clone();
        let mut hidden = [&loaded.credentials[..], &loaded.toolchains().secrets].concat();
        for path in policy.allowed_literals(FileUse::Read).filter(|path| !is_users_own(path)) {
            hidden.retain(|credential| credential != path);
            if !is_within(path, &writable)
                && (!is_within(path, &readable) || is_within(path, &hidden) || is_within(path, &caches))
            {
                readable.push(path.clone());
            }
        }
        // Within the writable folders, guards do this without a new sandbox.
        let is_out_of_bounds =
            |path: &&PathBuf| !is_within(path, &writable) && policy.restriction(FileUse::Read, path).is_some();
        let is_in_view = |path: &&PathBuf| {
            (is_within(path, &readable) || is_within(path, &caches))
                && !project.own_repository().is_some_and(|repository| path.starts_with(repository.top))
        };
        hidden.extend(policy.restricted_literals().filter(is_out_of_bounds).filter(is_in_view).cloned());
        let may_read = |path: &Path| policy.restriction(FileUse::Read, path).is_none();
        readable.retain(|path| may_read(path));
        caches.retain(|path| may_read(path) && !is_within(path, &writable));
        writable.retain(|path| path == project.top() || may_read(path));

        let is_withheld = |name: &str, value: &str| {
            !policy.passes_variable(name).unwrap_or_else(|| !context_secrets::is_credential(name, value))
        };
        let variables = env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value));
        let (withheld, passed): (Vec<_>, Vec<_>) =
            variables.partition(|(name, value)| is_withheld(name, &value.to_string_lossy()));
        Layout {
            readable,
            writable,
            is_read_only,
            caches,
            layers: project.layers().into(),
            is_one_of_many: project.is_worktree(),
            hidden,
            scratch: scratch.into(),
            cache_home: sandbox::cache_home(&home),
            storage: project.resolve(&storage.to_string_lossy()),
            settings_copies: sandbox::settings_copies(&home, may_read),
            home,
            ports: if sandbox::GUARDS_ARE_FIXED { policy.open_ports() } else { Vec::new() },
            withheld_variables: withheld.into_iter().map(|(name, _)| name).collect(),
            granted_variables: passed
                .into_iter()
                .map(|(name, _)| name)
                .filter(|name| policy.passes_variable(name).is_some())
                .collect(),
            denied: if sandbox::GUARDS_ARE_FIXED { self.denied_paths(policy) } else { Vec::new() },
        }
    }

    /// For a sandbox that takes its guards once, as patterns.
    fn denied_paths(&self, policy: &Policy) -> Vec<DeniedPaths> {
        let mut denied = Vec::new();
        for usage in [FileUse::Write, FileUse::Read] {
            let regexes = policy.denied_regexes(usage).into_iter();
            denied.extend(regexes.map(|regex| DeniedPaths::Matching {
                regex: regex.matches,
                exceptions: regex.exceptions,
                is_readable: usage == FileUse::Write,
            }));
        }
        for (path, guard) in self.mounted_guards(&self.survey(), &[], GitWork::None).paths {
            match guard {
                Guard::ReadOnly => denied.push(DeniedPaths::Under { path, is_readable: true }),
                Guard::Closed(_) | Guard::Sealed => denied.push(DeniedPaths::Under { path, is_readable: false }),
                Guard::Pinned | Guard::Extended { .. } => {}
            }
        }
        denied
    }

    /// The guards for one command. The files that it names are left open unless a rule denies them, because the command
    /// runs only if the user has agreed to those.
    pub fn guards(
        &self,
        tier: Tier,
        inventory: &Inventory,
        named: &[(FileUse, Target)],
        git_work: GitWork,
    ) -> Result<Guards> {
        let mut guards = match tier {
            Tier::Off => return Ok(Guards::default()),
            Tier::Landlock => self.settings_guards(inventory, SettingsGuard::Comparison),
            Tier::Full => {
                if git_work == GitWork::MovesTreeAmongOthers
                    && let Some(path) = inventory.restricted.keys().find(|path| can_be_left_to_git(path, inventory))
                {
                    bail!(
                        "Nothing ran. git may have to replace {}, which the user's rules keep from other programs. Run \
                         the git commands in a call of their own.",
                        self.project.display(path)
                    );
                }
                self.mounted_guards(inventory, named, git_work)
            }
        };
        guards.leeway = match git_work {
            GitWork::MovesTreeAlone => Leeway::Anything,
            GitWork::MovesTreeAmongOthers => Leeway::Committed,
            GitWork::None | GitWork::Bookkeeping => Leeway::Known,
        };
        Ok(guards)
    }

    /// The folders in which agents read settings: each from the top down to where they start, and the added ones.
    fn folders_with_settings(&self) -> Vec<PathBuf> {
        let own = self.project.root().ancestors().take_while(|folder| folder.starts_with(self.project.top()));
        own.map(PathBuf::from).chain(self.loaded().directories.iter().map(|(folder, _)| folder.clone())).collect()
    }

    fn settings_guards(&self, inventory: &Inventory, means: SettingsGuard) -> Guards {
        Guards::for_settings(&self.folders_with_settings(), &inventory.git_folders, means)
    }

    fn mounted_guards(&self, inventory: &Inventory, named: &[(FileUse, Target)], git_work: GitWork) -> Guards {
        let means = if git_work == GitWork::None { SettingsGuard::Mounts } else { SettingsGuard::RoomForGit };
        let mut guards = self.settings_guards(inventory, means);
        self.add_unsaved(&mut guards, &self.folders_with_settings(), named);
        let mut hidden = BTreeMap::new();
        let is_guarded = |path: &Path| git_work != GitWork::MovesTreeAlone || !can_be_left_to_git(path, inventory);
        self.add_inventory(&mut guards, &mut hidden, inventory, named, &is_guarded);
        if let Some(lead) = self.lead.as_ref().filter(|_| self.project.is_worktree()) {
            let is_borrowed = |path: &Path| self.project.borrowed().iter().any(|folder| path.starts_with(folder));
            self.add_inventory(&mut guards, &mut BTreeMap::new(), &lead.survey(), named, &is_borrowed);
        }
        for (top, HiddenFromGit { common, untracked, tracked }) in hidden {
            guards.keep_from_git(&top, &common, &untracked, &tracked);
        }
        guards
    }

    /// What no checkpoint holds is read-only, unless the user has agreed to a change.
    fn add_unsaved(&self, guards: &mut Guards, writable: &[PathBuf], named: &[(FileUse, Target)]) {
        let policy = self.policy();
        for path in self.gaps().files() {
            let is_written =
                named.iter().any(|(usage, target)| *usage == FileUse::Write && target.path.starts_with(path));
            if is_written || policy.opens(FileUse::Write, path) || path.symlink_metadata().is_err() {
                continue;
            }
            guards.add(path, Guard::ReadOnly);
            // The next command's guard would miss a file whose folder had been renamed.
            let is_inside = |folder: &&Path| writable.iter().any(|root| folder.starts_with(root) && folder != root);
            guards.unmovable.extend(path.ancestors().skip(1).take_while(is_inside).map(PathBuf::from));
        }
    }

    fn add_inventory(
        &self,
        guards: &mut Guards,
        hidden: &mut BTreeMap<PathBuf, HiddenFromGit>,
        inventory: &Inventory,
        named: &[(FileUse, Target)],
        is_in_view: &dyn Fn(&Path) -> bool,
    ) {
        if !inventory.can_be_guarded() {
            return;
        }
        let policy = self.policy();
        let is_named = |path: &Path| named.iter().any(|(_, target)| target.path.starts_with(path));
        let is_written =
            |path: &Path| named.iter().any(|(usage, target)| *usage == FileUse::Write && target.path.starts_with(path));
        let tracked_at = |path: &Path| inventory.tracked.get(path).map_or(&[][..], Vec::as_slice);
        let mut keep_from_git = |path: &Path, tracked: &[TrackedFile]| {
            if let Some(Repository { top, common, .. }) = path.parent().and_then(Repository::holding) {
                let entry = hidden.entry(top).or_insert(HiddenFromGit { common, ..HiddenFromGit::default() });
                entry.untracked.push(path.into());
                entry.tracked.extend(tracked.iter().take(MOST_PLACEHOLDERS).map(|file| file.path.clone()));
            }
        };
        for path in inventory.closed.iter().filter(|path| is_in_view(path)) {
            let is_open = policy.opens(FileUse::Read, path) || named.iter().any(|(_, target)| target.path == *path);
            if !is_open {
                guards.add(path, placeholder(path, tracked_at(path)));
            }
            // Even a file that has been opened is not for `git add -A` to commit.
            keep_from_git(path, if is_open { &[] } else { tracked_at(path) });
        }
        for (path, restriction) in inventory.restricted.iter().filter(|(path, _)| is_in_view(path)) {
            let holds = |effect: Option<Effect>, is_lifted: bool| {
                effect == Some(Effect::Deny) || effect == Some(Effect::Ask) && !is_lifted
            };
            if holds(restriction.reading, is_named(path)) {
                guards.add(path, placeholder(path, tracked_at(path)));
                keep_from_git(path, tracked_at(path));
            } else if holds(restriction.writing, is_written(path)) {
                guards.add(path, Guard::ReadOnly);
            }
            // Renaming a folder above the file would take it out of the rule's reach.
            let Some(root) = inventory.roots.iter().find(|root| path.starts_with(root)) else { continue };
            let elsewhere = root.join("any-other-folder").join(path.file_name().unwrap_or_default());
            if policy.restriction(FileUse::Write, &elsewhere).is_none() {
                guards
                    .unmovable
                    .extend(path.ancestors().skip(1).take_while(|folder| folder != root).map(PathBuf::from));
            }
        }
    }
}

/// What git must be told about the hidden paths of one repository.
#[derive(Default)]
struct HiddenFromGit {
    common: PathBuf,
    untracked: Vec<PathBuf>,
    tracked: Vec<PathBuf>,
}

/// Whether git tracks a restricted path, and lifting its guard would show nothing that git cannot show anyway.
fn can_be_left_to_git(path: &Path, inventory: &Inventory) -> bool {
    let Some(restriction) = inventory.restricted.get(path).filter(|_| !inventory.closed.contains(path)) else {
        return false;
    };
    let Some(tracked) = inventory.tracked.get(path).filter(|tracked| !tracked.is_empty()) else { return false };
    if restriction.reading.is_none() {
        return true;
    }
    let is_unchanged = |file: &TrackedFile| Stamp::at(&file.path).is_some_and(|stamp| file.was_seen_as(stamp));
    tracked.iter().all(is_unchanged) && walk::count_files(path, tracked.len() + 1) == tracked.len()
}

fn placeholder(path: &Path, tracked: &[TrackedFile]) -> Guard {
    if tracked.len() > MOST_PLACEHOLDERS || tracked.iter().any(|file| !file.is_regular && file.path != path) {
        return Guard::Sealed;
    }
    let of = |file: &TrackedFile| Placeholder {
        path: file.path.strip_prefix(path).unwrap_or(&file.path).into(),
        length: file.length,
        is_executable: file.is_executable,
    };
    Guard::Closed(tracked.iter().map(of).collect())
}
