//! End-to-end tests of the Windows binary. They run on Windows with Git Bash, or under Wine through `scripts/test-windows`.
//! Bash cannot fork under Wine, so the commands here use only its builtins and `exec`.
#![cfg(windows)]

mod conversations;
mod files;
mod paths;
mod processes;
mod support;
