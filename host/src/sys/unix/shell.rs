//! The shell that runs commands.

use std::io;
use std::process::Command;

/// Whether commands are written in bash's language.
pub fn is_bash() -> bool {
    true
}

/// What a model must be told about the shell, if it is not what it would expect.
pub fn description() -> Option<&'static str> {
    None
}

/// The command that runs a script of the user's.
pub fn command(script: &str) -> io::Result<Command> {
    let mut bash = Command::new("bash");
    bash.args(["-c", script]);
    Ok(bash)
}
