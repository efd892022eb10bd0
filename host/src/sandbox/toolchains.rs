//! Finds the programs, caches and settings of the user's that commands need, wherever they are installed.

use std::collections::BTreeSet;
use std::env;
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;

use super::layout::home;
use crate::config::text_file::read_text;
use crate::config::{expand_home, variable};
use crate::project::Project;
use crate::sys::RealPath;

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix /gnu /snap /run/current-system \
    /home/linuxbrew /var/lib/dpkg /var/cache/fontconfig /System /Library /Applications /private/etc /private/var/db \
    /private/var/select";
/// A distribution keeps the targets of these folders' links within the system.
const SYSTEM_PROGRAMS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];
/// Toolchains, git's settings and skills under the home folder, which `PATH` need not lead to.
const PERSONAL: &str = ".cargo/bin .rustup .nvm .fnm .volta .bun .deno .pyenv .rbenv .rvm .gem/ruby .asdf .sdkman .ghcup \
    .opam go/bin sdk miniconda3 miniforge3 anaconda3 micromamba .conda/envs .virtualenvs .nix-profile .local/bin \
    .local/lib .local/pipx .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/share/mise \
    .local/share/pnpm .local/share/fnm .local/share/virtualenvs .gradle/init.d .gitconfig .gitignore \
    .gitignore_global .config/git .claude/skills .codex/skills .agents/skills Library/pnpm Library/Python \
    Library/Java/JavaVirtualMachines Library/Developer/Toolchains";
const TOOLCHAIN_VARIABLES: &str = "RUSTUP_HOME GOROOT JAVA_HOME ANDROID_HOME DOTNET_ROOT VIRTUAL_ENV CONDA_PREFIX \
    PYENV_ROOT NVM_DIR VOLTA_HOME SDKMAN_DIR ASDF_DATA_DIR MISE_DATA_DIR PNPM_HOME BUN_INSTALL";
/// A variable with one of these endings names the certificates that the user trusts.
const CERTIFICATE_ENDINGS: [&str; 6] = ["_CERT", "_CERTS", "_CERT_FILE", "_CERT_DIR", "_CA_BUNDLE", "_CAINFO"];

/// Folders that tools download into. Each is under the folder that a variable names, or else under its usual one.
const CACHES: [(&str, &str, &str); 12] = [
    ("CARGO_HOME", ".cargo", "."),
    ("GRADLE_USER_HOME", ".gradle", "caches wrapper jdks"),
    ("GOPATH", "go", "pkg"),
    ("npm_config_cache", ".npm", "_cacache _npx"),
    ("NUGET_PACKAGES", ".nuget/packages", "."),
    ("PUB_CACHE", ".pub-cache", "hosted git"),
    ("DOTNET_CLI_HOME", "", ".dotnet"),
    ("PNPM_HOME", ".local/share/pnpm", "store"),
    ("BUN_INSTALL", ".bun", "install/cache"),
    (
        "XDG_CACHE_HOME",
        ".cache",
        "pip uv pypoetry go-build yarn pnpm node node-gyp deno composer coursier pre-commit ms-playwright puppeteer \
         Cypress huggingface/hub torch",
    ),
    ("HOME", "Library/Caches", "pip pypoetry go-build Yarn pnpm node-gyp deno composer ms-playwright Cypress"),
    ("HOME", "", ".m2/repository .m2/wrapper .ivy2/cache .sbt/boot .yarn/berry/cache"),
];
/// Further variables that name a cache. So does any whose name ends in `_CACHE_DIR`.
const CACHE_VARIABLES: &str = "GOMODCACHE GOCACHE CCACHE_DIR YARN_CACHE_FOLDER PLAYWRIGHT_BROWSERS_PATH COREPACK_HOME";
/// Many tools mark their cache with a file of this name.
const CACHE_MARK: &str = "CACHEDIR.TAG";
/// The folders beside a program that it may need.
const LIBRARIES: [&str; 2] = ["lib", "libexec"];
const MOST_LINK_HOPS: usize = 8;
const MAX_READ_BYTES: usize = 1 << 20;

/// What commands see besides the project. Some of it may not exist.
pub struct Toolchains {
    pub readable: Vec<PathBuf>,
    /// Commands can also write to these, but only to a layer of their own.
    pub caches: Vec<PathBuf>,
    /// The hidden secret files at the top of toolchains.
    pub secrets: Vec<PathBuf>,
}

impl Toolchains {
    pub fn find(project: &Project, skill_folders: &[PathBuf]) -> Toolchains {
        let home = home();
        let personal_data = [".local/share", ".config"].map(|folder| home.join(folder));
        let is_usable = |path: &PathBuf| {
            // A path may lead elsewhere than it seems to, through `..` or a link.
            let real = path.real_path().unwrap_or(path.clone());
            let is_too_wide = personal_data.iter().any(|folder| folder.starts_with(&real));
            // A command could turn a folder of the project into a link to anywhere.
            path.is_absolute() && !is_too_wide && !path.starts_with(project.original().top())
        };
        let mut installed: BTreeSet<_> = TOOLCHAIN_VARIABLES.split(' ').filter_map(variable).map(Into::into).collect();
        for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(is_usable) {
            installed.extend(with_libraries(&folder));
            if !SYSTEM_PROGRAMS.iter().any(|system| folder == Path::new(system)) {
                installed.extend(link_targets_in(&folder).flat_map(|target| needed_by(&target)));
            }
        }
        let system: Vec<PathBuf> = SYSTEM.split_ascii_whitespace().map(Into::into).collect();
        installed.retain(|path| !system.iter().any(|folder| path.starts_with(folder)) && is_usable(path));
        let secrets = installed.iter().flat_map(|folder| secret_files_in(folder)).collect();

        let mut readable = system;
        readable.extend(PERSONAL.split_ascii_whitespace().map(|path| home.join(path)));
        readable.extend(installed);
        readable.extend(certificates().chain(git_settings(project.root(), &home)).filter(is_usable));
        // Without the rest of its repository in view, git would take those files for deleted.
        readable.extend(project.own_repository().map(|repository| repository.top).filter(|top| top != project.top()));
        readable.extend(project.borrowed().iter().cloned());
        readable.extend_from_slice(skill_folders);
        Toolchains { readable, caches: caches(&home).into_iter().filter(is_usable).collect(), secrets }
    }

    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.readable.iter().chain(&self.caches)
    }
}

/// A program in `prefix/bin` needs `prefix/lib`, and perhaps more of the prefix. But if that is someone's working copy,
/// the rest of it is private.
fn with_libraries(folder: &Path) -> Vec<PathBuf> {
    let mut needed = vec![folder.to_owned()];
    if let Some(prefix) = folder.parent().filter(|prefix| has_libraries(prefix)) {
        if prefix.join(".git").exists() {
            needed.extend(LIBRARIES.map(|name| prefix.join(name)));
        } else {
            needed.push(prefix.into());
        }
    }
    needed
}

fn has_libraries(folder: &Path) -> bool {
    LIBRARIES.iter().any(|name| folder.join(name).is_dir())
}

/// Every path that the links in a folder lead through.
fn link_targets_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let follow = |link: &PathBuf| {
        let target = link.read_link().ok()?;
        let mut path = link.parent()?.real_path().ok()?;
        for part in target.components() {
            if part == Component::ParentDir {
                path.pop();
            } else {
                path.push(part);
            }
        }
        Some(path)
    };
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links.flat_map(move |link| std::iter::successors(follow(&link.path()), follow).take(MOST_LINK_HOPS))
}

/// What a program at this path needs. A lone script among the user's documents needs only itself.
fn needed_by(program: &Path) -> Vec<PathBuf> {
    let Some(folder) = program.parent().filter(|_| program.is_file()) else { return Vec::new() };
    match program.ancestors().filter(|above| above.ends_with("node_modules")).last() {
        Some(packages) => vec![packages.into()],
        None if folder.ends_with("bin") => with_libraries(folder),
        None => with_libraries(program),
    }
}

/// A toolchain's own files may have the names of secret ones, as Go's `go.env` does, but they are not hidden.
fn secret_files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let hidden =
        entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b".")).map(|entry| entry.path());
    hidden.filter(|path| context_secrets::classify(path) == Some(context_secrets::FileKind::Secrets))
}

fn certificates() -> impl Iterator<Item = PathBuf> {
    let is_about_trust = |name: &str| CERTIFICATE_ENDINGS.iter().any(|ending| name.ends_with(ending));
    // A client's own certificate may come with its key.
    let has_key = |path: &PathBuf| read_text(path, MAX_READ_BYTES).is_ok_and(|text| text.contains("PRIVATE KEY"));
    paths_in_variables(is_about_trust).filter(move |path| !path.starts_with("/etc") && !has_key(path))
}

fn paths_in_variables(is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = PathBuf> {
    env::vars_os().filter(move |(name, _)| name.to_str().is_some_and(&is_wanted)).map(|(_, value)| value.into())
}

/// Where tools put caches that have no variable of their own.
pub fn cache_home(home: &Path) -> PathBuf {
    variable("XDG_CACHE_HOME").map_or(home.join(".cache"), PathBuf::from)
}

fn caches(home: &Path) -> BTreeSet<PathBuf> {
    let mut caches = BTreeSet::new();
    for (name, usual, parts) in CACHES {
        let folder = variable(name).filter(|_| name != "HOME").map_or(home.join(usual), PathBuf::from);
        caches.extend(parts.split_ascii_whitespace().map(|part| folder.join(part).components().collect::<PathBuf>()));
    }
    let names_cache = |name: &str| name.ends_with("_CACHE_DIR") || CACHE_VARIABLES.split(' ').any(|own| own == name);
    caches.extend(paths_in_variables(names_cache));
    let others = cache_home(home).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    caches.extend(others.filter(|folder| folder.join(CACHE_MARK).is_file()));
    caches
}

/// The files that the user's settings for git include or name. Only git knows which conditions hold in `folder`.
fn git_settings(folder: &Path, home: &Path) -> Vec<PathBuf> {
    const PATH_KEYS: [&str; 5] =
        ["core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template", "init.templatedir"];
    let config_home = variable("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
    let mut paths = vec![home.join(".gitconfig")];
    paths.extend(variable("GIT_CONFIG_GLOBAL").map(PathBuf::from));
    paths.extend(["config", "ignore", "attributes"].map(|name| config_home.join("git").join(name)));
    // Starting git takes longer than the rest of the sandbox's start, and most settings name no file.
    let names_files = |text: String| ["path", "file", "template"].iter().any(|word| text.to_lowercase().contains(word));
    if paths.iter().any(|path| read_text(path, MAX_READ_BYTES).is_ok_and(names_files)) {
        let mut git = crate::sys::processes::command("git");
        git.current_dir(folder).args(["config", "--list", "--null", "--show-scope", "--show-origin"]);
        let listing = git.stdin(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
        let listing = String::from_utf8_lossy(&listing);
        let fields: Vec<_> = listing.split('\0').collect();
        for [_, origin, entry] in fields.as_chunks::<3>().0.iter().filter(|[scope, ..]| *scope == "global") {
            let Some(file) = origin.strip_prefix("file:").map(Path::new) else { continue };
            paths.push(file.into());
            let (key, value) = entry.split_once('\n').unwrap_or_default();
            // A condition, such as one on the branch, may come to hold later.
            if PATH_KEYS.contains(&key) {
                paths.push(expand_home(value));
            } else if key.starts_with("includeif.") {
                paths.push(file.with_file_name(expand_home(value)));
            }
        }
    }
    // They are often links into a repository of dotfiles.
    let targets: Vec<_> = paths.iter().filter(|path| path.is_absolute()).flat_map(|path| path.real_path()).collect();
    paths.into_iter().chain(targets).collect::<BTreeSet<_>>().into_iter().collect()
}
