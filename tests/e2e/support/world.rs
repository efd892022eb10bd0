//! A home folder and a project of a test's own, and the binary run inside them.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Finished, Part, Request, Running, Service, ToolResult, Wire, reply, say};

/// The id of `nobody`.
const ORDINARY_USER: u32 = 65_534;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Usual,
    OrdinaryUser,
    WithoutNamespaces,
}

pub struct World {
    _folder: TempDir,
    kind: Kind,
    pub home: PathBuf,
    pub project: PathBuf,
    pub config: PathBuf,
}

impl World {
    /// Shares one compile cache with the other tests, which would otherwise spend their time compiling.
    pub fn new() -> Self {
        // The first test to get here fills it, while the others wait.
        static FILLED: Once = Once::new();
        FILLED.call_once(|| drop(World::sharing_the_cache().slowly("doctor").succeeded()));
        World::sharing_the_cache()
    }

    fn sharing_the_cache() -> Self {
        World::empty().with_shared_cache()
    }

    fn with_shared_cache(self) -> Self {
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled-plugins");
        fs::create_dir_all(&cache).and(fs::create_dir_all(&self.config)).unwrap();
        std::os::unix::fs::symlink(cache, self.config.join("compiled-plugins")).unwrap();
        self
    }

    /// Makes a world whose home is `/tmp/NAME`, for stored data that holds absolute paths. The caller must make sure
    /// that no other test uses the name.
    pub fn named(name: &str) -> Self {
        drop(World::new());
        fs::remove_dir_all(Path::new("/tmp").join(name)).ok();
        let folder = tempfile::Builder::new().prefix(name).rand_bytes(0).tempdir_in("/tmp").unwrap();
        World::inside(folder).with_shared_cache()
    }

    /// As whoever runs the tests, as an ordinary user if that is root, and on the second tier.
    pub fn of_each_kind() -> impl Iterator<Item = World> {
        // SAFETY: geteuid only reads.
        let is_root = unsafe { libc::geteuid() } == 0;
        let kinds = [Kind::Usual, Kind::WithoutNamespaces].into_iter().chain(is_root.then_some(Kind::OrdinaryUser));
        kinds
            .inspect(|kind| println!("{kind:?}"))
            .map(|kind| World { kind, ..if kind == Kind::OrdinaryUser { World::empty() } else { World::new() } })
    }

    pub fn has_namespaces(&self) -> bool {
        self.kind != Kind::WithoutNamespaces
    }

    /// Runs a script in the project as its user would, and gives its output.
    pub fn sh(&self, script: &str) -> String {
        Running::start(self.program("sh".as_ref()).args(["-ec", script])).wait().succeeded().stdout
    }

    fn program(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.project)
            .env_clear()
            .env("HOME", &self.home)
            .env("PATH", format!("/usr/bin:{}", std::env::var("PATH").unwrap()));
        if self.kind == Kind::OrdinaryUser {
            assert!(
                Command::new("chown")
                    .arg("-hR")
                    .arg(format!("{ORDINARY_USER}:{ORDINARY_USER}"))
                    .arg(&self.home)
                    .status()
                    .unwrap()
                    .success()
            );
            command.uid(ORDINARY_USER).gid(ORDINARY_USER).env("PATH", "/usr/bin:/bin:/usr/local/bin");
        }
        command
    }

    /// With no config folder at all.
    pub fn empty() -> Self {
        World::inside(tempfile::tempdir().unwrap())
    }

    fn inside(folder: TempDir) -> Self {
        let home = folder.path().canonicalize().unwrap();
        fs::create_dir(home.join("project")).unwrap();
        World { _folder: folder, kind: Kind::Usual, project: home.join("project"), config: home.join(".context"), home }
    }

    pub fn file(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).and(fs::write(path, content)).unwrap();
        self
    }

    pub fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.project.join(path)).unwrap()
    }

    pub fn text(&self, path: &str) -> String {
        String::from_utf8(self.bytes(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.project.join(path).exists()
    }

    pub fn settings(&self, settings: Value) -> &Self {
        self.file("../.context/settings.json", settings.to_string())
    }

    /// `context` with no provider set up, and none of the caller's environment.
    pub fn bare(&self, arguments: &[&str]) -> Command {
        let mut binary = PathBuf::from(env!("CARGO_BIN_EXE_context"));
        // The build folder may be closed to another user.
        if self.kind == Kind::OrdinaryUser {
            let built = std::mem::replace(&mut binary, self.home.join("context"));
            assert!(binary.exists() || Command::new("cp").args([&built, &binary]).status().unwrap().success());
        }
        let mut command = self.program(&binary);
        command.args(arguments).envs((!self.has_namespaces()).then_some(("CONTEXT_SANDBOX", "landlock")));
        // Not an address, so that no test finds a real server on this machine.
        command.env("OLLAMA_HOST", "none://");
        command
    }

    pub fn command(&self, service: &Service, arguments: &[&str]) -> Command {
        if service.wire == Wire::Chat {
            self.cli(&format!("provider openrouter {}/v1", service.url)).succeeded();
        }
        let mut command = self.bare(arguments);
        command.envs(service.environment());
        command
    }

    /// Runs `context` with these words as its arguments, and no provider in its environment.
    pub fn cli(&self, line: &str) -> Finished {
        self.cli_with_input(line, "")
    }

    pub fn cli_with_input(&self, line: &str, input: &str) -> Finished {
        Running::with_input(&mut self.bare(&line.split(' ').collect::<Vec<_>>()), input.as_bytes()).wait()
    }

    /// Makes a profile, such as `claude/work`, that has this service and key. It becomes the active one.
    pub fn log_in(&self, profile: &str, service: &Service, key: &str) -> &Self {
        self.cli_with_input(&format!("login --profile {profile} --base-url {}/v1 --key-stdin", service.url), key)
            .succeeded();
        self
    }

    /// Whether any file of the config folder has these bytes.
    pub fn stores(&self, text: &str) -> bool {
        let files = self.config.read_dir().unwrap().filter_map(|entry| fs::read(entry.unwrap().path()).ok());
        files.into_iter().any(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
    }

    pub fn run(&self, service: &Service, arguments: &[&str]) -> Finished {
        Running::start(&mut self.command(service, arguments)).wait()
    }

    /// Sends one prompt to a model that only answers, and gives the request.
    pub fn ask(&self, prompt: &str) -> Request {
        let service = Service::claude([say("Done.")]);
        self.run(&service, &["-p", prompt]).succeeded();
        service.request(0)
    }

    /// Runs a task with commands and edits allowed.
    pub fn task(&self, service: &Service, more: &[&str]) -> Finished {
        self.run(service, &[&["-p", "Do the task.", "--allowedTools", "Bash,Edit,Write"], more].concat())
    }

    /// Has the model make these calls, one reply each, and gives what it was told.
    pub fn calls<const N: usize>(&self, calls: [Part; N]) -> [ToolResult; N] {
        let service = Service::claude(calls.into_iter().map(|call| reply([call])).chain([say("Done.")]));
        self.task(&service, &[]).succeeded();
        service.results().try_into().unwrap()
    }

    /// The same in one reply, with these flags alone.
    pub fn attempt<const N: usize>(&self, flags: &[&str], calls: [Part; N]) -> [ToolResult; N] {
        let service = Service::claude([reply(calls), say("Done.")]);
        self.run(&service, &[&["-p", "Go"], flags].concat()).succeeded();
        service.results().try_into().unwrap()
    }

    /// Has the model make one call, lets the user act while the next reply is on its way, and then has it make `calls`.
    pub fn attempt_after<const N: usize>(
        &self,
        first: Part,
        meanwhile: impl FnOnce(),
        calls: [Part; N],
    ) -> [ToolResult; N] {
        let (second, release) = reply(calls).paced();
        let service = Service::claude([reply([first]), second, say("Done.")]);
        let running = Running::start(&mut self.command(&service, &["-p", "Go"]));
        service.request(1);
        meanwhile();
        drop(release);
        running.wait().succeeded();
        service.results().split_off(1).try_into().unwrap()
    }

    /// Gives the project Claude Code's settings with these permissions.
    pub fn permissions(&self, permissions: Value) -> &Self {
        self.file(".claude/settings.json", json!({ "permissions": permissions }).to_string())
    }

    /// Makes a named pipe in the project. The receiver gets what is written to it, once its last
    /// writer has closed it or died.
    pub fn fifo(&self, name: &str) -> Receiver<String> {
        let path = self.project.join(name);
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        let (sender, receiver) = channel();
        thread::spawn(move || sender.send(fs::read_to_string(path).unwrap()));
        receiver
    }
}
