//! What the tests of checkpoints share: running a turn, and telling how a project is.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Part, Service, World, reply, say};

/// These commands throw work away, so they would be questions.
const ALLOWED: &str = "Bash,Bash(rm -rf:*),Bash(git reset --hard:*),Bash(git clean:*),Bash(git branch -D:*),\
    Bash(git stash drop:*),Bash(git reflog expire:*)";

/// Each path of a project, with its kind, mode and content in words.
pub type Tree = BTreeMap<PathBuf, String>;

/// Bytes that have no two chunks alike. They are the same on every call.
pub fn noise(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(length as u64);
    let mut bytes = vec![0; length];
    random.fill(&mut bytes);
    bytes
}

impl World {
    /// One more prompt in the folder's conversation, to which the model answers with these calls.
    pub fn turn(&self, prompt: &str, calls: impl IntoIterator<Item = Part>) -> Service {
        let service = Service::claude([reply(calls), say("Done.")]);
        let mut arguments = vec!["-p", prompt, "--allowedTools", ALLOWED];
        if self.config.join("project-data").exists() {
            arguments.push("--continue");
        }
        self.run(&service, &arguments).succeeded();
        service
    }

    pub fn with_git_identity(&self) -> &Self {
        self.file("../.gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n")
    }

    /// It leaves out git's objects, which an undo keeps, its index, whose bytes say little, and Python's caches.
    pub fn tree(&self) -> Tree {
        let mut tree = Tree::new();
        add_folder(&self.project, Path::new(""), &mut tree);
        tree
    }

    /// What the checkpoints take on the disk.
    pub fn checkpoint_bytes(&self) -> u64 {
        let usage = self.sh("du -s --block-size=1 ~/.context/project-data/*/checkpoints");
        usage.split_whitespace().next().unwrap().parse().unwrap()
    }
}

fn add_folder(project: &Path, folder: &Path, tree: &mut Tree) {
    for entry in fs::read_dir(project.join(folder)).unwrap() {
        let entry = entry.unwrap();
        let path = folder.join(entry.file_name());
        if [".git/objects", ".git/index", "__pycache__"].iter().any(|skipped| path.ends_with(skipped)) {
            continue;
        }
        let found = entry.metadata().unwrap();
        let mode = found.mode() & 0o7777;
        let description = if found.is_symlink() {
            format!("link to {:?}", entry.path().read_link().unwrap())
        } else if found.is_dir() {
            add_folder(project, &path, tree);
            format!("folder {mode:o}")
        } else {
            let mut hasher = DefaultHasher::new();
            fs::read(entry.path()).unwrap().hash(&mut hasher);
            format!("file {mode:o} of {} bytes {:x}", found.len(), hasher.finish())
        };
        tree.insert(path, description);
    }
}
