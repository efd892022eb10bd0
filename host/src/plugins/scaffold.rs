//! Writes a new plugin's project. The SDK is not published, so a copy goes with it.

use std::path::Path;

use anyhow::Result;
use context_language::{Context, ensure, message};

use super::manifest::check_name;
use crate::project::files;

const SDK: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const COMMON: [(&str, &str); 3] = [
    ("Cargo.toml", include_str!("../../../templates/Cargo.toml.in")),
    (".cargo/config.toml", "[build]\ntarget = \"wasm32-unknown-unknown\"\n"),
    (".gitignore", "/target\n/*.wasm\n"),
];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Template {
    /// Speaks to a model service
    Provider,
    /// Gives the model a tool
    Tool,
    /// Chooses a team's agents
    Policy,
    /// Carries the conversation to phones
    Bridge,
}

macro_rules! template {
    ($kind:literal) => {
        [
            ("plugin.toml", include_str!(concat!("../../../templates/", $kind, "/plugin.toml"))),
            ("src/lib.rs", include_str!(concat!("../../../templates/", $kind, "/src/lib.rs"))),
        ]
    };
}

pub fn write(template: Template, name: &str, folder: &Path) -> Result<()> {
    check_name(name)?;
    ensure!(folder.symlink_metadata().is_err(), "{} exists. Choose another name", folder.display());
    let own = match template {
        Template::Provider => template!("provider"),
        Template::Tool => template!("tool"),
        Template::Bridge => template!("bridge"),
        Template::Policy => template!("policy"),
    };
    let features = if matches!(template, Template::Bridge) { "[\"bridge\"]" } else { "[]" };
    let fill = |text: &str| {
        text.replace("SDK_FEATURES", features)
            .replace("my-plugin", name)
            .replace("MY_PLUGIN", &name.to_uppercase().replace('-', "_"))
    };
    let own = own.iter().chain(&COMMON).map(|(path, text)| (folder.join(path), fill(text)));
    let copied = SDK.iter().map(|(path, text)| (folder.join("vendor").join(path), text.to_string()));
    for (path, text) in own.chain(copied) {
        files::write(&path, text.as_bytes()).with_context(|| message!("cannot write {}", path.display()))?;
    }
    Ok(())
}
