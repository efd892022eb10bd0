//! What a sandboxed command may read, write and know, in terms that every backend can enforce.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::{ConfigDir, variable};
use crate::project::Project;

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix /gnu /snap /run/current-system \
    /home/linuxbrew /var/lib/dpkg /var/cache/fontconfig /System /Library /Applications /private/etc /private/var/db /private/var/select";
/// Toolchains, package caches, git's settings and skills, under the home folder.
const PERSONAL: &str = ".cargo .rustup .nvm .fnm .volta .bun .deno .yarn/berry/cache .pyenv .rbenv .rvm .gem/ruby .asdf .sdkman \
    .ghcup .opam .dotnet .nuget/packages .m2/repository .gradle/caches .ivy2/cache .pub-cache/hosted go/pkg/mod go/bin sdk \
    miniconda3 miniforge3 anaconda3 micromamba .conda/envs .virtualenvs .nix-profile .local/bin .local/lib .local/pipx \
    .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/share/mise .local/share/pnpm .local/share/fnm \
    .local/share/virtualenvs .cache/pypoetry/virtualenvs .cache/node/corepack .cache/ms-playwright .cache/pre-commit \
    .gitconfig .gitignore .gitignore_global .config/git .claude/skills .codex/skills .agents/skills";
const TOOLCHAIN_VARIABLES: &str =
    "CARGO_HOME RUSTUP_HOME GOROOT GOMODCACHE JAVA_HOME ANDROID_HOME VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT NVM_DIR";
/// The credentials that lie among what is readable.
const CREDENTIALS: &str = "~/.cargo/credentials ~/.cargo/credentials.toml ~/.config/git/credentials ~/.dotnet/corefx \
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/apt/auth.conf /etc/apt/auth.conf.d \
    /etc/kubernetes /etc/wireguard /etc/NetworkManager/system-connections /etc/letsencrypt";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Kept from view even inside the other two, except for what is named further in.
    pub hidden: Vec<PathBuf>,
    pub home: PathBuf,
    /// A folder of this conversation's own. Where there are mount namespaces, it is `/tmp`.
    pub scratch: PathBuf,
    pub cache: PathBuf,
    /// Ports of the user's own servers.
    pub ports: Vec<u16>,
    /// The variables of our environment that commands do not get.
    pub withheld_variables: Vec<String>,
    /// The variables that a rule passes in, even if they would be of no use there.
    pub granted_variables: Vec<String>,
    /// The guards, for a sandbox that takes them only once. A later entry overrides an earlier one.
    pub denied: Vec<DeniedPaths>,
}

/// Paths that cannot be written, and perhaps not read either.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum DeniedPaths {
    Under { path: PathBuf, is_readable: bool },
    Matching { regex: String, exceptions: Vec<String>, is_readable: bool },
}

pub fn home() -> PathBuf {
    let home = env::home_dir().unwrap_or("/nonexistent".into());
    home.canonicalize().unwrap_or(home)
}

/// What can be read besides the project. Some of it may not exist.
pub fn readable(project: &Project, skills_folder: &Path) -> Vec<PathBuf> {
    let home = home();
    let search_path = env::var_os("PATH").unwrap_or_default();
    // A program in `prefix/bin` needs `prefix/lib`.
    let programs = env::split_paths(&search_path).map(|folder| {
        let is_toolchain = |prefix: &&Path| prefix.join("lib").is_dir() && !home.join(".local").starts_with(prefix);
        folder.parent().filter(is_toolchain).map_or(folder.clone(), Into::into)
    });
    let toolchains = TOOLCHAIN_VARIABLES.split(' ').filter_map(variable).map(PathBuf::from).chain(programs);
    // A command could turn a folder of the project into a link to anywhere.
    let toolchains = toolchains
        .filter(|path| path.is_absolute() && !home.starts_with(path) && !path.starts_with(project.original().top()));
    let fixed = SYSTEM.split_ascii_whitespace().chain(PERSONAL.split_ascii_whitespace()).map(|path| home.join(path));
    // Without the rest of its repository in view, git would take those files for deleted.
    let repository = project.own_repository().map(|repository| repository.top).filter(|top| top != project.top());
    fixed
        .chain(toolchains)
        .chain(repository)
        .chain(project.borrowed().iter().cloned())
        .chain([skills_folder.into()])
        .collect()
}

pub fn credentials(config: &ConfigDir) -> Vec<PathBuf> {
    let home = home();
    let known = CREDENTIALS.split_ascii_whitespace().map(|path| home.join(path.trim_start_matches("~/")));
    let cargo = variable("CARGO_HOME")
        .into_iter()
        .flat_map(|folder| ["credentials", "credentials.toml"].map(|name| Path::new(&folder).join(name)));
    known.chain(cargo).chain([config.path().canonicalize().unwrap_or(config.path().into())]).collect()
}

impl Layout {
    /// Our environment without what is withheld. With `temporary`, tools are pointed at folders that they can write to.
    pub fn environment(&self, temporary: Option<&Path>) -> Vec<(OsString, OsString)> {
        let passes = |(name, _): &(OsString, OsString)| {
            let name = name.to_string_lossy().into_owned();
            // A proxy is out of reach, and would swallow requests meant for the sandbox's own servers.
            let is_useless = temporary.is_some() && name.to_ascii_lowercase().ends_with("_proxy");
            self.granted_variables.contains(&name) || !(self.withheld_variables.contains(&name) || is_useless)
        };
        let mut variables: Vec<_> = env::vars_os().filter(passes).collect();
        if let Some(temporary) = temporary {
            let caches = [
                ("XDG_CACHE_HOME", ""),
                ("GOCACHE", "go-build"),
                ("UV_CACHE_DIR", "uv"),
                ("npm_config_cache", "npm"),
                ("GRADLE_USER_HOME", "gradle"),
                ("CCACHE_DIR", "ccache"),
            ];
            variables.extend(caches.map(|(name, folder)| (name.into(), self.cache.join(folder).into())));
            let shared = [
                ("GRADLE_RO_DEP_CACHE", ".gradle/caches"),
                ("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright"),
                ("COREPACK_HOME", ".cache/node/corepack"),
            ];
            let shared = shared
                .into_iter()
                .map(|(name, path)| (name, self.home.join(path)))
                .filter(|(name, path)| variable(name).is_none() && path.is_dir());
            variables
                .extend(shared.chain([("TMPDIR", temporary.into())]).map(|(name, path)| (name.into(), path.into())));
        }
        variables
    }
}
