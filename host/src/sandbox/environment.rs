//! The variables that a sandbox is started with.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Layout, Tier, storage};
use crate::config::variable;

impl Layout {
    /// Our environment without what is withheld, and with tools pointed at folders that they can write to.
    pub(super) fn environment(&self, tier: Tier, storage: &Path) -> Vec<(OsString, OsString)> {
        let passes = |(name, _): &(OsString, OsString)| {
            let name = name.to_string_lossy().into_owned();
            // Commands reach the user's own proxy only through ours.
            let is_useless = tier != Tier::Off && name.to_ascii_lowercase().ends_with("_proxy");
            self.granted_variables.contains(&name) || !(self.withheld_variables.contains(&name) || is_useless)
        };
        let mut variables: Vec<_> = env::vars_os().filter(passes).collect();
        if tier.has_own_network() {
            variables.push(("TMPDIR".into(), "/tmp".into()));
            // A cache and the project are different mounts, between which uv cannot link and would say so each time.
            variables.push(("UV_LINK_MODE".into(), "copy".into()));
        } else if tier != Tier::Off {
            variables.push(("TMPDIR".into(), self.scratch.clone().into()));
            variables.extend(self.redirections(storage).into_iter().map(|(name, path)| (name.into(), path.into())));
        }
        variables
    }

    /// Without mounts, only variables can lead tools to caches and settings of the sandbox's own.
    fn redirections(&self, storage: &Path) -> Vec<(&str, PathBuf)> {
        let own_home = storage::home_in(storage);
        let own_caches = [
            ("XDG_CACHE_HOME", ".cache"),
            ("GOCACHE", ".cache/go-build"),
            ("UV_CACHE_DIR", ".cache/uv"),
            ("PIP_CACHE_DIR", ".cache/pip"),
            ("CCACHE_DIR", ".cache/ccache"),
            ("npm_config_cache", ".npm"),
            ("GRADLE_USER_HOME", ".gradle"),
        ];
        let mut redirections: Vec<_> = own_caches.map(|(name, folder)| (name, own_home.join(folder))).into();
        for (name, path) in [
            ("GRADLE_RO_DEP_CACHE", self.home.join(".gradle/caches")),
            ("PLAYWRIGHT_BROWSERS_PATH", self.cache_home.join("ms-playwright")),
            ("COREPACK_HOME", self.cache_home.join("node/corepack")),
        ] {
            if variable(name).is_none() && path.is_dir() {
                redirections.push((name, path));
            }
        }
        for copy in self.settings_copies.iter().filter(|copy| copy.text.is_some()) {
            let is_needed = |name: &&str| variable(name).is_none() && !self.shows(&self.home.join(&copy.path));
            redirections
                .extend(copy.variable.as_deref().filter(is_needed).map(|name| (name, own_home.join(&copy.path))));
        }
        redirections
    }
}
