//! Rewrites `host/hot-functions.txt`. `scripts/list-hot-functions` runs it, and `docs/performance.md` says why.

#![cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), no_main)]
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../e2e/support/mod.rs"]
mod support;

mod trace;
mod work;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::{env, fs};

use regex::Regex;

use support::with_program;

/// Names a release build that has kept its symbols.
const BINARY_VARIABLE: &str = "CONTEXT_WITH_SYMBOLS";
/// The ends of longer names tell few functions apart, and only make the list larger.
const LONGEST_PATTERN: usize = 160;

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    if let [mode, log, binary, rest @ ..] = arguments.as_slice()
        && mode == "trace"
    {
        let mut log = fs::File::options().append(true).open(log).unwrap();
        for name in trace::called_functions(binary.as_ref(), rest) {
            writeln!(log, "{name}").unwrap();
        }
        return;
    }

    let binary = env::var(BINARY_VARIABLE).expect("run scripts/list-hot-functions");
    let log = tempfile::NamedTempFile::new().unwrap();
    let tracer = env::current_exe().unwrap();
    let traced = |command| with_program(&command, &tracer, &["trace", log.path().to_str().unwrap(), &binary]);
    work::everyday(binary.as_ref(), &traced);

    let names = fs::read_to_string(log.path()).unwrap();
    // A mangled name holds hashes of its crates and offsets into itself, which differ from one build to the next.
    let varying = Regex::new(r"(?<kept>Cs|B)[0-9A-Za-z]{0,11}?_|(\.llvm)?\.\d+$").unwrap();
    let mut patterns = BTreeSet::new();
    for name in names.lines() {
        let mut pattern = varying.replace_all(name, "$kept*").into_owned();
        if pattern.len() > LONGEST_PATTERN {
            pattern.replace_range(LONGEST_PATTERN.., "*");
        }
        patterns.insert(pattern + "\n");
    }
    let list = Path::new(env!("CARGO_MANIFEST_DIR")).join("hot-functions.txt");
    fs::write(list, String::from_iter(patterns)).unwrap();
}
