//! The rules of `docs/architecture.md` that the compiler cannot check.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// A source file of the binary, without its comments and unit tests.
struct Source {
    path: PathBuf,
    /// The top-level module that the file belongs to.
    module: String,
    code: String,
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Vec::new();
    for entry in ignore::Walk::new(&root) {
        let path = entry.unwrap().into_path();
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines: Vec<_> = before_tests.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        let path = path.strip_prefix(&root).unwrap().to_owned();
        let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs").to_owned();
        if module != "lib" && module != "main" {
            sources.push(Source { path, module, code: lines.join("\n") });
        }
    }
    sources
}

/// The modules in each row of the manual's table, from the top down.
fn layers() -> Vec<Vec<&'static str>> {
    let manual = include_str!("../../docs/architecture.md");
    let section = manual.split("\n## ").find(|section| section.starts_with("Layers")).unwrap();
    let first_cells = section.lines().filter(|line| line.starts_with("| `")).map(|row| row.split('|').nth(1).unwrap());
    first_cells.map(|cell| cell.split('`').skip(1).step_by(2).collect()).collect()
}

/// The top-level modules that the code names, through `crate::module` or `crate::{first, second}`.
fn imports(code: &str) -> Vec<&str> {
    let mut modules = Vec::new();
    for path in code.split("crate::").skip(1) {
        let items = match path.strip_prefix('{') {
            Some(group) => group.split(';').next().unwrap().split(',').collect(),
            None => vec![path],
        };
        for item in items {
            modules.extend(item.trim_start().split(|sign: char| !sign.is_alphanumeric() && sign != '_').next());
        }
    }
    modules
}

#[test]
fn imports_are_found_in_paths_and_in_groups() {
    let code = "use crate::store::Store;\nuse crate::{net, sandbox::Layout};\nfn a() { crate::log::flush() }";
    assert_eq!(imports(code), ["store", "net", "sandbox", "log"]);
}

#[test]
fn a_module_imports_only_from_the_layers_below_it() {
    let layers = layers();
    let depth = |module: &str| layers.iter().position(|layer| layer.contains(&module));
    let mut faults = Vec::new();
    for Source { path, module, code } in sources() {
        let own_depth = depth(&module).unwrap_or_else(|| panic!("docs/architecture.md gives {module} no layer"));
        for import in imports(&code) {
            if import != module && depth(import).is_some_and(|depth| depth <= own_depth) {
                faults.push(format!("{} imports {import}", path.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn only_sys_and_the_sandbox_depend_on_an_operating_system() {
    let specific = Regex::new(
        r"target_os|target_family|cfg!?\((not\()?(unix|windows)|os::(unix|linux|fd)|consts::OS|libc::|rustix::|windows_sys::|canonicalize",
    )
    .unwrap();
    let mut faults = Vec::new();
    for Source { path, module, code } in sources() {
        if module != "sys" && module != "sandbox" {
            faults.extend(specific.find(&code).map(|found| format!("{} has {}", path.display(), found.as_str())));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
