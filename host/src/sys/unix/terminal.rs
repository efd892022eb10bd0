//! The user's terminal.

use std::io;

/// Whether Shift-Enter differs from Enter only once the terminal has been asked for that.
pub const NEEDS_KEYBOARD_PROTOCOL: bool = true;
pub const USUAL_EDITOR: &str = "vi";

/// Whether the terminal obeys the sequences that move the cursor.
pub fn takes_escape_sequences() -> bool {
    std::env::var("TERM").is_ok_and(|name| !matches!(name.trim(), "" | "dumb"))
}

/// Acts as if the terminal had been resized.
pub fn feign_resize() -> io::Result<()> {
    Ok(rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::WINCH)?)
}

/// The user's language, where the system keeps it somewhere other than in the environment.
pub fn locale() -> Option<String> {
    None
}
