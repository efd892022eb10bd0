//! Builds the bundled plugins from source, wraps each as a compressed component and lists them for embedding, with the SDK's source.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

const TARGET: &str = "wasm32-unknown-unknown";
/// Each Cargo profile, and the folders of `plugins` that are built with it. A package is named after its kind.
const PROFILES: [(&str, [(&str, &str); 2]); 2] = [
    ("plugin", [("providers", "provider"), ("policies", "policy")]),
    ("large-plugin", [("tools", "tool"), ("bridges", "bridge")]),
];
/// The first version of glibc that loads packed relocations.
const PACKED_RELOCATIONS_SINCE: (u32, u32) = (2, 36);

fn main() -> Result<()> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in ["plugins", "sdk", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    if env::var_os("AWS_LC_SYS_NO_JITTER_ENTROPY").is_none() {
        // Cargo reads `.cargo/config.toml`, which sets this, for a path but not for `--git`.
        println!("cargo::warning=clone this and run `cargo install --path host`, to start 65 ms sooner over HTTPS");
    }
    // The loader reads every relocation at each start. Packing them saves each process 1.5 MiB.
    println!("cargo::rerun-if-env-changed=CONTEXT_PORTABLE");
    let is_for_this_machine = env::var("HOST")? == env::var("TARGET")? && env::var_os("CONTEXT_PORTABLE").is_none();
    if is_for_this_machine && glibc_version().is_some_and(|version| version >= PACKED_RELOCATIONS_SINCE) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    if env::var("PROFILE")? == "release" && env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        keep_hot_functions_together(&root.join("host/hot-functions.txt"), &out)?;
    }
    // Windows gives the main thread a stack of 1 MiB, where other systems give 8.
    if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        let flag = if env::var("CARGO_CFG_TARGET_ENV")? == "msvc" { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={flag}{}", 8 << 20);
    }
    let mut listing = String::new();
    for (profile, kinds) in PROFILES {
        let mut packages = Vec::new();
        let mut manifests = Vec::new();
        for (folder, kind) in kinds {
            for file in files_in(&root.join("plugins").join(folder))? {
                if file.ends_with("plugin.toml")
                    && let Some(name) = file.parent().and_then(Path::file_name)
                {
                    packages.push(format!("{kind}-{}", name.display()));
                    manifests.push(file);
                }
            }
        }
        let modules = build_modules(&root, &out, profile, &packages)?;
        for (package, manifest) in packages.iter().zip(manifests) {
            let module = fs::read(modules.join(format!("{}.wasm", package.replace('-', "_"))))?;
            let component = wit_component::ComponentEncoder::default().module(&module)?.encode()?;
            let digest: String = Sha256::digest(&component).iter().map(|byte| format!("{byte:02x}")).collect();
            let wasm = out.join(format!("{package}.wasm.deflate"));
            fs::write(&wasm, miniz_oxide::deflate::compress_to_vec(&component, 6))?;
            writeln!(listing, "(include_str!({manifest:?}), include_bytes!({wasm:?}), {digest:?}),")?;
        }
    }
    fs::write(out.join("bundled.rs"), format!("&[{listing}]"))?;

    let mut sources = String::new();
    for file in
        [files_in(&root.join("sdk/src"))?, files_in(&root.join("wit"))?, vec![root.join("sdk/Cargo.toml")]].concat()
    {
        writeln!(sources, "({:?}, include_str!({file:?})),", file.strip_prefix(&root)?)?;
    }
    Ok(fs::write(out.join("sdk.rs"), format!("&[{sources}]"))?)
}

/// Linux maps code in blocks of 64 KiB, so a few scattered functions would cost as much as most of the binary.
fn keep_hot_functions_together(list: &Path, out: &Path) -> Result<()> {
    println!("cargo::rerun-if-changed={}", list.display());
    let mut sections = String::new();
    for pattern in fs::read_to_string(list)?.lines() {
        writeln!(sections, "*(.text.{pattern} .text.unlikely.{pattern})")?;
    }
    let script = out.join("layout.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;\n"))?;
    let argument = format!("-T{}", script.display());

    // Some linkers, such as mold, do not read such scripts.
    let program = out.join("empty.rs");
    fs::write(&program, "fn main() {}")?;
    let mut trial = Command::new(env::var("RUSTC")?);
    trial.arg(&program).arg("--out-dir").arg(out).args(["--target", &env::var("TARGET")?]);
    trial.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    trial.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if trial.arg(format!("-Clink-arg={argument}")).output()?.status.success() {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// At any depth, in order.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let expanded = paths.into_iter().map(|path| if path.is_dir() { files_in(&path) } else { Ok(vec![path]) });
    Ok(expanded.collect::<Result<Vec<_>>>()?.concat())
}

/// Runs Cargo for some plugins, and gives the folder that holds their modules.
fn build_modules(root: &Path, out: &Path, profile: &str, packages: &[String]) -> Result<PathBuf> {
    let libraries = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    ensure!(
        Path::new(String::from_utf8(libraries.stdout)?.trim()).is_dir(),
        "the plugins need Rust's WebAssembly target: run `rustup target add {TARGET}`"
    );
    let target_dir = build_folder(out)?.join("plugins");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(root).args(["build", "--locked", "--profile", profile, "--target", TARGET]);
    cargo.arg("--target-dir").arg(&target_dir).args(packages.iter().map(|package| format!("--package={package}")));
    // A dependency watches `RUSTC`, and would be rebuilt each time that Cargo is run in this folder without it.
    cargo.env("CARGO_BUILD_RUSTC", env::var("RUSTC")?).env_remove("RUSTC");
    // The host's flags and clippy's wrapper are not meant for the plugins.
    for variable in ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"] {
        cargo.env_remove(variable);
    }
    ensure!(cargo.status().context("cannot run cargo")?.success(), "the plugins did not build");
    Ok(target_dir.join(TARGET).join(profile))
}

/// The top of Cargo's build folder, where the builds for every profile and system share one build of the plugins.
fn build_folder(out: &Path) -> Result<&Path> {
    let system = env::var("TARGET")?;
    // Cargo marks the top with this file, and also the folder that it keeps there for another system.
    let is_top = |folder: &&Path| folder.join("CACHEDIR.TAG").is_file() && !folder.ends_with(&system);
    Ok(out.ancestors().find(is_top).unwrap_or(out))
}

fn glibc_version() -> Option<(u32, u32)> {
    let answer = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8(answer.stdout).ok()?;
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
