//! Plugins and programs that tests need besides the binary.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::{Finished, Running, World};

/// For what compiles a plugin.
pub const LONG_PATIENCE: Duration = Duration::from_secs(900);

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// Something that `scripts/peers.sh` has installed.
pub fn peer(path: &str) -> String {
    format!("{}/{path}", std::env::var("CONTEXT_PEERS").expect("CONTEXT_PEERS, which scripts/test sets"))
}

/// Builds a package of this workspace as a plugin, and gives its module.
pub fn built(package: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("plugins");
    // The providers have this profile, so the macros that these packages need are built already.
    let build = ["build", "--quiet", "--profile=plugin", "--target=wasm32-unknown-unknown", "--package", package];
    assert!(Command::new(env!("CARGO")).args(build).arg("--target-dir").arg(&folder).status().unwrap().success());
    std::fs::read(folder.join(format!("wasm32-unknown-unknown/plugin/{}.wasm", package.replace('-', "_")))).unwrap()
}

impl World {
    /// Runs `context` with these words, which may have it compile a plugin.
    pub fn slowly(&self, line: &str) -> Finished {
        Running::start(&mut self.bare(&line.split(' ').collect::<Vec<_>>())).wait_up_to(LONG_PATIENCE)
    }

    pub fn add_plugin(&self, manifest: &str, wasm: &[u8]) -> Finished {
        self.file("../package/plugin.toml", manifest)
            .file("../package/plugin.wasm", wasm)
            .slowly("plugin add ../package --yes")
    }
}
