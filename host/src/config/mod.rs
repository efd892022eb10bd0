//! Where Context Code keeps its files, and the user's settings.

mod hooks;
pub mod json;
mod policy_file;
mod settings;
pub mod text_file;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::Context;
pub use hooks::{HOOK_EVENTS, Hook, HookSettings};
pub use policy_file::PolicyFile;
pub use settings::{EditorMode, Prices, Setting, Settings};

/// The folder that holds settings, the store and caches.
#[derive(Clone)]
pub struct ConfigDir {
    path: PathBuf,
    /// Found through `CLAUDE_CONFIG_DIR`, so its settings may have been written for another program.
    borrowed: bool,
}

impl ConfigDir {
    pub fn locate() -> Result<Self> {
        let (path, borrowed) = match (variable("CONTEXT_CONFIG_DIR"), variable("CLAUDE_CONFIG_DIR")) {
            (Some(own), _) => (expand_home(&own), false),
            (None, Some(other)) => (expand_home(&other), true),
            (None, None) => {
                let home = env::home_dir().context("cannot find your home folder. Set HOME or CONTEXT_CONFIG_DIR")?;
                (home.join(".context"), false)
            }
        };
        Ok(ConfigDir { path: std::path::absolute(path)?, borrowed })
    }

    /// `path` must be absolute.
    pub fn at(path: PathBuf) -> Self {
        ConfigDir { path, borrowed: false }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_borrowed(&self) -> bool {
        self.borrowed
    }

    pub fn settings_file(&self) -> PathBuf {
        self.path.join("settings.json")
    }

    /// Holds the copies of Claude Code plugins that the user has imported.
    pub fn bundles(&self) -> PathBuf {
        self.path.join("bundles")
    }

    /// The user's folders of skills: ours, and then other agents'.
    pub fn skill_folders(&self) -> [PathBuf; 4] {
        [
            self.path.join("skills"),
            expand_home("~/.claude/skills"),
            expand_home("~/.agents/skills"),
            codex_home().join("skills"),
        ]
    }

    pub fn prompt_history(&self) -> PathBuf {
        self.path.join("prompt-history")
    }

    /// Holds a project's checkpoints and build caches.
    pub fn project_data(&self, root: &Path) -> PathBuf {
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(30).collect();
        self.path.join("project-data").join(format!("{name}-{}", &digest(root.as_os_str().as_encoded_bytes())[..16]))
    }

    /// Holds each conversation's `/tmp`.
    pub fn scratch_folders(&self) -> PathBuf {
        self.path.join("tmp")
    }

    pub fn logs(&self) -> PathBuf {
        self.path.join("logs")
    }

    /// Each background conversation has a socket here.
    pub fn sockets(&self) -> PathBuf {
        self.path().join("background")
    }

    pub fn compile_cache(&self) -> PathBuf {
        self.path.join("compiled-plugins")
    }
}

/// Where Codex keeps the user's files.
pub fn codex_home() -> PathBuf {
    expand_home(variable("CODEX_HOME").as_deref().unwrap_or("~/.codex"))
}

/// An environment variable. A blank one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// A path as the shell would read it, with a leading `~` replaced by the home folder.
pub fn expand_home(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => crate::sys::path_from_shell(path),
    }
}

/// SHA-256, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    hexadecimal(&<sha2::Sha256 as sha2::Digest>::digest(bytes))
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}
