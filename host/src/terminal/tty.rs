//! Puts the terminal in raw mode, and back as it was however the program leaves it.

use std::cell::Cell;
use std::io::{self, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::terminal;

use crate::log::OrLog;
use crate::sys;

const BRACKETED_PASTE: &str = "\x1b[?2004h";
/// Undoes all that we or a half-written frame may have set: paste, wrapping, cursor, style, held updates.
const ORDINARY: &str = "\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[0m\x1b[?2026l";

/// With kitty's keyboard protocol, a terminal tells Shift-Enter from Enter. One without it ignores these. The terminal
/// keeps a stack of modes, so each push needs exactly one pop.
const PUSH_DISTINCT_KEYS: &str = "\x1b[>1u";
const POP_DISTINCT_KEYS: &str = "\x1b[<1u";
static HAS_PUSHED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static OWNS_TERMINAL: Cell<bool> = const { Cell::new(false) };
}

/// Raw mode lasts as long as this does.
pub struct RawMode(());

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                // A panic on the REPL's thread or the session's ends the program. On another it costs one call.
                if OWNS_TERMINAL.get() || std::thread::current().name() == Some("main") {
                    restore();
                }
                report(panic);
            }));
        });
        OWNS_TERMINAL.set(true);
        let raw = RawMode(());
        raw.resume()?;
        Ok(raw)
    }

    /// Hands the terminal to another program until `resume`.
    pub fn pause(&self) {
        restore();
    }

    pub fn resume(&self) -> io::Result<()> {
        // The shell resets the terminal when we are stopped, which crossterm cannot know.
        terminal::disable_raw_mode().and_then(|()| terminal::enable_raw_mode())?;
        if sys::terminal::NEEDS_KEYBOARD_PROTOCOL && !HAS_PUSHED.swap(true, Ordering::Relaxed) {
            write(PUSH_DISTINCT_KEYS)?;
        }
        write(BRACKETED_PASTE)
    }

    /// Stops as Ctrl-Z would in a shell, and returns once continued.
    pub fn suspend(&self) -> io::Result<()> {
        self.pause();
        sys::signals::suspend();
        self.resume()
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    if HAS_PUSHED.swap(false, Ordering::Relaxed) {
        write(POP_DISTINCT_KEYS).ok();
    }
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        write(ORDINARY).ok();
        terminal::disable_raw_mode().or_log("restoring the terminal");
    }
}

pub fn write(bytes: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_bytes()).and_then(|()| stdout.flush())
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    /// Runs itself again in a pseudo-terminal, where it panics with the guard out of reach.
    #[test]
    fn a_panic_leaves_the_terminal_as_it_was() {
        if std::env::var_os("PANIC_IN_RAW_MODE").is_some() {
            std::mem::forget(super::RawMode::enter().unwrap());
            panic!("first\nsecond");
        }
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let before = pty.master.get_termios();
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "a_panic_leaves_the_terminal"]);
        command.env("PANIC_IN_RAW_MODE", "1");
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let mut output = String::new();
        pty.master.try_clone_reader().unwrap().read_to_string(&mut output).ok();
        assert!(!child.wait().unwrap().success());
        assert!(output.contains("\x1b[?2004l") && output.contains("first\r\nsecond"), "{output:?}");
        assert_eq!(pty.master.get_termios(), before);
    }
}
