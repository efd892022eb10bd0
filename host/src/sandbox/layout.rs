//! What a sandboxed command may read, write and know, in terms that every backend can enforce.

use std::env;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::mirrors::SettingsCopy;
use crate::config::{ConfigDir, variable};
use crate::project::Layer;
use crate::sys::RealPath;

/// The credentials that lie among what is readable.
const CREDENTIALS: &str = "~/.cargo/credentials ~/.cargo/credentials.toml ~/.config/git/credentials ~/.dotnet/corefx \
    ~/.cache/huggingface/token ~/.cache/huggingface/stored_tokens \
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/apt/auth.conf /etc/apt/auth.conf.d \
    /etc/kubernetes /etc/wireguard /etc/NetworkManager/system-connections /etc/letsencrypt";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Whether even the writable folders can only be read, as in plan mode.
    pub is_read_only: bool,
    /// The user's caches. With mount namespaces, commands can write to a layer over each.
    pub caches: Vec<PathBuf>,
    /// Folders of the user's that a team's worktree shows as its own.
    pub layers: Vec<Layer>,
    /// Whether it is a team's worktree. Dozens may run at once, so none keeps a spare shell in memory.
    pub is_one_of_many: bool,
    /// Kept from view even inside all of those, except for what is named further in.
    pub hidden: Vec<PathBuf>,
    pub home: PathBuf,
    /// A folder of this conversation's own. Where there are mount namespaces, it is `/tmp`.
    pub scratch: PathBuf,
    /// The user's folder for caches.
    pub cache_home: PathBuf,
    /// A folder of the project's own, for what commands write outside it.
    pub storage: PathBuf,
    pub settings_copies: Vec<SettingsCopy>,
    /// The ports of the user's own servers, for a sandbox that takes them only once.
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
    home.real_path().unwrap_or(home)
}

pub fn credentials(config: &ConfigDir) -> Vec<PathBuf> {
    let home = home();
    let known = CREDENTIALS.split_ascii_whitespace().map(|path| home.join(path.trim_start_matches("~/")));
    let cargo = variable("CARGO_HOME")
        .into_iter()
        .flat_map(|folder| ["credentials", "credentials.toml"].map(|name| Path::new(&folder).join(name)));
    known.chain(cargo).chain([config.path().real_path().unwrap_or(config.path().into())]).collect()
}

impl Layout {
    /// Whether commands can read what the user has at this path, guards apart.
    pub fn shows(&self, path: &Path) -> bool {
        let depth_of = |folder: &PathBuf| path.starts_with(folder).then(|| folder.iter().count());
        let shown = self.readable.iter().chain(&self.caches).chain(&self.writable).filter_map(depth_of).max();
        shown > self.hidden.iter().filter_map(depth_of).max()
    }
}
