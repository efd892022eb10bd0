//! Random projects go through random turns, which are then undone and redone. Each time, the files and git's view of them
//! must be exactly as they were. `scripts/fuzz` runs more sequences, from another seed.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::support::*;

const SEQUENCES: usize = 25;
const NAMES: [&[u8]; 18] = [
    b"a",
    b"b.txt",
    b"src",
    b"lib",
    b"data",
    b"A",
    b"with space",
    b"-dash",
    b"it's",
    b"line\nbreak",
    "año".as_bytes(),
    b"not\xffutf8",
    b"*",
    b"debug.log",
    b"dev.db",
    b"dev.db-wal",
    b"objects",
    b"index",
];
const DELETE_PACKS: &str = "rm -rf .git/objects/pack";
/// Each of these is run in the project's repository or in the nested one.
const GIT_COMMANDS: [&str; 20] = [
    "git add -A",
    "git add -A; git commit -qm more",
    "git commit -qa --amend -m amended",
    "git switch -qc topic",
    "git switch -q main",
    "git switch -q side",
    "git checkout -q --detach HEAD~",
    "git merge -q side",
    "git rebase -q side",
    "git stash -qu",
    "git stash pop -q",
    "git reset --hard HEAD~",
    "git reset -q",
    "git clean -qfdx -e node_modules -e bin",
    "git branch -D side",
    "git tag v1",
    "git reflog expire --expire=now --all; git gc -q --prune=now",
    DELETE_PACKS,
    "echo damaged > .git/index",
    "rm -rf .git",
];
/// It changes nothing, and prints git's complaints too.
const GIT_STATUS: &str = "for folder in . nested; do
        git -C $folder --no-optional-locks status --porcelain=v2 --branch --show-stash 2> /dev/null || echo failed
    done";

#[derive(Debug, PartialEq)]
struct State {
    tree: Tree,
    /// There is none once a turn has deleted packs, because a redo does not delete objects again.
    status: Option<String>,
}

struct Sequence {
    world: World,
    random: Rng,
    has_deleted_packs: bool,
    /// What has been done, for the message of a failure.
    log: Vec<String>,
}

#[test]
fn in_fuzzed_projects_every_turn_can_be_undone_and_redone_exactly() {
    let first = mutation::seed();
    for seed in (first..).take(mutation::rounds(SEQUENCES)) {
        Sequence {
            world: World::new(),
            random: Rng::with_seed(seed),
            has_deleted_packs: false,
            log: vec![format!("Seed {seed}")],
        }
        .run();
    }
}

impl Sequence {
    fn run(mut self) {
        self.make_project();
        // With this budget the large files do not fit, so changing one must be a question or fail.
        let is_cramped = self.random.u8(..8) == 0;
        if is_cramped {
            self.world.settings(json!({ "checkpointBudgetMegabytes": 1 }));
        }
        let mut states = vec![self.state()];
        for _ in 0..if is_cramped { 1 } else { self.random.usize(1..=3) } {
            let calls: Vec<_> = (0..self.random.usize(1..=4)).map(|_| self.call()).collect();
            self.log.push("end of turn".into());
            self.world.turn("Go", calls);
            states.push(self.state());
        }
        if is_cramped {
            return self.expect("undo --yes", &states[0]);
        }
        let last = states.len() - 1;
        for state in states[..last].iter().rev() {
            self.expect("undo", state);
        }
        for state in &states[1..] {
            self.expect("redo", state);
        }
        let prompt = self.random.usize(..last);
        self.expect(&format!("rewind {}", prompt + 1), &states[prompt]);
    }

    fn expect(&mut self, command: &str, expected: &State) {
        let finished = self.world.cli(command);
        self.log.push(format!("{command}: {}{}", finished.stdout, finished.stderr));
        let tree = self.world.tree();
        let differs = |path: &&PathBuf| tree.get(*path) != expected.tree.get(*path);
        let differences: Vec<_> = tree.keys().chain(expected.tree.keys()).filter(differs).collect();
        assert!(finished.status == Some(0) && differences.is_empty(), "{differences:?}\n{}", self.log.join("\n"));
        if let Some(status) = &expected.status {
            assert_eq!(self.world.sh(GIT_STATUS), *status, "{}", self.log.join("\n"));
        }
    }

    fn state(&self) -> State {
        State { tree: self.world.tree(), status: (!self.has_deleted_packs).then(|| self.world.sh(GIT_STATUS)) }
    }

    fn make_project(&mut self) {
        self.world
            .with_git_identity()
            .file(".gitignore", "*.log\ndev.db*\ndata/\n")
            .file("node_modules/a/index.js", "a");
        self.add_files();
        if self.random.u8(..3) == 0 {
            self.world.file("nested/inner", "inner");
            self.world.sh("cd nested; git init -q; git add -A; git commit -qm inner");
        }
        if self.random.u8(..6) > 0 {
            self.world.file("bin/tool", "tracked, in a build folder");
            self.world.sh("git init -q; printf 'bin/\\nnode_modules/\\n' > .git/info/exclude; git add -f bin
                git add -A 2> /dev/null; git commit -qm first; git branch side");
            self.add_files();
            let packing = if self.random.bool() { "git gc -q" } else { "" };
            self.world.sh(&format!("git add -A 2> /dev/null; git commit -q --allow-empty -m second; {packing}"));
        }
        self.add_files();
    }

    fn add_files(&mut self) {
        for _ in 0..self.random.usize(1..6) {
            let relative = self.new_path();
            let path = self.world.project.join(relative);
            let length = match self.random.u8(..10) {
                0 => self.random.usize(520_000..900_000),
                1 => 512 * self.random.usize(..4),
                _ => self.random.usize(..200),
            };
            let other = self.old_path();
            // A name may be taken by something of another kind, and then this one is left out.
            let _ = fs::create_dir_all(path.parent().unwrap()).and_then(|()| match self.random.u8(..10) {
                0 => std::os::unix::fs::symlink(other, &path),
                1 => fs::create_dir(&path),
                _ => fs::write(&path, noise(length)),
            });
        }
    }

    fn new_path(&mut self) -> PathBuf {
        (0..self.random.usize(1..=3)).map(|_| OsStr::from_bytes(self.random.choice(NAMES).unwrap())).collect()
    }

    /// A path that is there, outside git's folders and those that can be made again.
    fn old_path(&mut self) -> PathBuf {
        let is_ordinary =
            |path: &PathBuf| !path.iter().any(|part| [".git", "node_modules", "bin"].iter().any(|name| part == *name));
        let paths: Vec<_> = self.world.tree().into_keys().filter(is_ordinary).collect();
        self.random.choice(paths).unwrap_or("a".into())
    }

    fn any_path(&mut self) -> PathBuf {
        if self.random.bool() { self.old_path() } else { self.new_path() }
    }

    fn call(&mut self) -> Part {
        if self.random.u8(..6) == 0 {
            let path = self.new_path().to_string_lossy().into_owned();
            self.log.push(format!("Write {path:?}"));
            return write(&path, "written\n");
        }
        let commands: Vec<_> = (0..self.random.usize(1..=3)).map(|_| self.command()).collect();
        self.has_deleted_packs |= commands.iter().any(|command| command.contains(DELETE_PACKS));
        self.log.push(commands.join("; "));
        bash(&commands.join("; "))
    }

    fn command(&mut self) -> String {
        let old = quoted(&self.old_path());
        let any = quoted(&self.any_path());
        match self.random.u8(..26) {
            0 => format!("echo {} > {any}", self.random.u32(..)),
            1 => format!("echo more >> {old}"),
            2 => format!("rm -f {old}"),
            3 | 4 => format!("rm -rf {old}"),
            5 | 6 => format!("mv {old} {any}"),
            7 => format!("mv {old} {any} && ln -s {any} {old}"),
            8 => format!("rm -rf {old}; mkdir {old}; echo inside > {old}/inside"),
            9 => format!("rm -rf {old}; echo instead > {old}"),
            10 => format!("cp -a {old} {any}"),
            11 => format!("ln -f {old} {any}"),
            12 => format!("ln -sfn {old} {any}"),
            13 => format!("chmod {} {old}", self.random.choice(["700", "755", "711", "2775"]).unwrap()),
            14 => format!("mkdir -p {any}"),
            15 => format!("truncate -s {} {any}", self.random.choice([0, 100, 4096, 700_000]).unwrap()),
            16 => format!("sed -i s/e/E/ {old}"),
            17 => format!("echo {} > .gitignore", self.random.choice(["src", "lib", "'*.txt'", "''"]).unwrap()),
            18 => "git ls-files --error-unmatch bin/tool && echo more >> bin/tool".into(),
            19 => format!("git init -q {any}"),
            20 => format!("(cd nested && {{ {}; }})", self.random.choice(GIT_COMMANDS).unwrap()),
            _ => self.random.choice(GIT_COMMANDS).unwrap().into(),
        }
    }
}

/// A word for bash that stands for the path, whatever bytes it has.
fn quoted(path: &Path) -> String {
    let escaped: String = path.as_os_str().as_bytes().escape_ascii().to_string();
    format!("$'./{escaped}'")
}
