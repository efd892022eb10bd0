//! Builds the bundled plugins from source, wraps each as a component and lists them for embedding.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

const TARGET: &str = "wasm32-unknown-unknown";

fn main() -> Result<()> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in ["plugins", "sdk", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    if env::var_os("AWS_LC_SYS_NO_JITTER_ENTROPY").is_none() {
        println!("cargo::warning=set AWS_LC_SYS_NO_JITTER_ENTROPY=1 and build again, to start 65 ms sooner over HTTPS");
    }
    let mut names = Vec::new();
    for entry in fs::read_dir(root.join("plugins/providers"))? {
        let entry = entry?;
        if entry.path().join("plugin.toml").is_file() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();

    let modules = build_modules(&root, &out, &names)?;
    let mut listing = String::from("&[\n");
    for name in &names {
        let module = fs::read(modules.join(format!("provider_{}.wasm", name.replace('-', "_"))))?;
        let component = wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode()?;
        let digest: String = Sha256::digest(&component).iter().map(|byte| format!("{byte:02x}")).collect();
        let (wasm, manifest) =
            (out.join(format!("{name}.wasm")), root.join(format!("plugins/providers/{name}/plugin.toml")));
        fs::write(&wasm, component)?;
        writeln!(
            listing,
            "Source {{ manifest: include_str!({manifest:?}), wasm: include_bytes!({wasm:?}), digest: {digest:?} }},"
        )?;
    }
    Ok(fs::write(out.join("bundled.rs"), listing + "]")?)
}

/// Runs Cargo for the plugins, and gives the folder that holds their modules.
fn build_modules(root: &Path, out: &Path, names: &[String]) -> Result<PathBuf> {
    let libraries = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    ensure!(
        Path::new(String::from_utf8(libraries.stdout)?.trim()).is_dir(),
        "the plugins need Rust's WebAssembly target: run `rustup target add {TARGET}`"
    );
    // Beside the profiles' folders, so that debug, release and clippy builds share the work.
    let target_dir = out.ancestors().nth(4).unwrap_or(out).join("plugins");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(root).args(["build", "--locked", "--profile", "plugin", "--target", TARGET]);
    cargo.arg("--target-dir").arg(&target_dir).args(names.iter().map(|name| format!("--package=provider-{name}")));
    // The host's flags and clippy's wrapper are not meant for the plugins.
    for variable in ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"] {
        cargo.env_remove(variable);
    }
    ensure!(cargo.status().context("cannot run cargo")?.success(), "the plugins did not build");
    Ok(target_dir.join(TARGET).join("plugin"))
}
