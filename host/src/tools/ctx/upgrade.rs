//! How to upgrade this copy, judged by where it lies.

use std::path::Path;

use serde_json::Value;

const PACKAGE: &str = env!("CARGO_PKG_NAME");

/// `program` is the resolved path of the running binary.
pub fn advice(program: &Path) -> String {
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let top = program.ancestors().nth(2).unwrap_or(program);
    if program.iter().any(|name| name == "node_modules") {
        // A package of this name in a registry need not be ours, so the command names a file.
        return format!(
            "npm installed it. With the newer release's two packages, run: \
             npm install --global --offline ./{PACKAGE}-VERSION.tgz ./{PACKAGE}-SYSTEM-VERSION.tgz"
        );
    }
    if let Some(checkout) = source_recorded_by_cargo(top) {
        let [checkout, top] = [checkout.parent().unwrap_or(&checkout), top].map(quoted);
        return format!(
            "cargo installed it. Run: cd {checkout} && git pull && cargo install --locked --path host --root {top}"
        );
    }
    let checkout = program.ancestors().find(|folder| folder.join("CACHEDIR.TAG").is_file()).and_then(Path::parent);
    if let Some(checkout) = checkout.filter(|folder| folder.join("host/Cargo.toml").is_file()) {
        let flag = if cfg!(debug_assertions) { "" } else { " --release" };
        return format!(
            "It was built in its source folder. Run: cd {} && git pull && cargo build --locked{flag}",
            quoted(checkout)
        );
    }
    let program = quoted(program);
    format!("It came from an archive. Unpack the newer release's archive, and put its binary in the place of {program}")
}

/// The folder that `cargo install --path` built from, as cargo has recorded it beside its `bin`.
fn source_recorded_by_cargo(root: &Path) -> Option<std::path::PathBuf> {
    let record: Value = serde_json::from_slice(&std::fs::read(root.join(".crates2.json")).ok()?).ok()?;
    let entry = record["installs"].as_object()?.keys().find(|entry| entry.split(' ').next() == Some(PACKAGE))?;
    let (_, source) = entry.split_once(" (path+")?;
    url::Url::parse(source.strip_suffix(')')?).ok()?.to_file_path().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_fits_the_way_of_installing() {
        let root = tempfile::tempdir().unwrap();
        let record = r#"{"installs":{"context-code 0.1.0 (path+file:///src/my%20agent/host)":{}}}"#;
        std::fs::write(root.path().join(".crates2.json"), record).unwrap();
        let cases = [
            (root.path().join("bin/context"), "cd '/src/my agent' && git pull && cargo install --locked --path host"),
            ("/usr/lib/node_modules/context-code/context".into(), "npm install --global"),
            ("/opt/tools/context".into(), "in the place of /opt/tools/context"),
        ];
        for (program, command) in cases {
            assert!(advice(&program).contains(command), "{}", advice(&program));
        }
    }
}
