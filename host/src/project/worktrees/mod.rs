//! A run's own git repository and its worktrees. It borrows the objects of the user's repository, and changes nothing there.

mod changes;
mod dependencies;
pub(super) mod git;
pub mod guardian;
mod os_path;
mod packages;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
pub use changes::WorktreeChange;
use context_language::{Phrase, bail, phrase};
use git::Git;
pub use packages::PackageChange;

use super::{Original, Project, files};
use crate::conversation::lock;
use crate::log::OrLog;
use crate::sys::{self, RealPath};

/// `merge-tree --write-tree` came with this.
const OLDEST_GIT: [u32; 2] = [2, 38];
/// Files are stored byte for byte, whatever the project's attributes say.
const ATTRIBUTES: &str = "* -text -eol -filter -ident -working-tree-encoding !merge\n";

/// A test of a path in the user's folder.
pub type PathTest = Arc<dyn Fn(&Path) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Worktrees {
    project: Project,
    /// The top of the user's working tree, which may lie above the project.
    top: PathBuf,
    folder: PathBuf,
    git_dir: PathBuf,
    objects: PathBuf,
    /// Relative to `top`.
    dependencies: Vec<PathBuf>,
    hides: PathTest,
    /// Whether commands can be shown this folder of dependencies through a layer.
    can_layer: PathTest,
    /// The folders of dependencies that each worktree had when it was last collected.
    collected_dependencies: Arc<Mutex<HashMap<String, Vec<PathBuf>>>>,
}

/// A commit, and the files in which it has the marks of a conflict.
pub struct Merge {
    pub commit: String,
    pub conflicts: Vec<PathBuf>,
}

fn unique(stem: &str) -> String {
    format!("{stem}-{:08x}", fastrand::u32(..))
}

impl Worktrees {
    /// The inner error says why the project can have none. Files that `hides` names are never copied.
    pub async fn open(
        project: &Project,
        folder: PathBuf,
        hides: PathTest,
        can_layer: PathTest,
    ) -> Result<Result<Self, Phrase>> {
        let Some(repository) = project.own_repository() else {
            return Ok(Err(phrase!("This folder is not a git repository")));
        };
        let user = || Git::new(&repository.top);
        let (version, ignored) = tokio::join!(
            user().text(&["version"]),
            user().bytes(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"], b"")
        );
        let version: Vec<u32> =
            version.unwrap_or_default().split([' ', '.']).filter_map(|part| part.parse().ok()).collect();
        if version[..] < OLDEST_GIT[..] {
            return Ok(Err(phrase!("git 2.38 or later is not installed")));
        }
        let ignored = ignored?;
        if git::paths(&ignored).any(|path| project.root().starts_with(repository.top.join(path))) {
            return Ok(Err(phrase!("git ignores this folder")));
        }
        let dependencies = dependencies::among(&ignored, &repository.top);
        sys::create_private_dir(&folder)?;
        let folder = folder.real_path()?;
        let waited = folder.clone();
        tokio::task::spawn_blocking(move || guardian::wait_for_earlier(&waited)).await??;
        let objects = repository.common.join("objects");
        let git_dir = folder.join("repository");
        if !git_dir.exists() {
            let draft = folder.join(unique("new"));
            let format = user().text(&["rev-parse", "--show-object-format"]).await?;
            let config = format!("[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {format}\n");
            let own = [
                ("HEAD", "ref: refs/heads/none\n"),
                ("config", &config),
                ("info/attributes", ATTRIBUTES),
                ("objects/info/alternates", &objects.to_string_lossy()),
            ];
            for (name, text) in &own {
                files::write(&draft.join(name), text.as_bytes())?;
            }
            for name in ["refs", "hooks"] {
                fs::create_dir(draft.join(name))?;
            }
            for name in &["shallow", "info/exclude"] {
                _ = fs::copy(repository.common.join(name), draft.join(name));
            }
            fs::rename(draft, &git_dir)?;
        }
        Ok(Ok(Worktrees {
            project: project.clone(),
            top: repository.top,
            folder,
            git_dir,
            objects,
            dependencies,
            hides,
            can_layer,
            collected_dependencies: Arc::default(),
        }))
    }

    fn git(&self) -> Git {
        Git::new(&self.folder).with("GIT_DIR", &self.git_dir)
    }

    /// `index` is ours alone, and out of agents' reach.
    fn git_in(&self, top: &Path, index: &Path) -> Git {
        Git::new(top).with("GIT_DIR", &self.git_dir).with("GIT_WORK_TREE", top).with("GIT_INDEX_FILE", index)
    }

    /// The user's files as they are now, uncommitted work included. If nothing has changed since `earlier`, that is given.
    pub async fn present(&self, earlier: Option<&str>) -> Result<String> {
        let user = || Git::new(&self.top);
        let (tracked, untracked, head) = tokio::join!(
            user().bytes(&["ls-files", "-z", "--cached", "--recurse-submodules"], b""),
            user().bytes(&["ls-files", "-z", "--others", "--exclude-standard"], b""),
            user().text(&["rev-parse", "--verify", "--quiet", "HEAD^{commit}"]),
        );
        // What was there before stays covered, even if the user has since told git to ignore it.
        let index = self.folder.join("present.index");
        let mut listed = [tracked?, untracked?].concat();
        if let Some(earlier) = earlier {
            listed.extend(self.git().bytes(&["ls-tree", "-r", "-z", "--name-only", earlier], b"").await?);
        }
        let tree = self.tree_of(&self.top, &index, &listed).await?;
        match earlier {
            Some(earlier) if self.git().text(&["rev-parse", &format!("{earlier}^{{tree}}")]).await? == tree => {
                Ok(earlier.into())
            }
            _ => self.commit(&tree, &Vec::from_iter(earlier.or(head.as_deref().ok())), "The user's files").await,
        }
    }

    /// Brings an index up to date with the listed files. It is replaced whole, so a kill leaves no lock on it.
    async fn tree_of(&self, top: &Path, index: &Path, listed: &[u8]) -> Result<String> {
        let is_wanted = |path: &&Path| {
            let is_draft =
                path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(files::DRAFT.as_bytes()));
            // A folder in the list is another repository.
            let is_behind_link = || {
                path.ancestors().skip(1).any(|folder| !folder.as_os_str().is_empty() && top.join(folder).is_symlink())
            };
            !(is_draft
                || (self.hides)(&self.top.join(path))
                || self.dependencies.iter().any(|folder| path.starts_with(folder))
                || path.as_os_str().as_encoded_bytes().ends_with(b"/")
                || top != self.top && is_behind_link())
        };
        let wanted: std::collections::BTreeSet<_> = git::paths(listed).filter(is_wanted).collect();
        let input: Vec<u8> =
            wanted.iter().flat_map(|path| path.as_os_str().as_encoded_bytes().iter().chain(&[0])).copied().collect();
        let draft = self.folder.join(unique("index"));
        fs::hard_link(index, &draft).or_log("reusing an index");
        self.git_in(top, &draft)
            .bytes(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &input)
            .await?;
        let tree = self.git_in(top, &draft).text(&["write-tree"]).await?;
        fs::rename(&draft, index).or_log("keeping an index");
        Ok(tree)
    }

    async fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let parents = parents.iter().flat_map(|parent| ["-p", parent]);
        self.git().text(&["commit-tree", tree, "-m", message].into_iter().chain(parents).collect::<Vec<_>>()).await
    }

    /// Checks a commit out in a new worktree, and gives that one's name. `git worktree add` is not safe beside itself, so
    /// the three files that it would write are written here. It has the packages that the `earlier` worktrees installed.
    pub async fn add(&self, stem: &str, commit: &str, earlier: &[String]) -> Result<String> {
        let name = unique(stem);
        let top = self.top_of(&name);
        let own = self.git_dir.join("worktrees").join(&name);
        let index = self.index_of(&name);
        let links = [
            (own.join("HEAD"), commit.into()),
            (own.join("commondir"), "../..".into()),
            (own.join("gitdir"), top.join(".git").display().to_string()),
            (top.join(".git"), format!("gitdir: {}", own.display())),
        ];
        for (path, text) in links {
            files::write(&path, (text + "\n").as_bytes())?;
        }
        self.git_in(&top, &index).text(&["read-tree", "-u", "--reset", commit]).await?;
        fs::copy(index, own.join("index"))?;
        fs::create_dir_all(self.project_in(&name).root())?;
        self.provide_dependencies(&name, earlier).await?;
        Ok(name)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn top_of(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn index_of(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.index"))
    }

    pub fn project_in(&self, name: &str) -> Project {
        let root =
            self.top_of(name).iter().chain(self.project.root().strip_prefix(&self.top).into_iter().flatten()).collect();
        let borrowed =
            self.dependencies.iter().map(|folder| self.top.join(folder)).chain([self.objects.clone()]).collect();
        Project {
            root,
            top: self.top_of(name),
            is_whole_home: false,
            tree_check: Arc::default(),
            copy_of: Some(Arc::new(Original { project: self.project.clone(), borrowed, layers: self.layers_of(name) })),
        }
    }

    /// A worktree's files as a commit on top of `start`, whatever its agent has done with git.
    pub async fn collect(&self, name: &str, start: &str) -> Result<String> {
        let top = self.top_of(name);
        let index = self.index_of(name);
        let folders = self.dependencies_in(name).await?;
        lock(&self.collected_dependencies).insert(name.into(), folders);
        let listed = self
            .git_in(&top, &index)
            .bytes(&["ls-files", "-z", "--modified", "--deleted", "--others", "--exclude-standard"], b"")
            .await?;
        self.commit(&self.tree_of(&top, &index, &listed).await?, &[start], "Work of the team").await
    }

    /// Gives `ours` itself if it has all of `theirs`.
    pub async fn merge(&self, ours: &str, theirs: &str) -> Result<Merge> {
        let merging = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs];
        let containing = ["merge-base", "--is-ancestor", theirs, ours];
        let (contained, output) = tokio::join!(self.git().attempt(&containing, b""), self.git().attempt(&merging, b""));
        if contained?.status.success() {
            return Ok(Merge { commit: ours.into(), conflicts: Vec::new() });
        }
        let output = output?;
        let mut parts = git::paths(&output.stdout);
        let Some(tree) = parts.next().and_then(Path::to_str).filter(|_| matches!(output.status.code(), Some(0 | 1)))
        else {
            bail!("git merge-tree failed: {}", String::from_utf8_lossy(&output.stderr).trim())
        };
        Ok(Merge {
            commit: self.commit(tree, &[ours, theirs], "Merge").await?,
            conflicts: parts.map(Into::into).collect(),
        })
    }
}
