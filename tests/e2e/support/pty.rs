//! A program in a pseudo-terminal, and the screen that a terminal would show.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{PATIENCE, Service, World};

pub const ENTER: &str = "\r";
pub const ESC: &str = "\x1b";
pub const TAB: &str = "\t";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const LEFT: &str = "\x1b[D";
pub const BACKSPACE: &str = "\x7f";

pub fn ctrl(letter: char) -> String {
    char::from(letter as u8 & 0x1f).into()
}

pub struct Terminal {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    shared: Arc<(Mutex<Display>, Condvar)>,
    original_modes: String,
}

pub struct Display {
    pub parser: vt100::Parser,
    /// Every byte that the program wrote.
    pub raw: Vec<u8>,
    closed: bool,
}

fn size(columns: u16, rows: u16) -> (PtySize, NonZeroU16, NonZeroU16) {
    (PtySize { cols: columns, rows, ..PtySize::default() }, rows.try_into().unwrap(), columns.try_into().unwrap())
}

impl World {
    /// The REPL at 80 by 24, once its prompt is up.
    pub fn repl(&self, service: &Service, arguments: &[&str]) -> Terminal {
        let terminal = Terminal::start(&self.command(service, arguments), 80, 24);
        terminal.wait_for("mode · ");
        terminal
    }
}

impl Terminal {
    pub fn start(command: &Command, columns: u16, rows: u16) -> Self {
        let (size, rows, columns) = size(columns, rows);
        let pty = native_pty_system().openpty(size).unwrap();
        let original_modes = format!("{:?}", pty.master.get_termios());
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        for (name, value) in command.get_envs() {
            builder.env(name, value.unwrap());
        }
        let child = pty.slave.spawn_command(builder).unwrap();

        let display = Display { parser: vt100::Parser::new(rows, columns, 10_000), raw: Vec::new(), closed: false };
        let shared = Arc::new((Mutex::new(display), Condvar::new()));
        let mut output = pty.master.try_clone_reader().unwrap();
        let feeding = shared.clone();
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let mut display = feeding.0.lock().unwrap();
                display.parser.process(&buffer[..length]);
                display.raw.extend_from_slice(&buffer[..length]);
                feeding.1.notify_all();
            }
            feeding.0.lock().unwrap().closed = true;
            feeding.1.notify_all();
        });
        Terminal { keyboard: pty.master.take_writer().unwrap(), master: pty.master, child, shared, original_modes }
    }

    pub fn id(&self) -> i32 {
        self.child.process_id().unwrap() as i32
    }

    pub fn press(&mut self, keys: impl AsRef<str>) -> &mut Self {
        self.keyboard.write_all(keys.as_ref().as_bytes()).unwrap();
        self
    }

    pub fn send(&mut self, line: &str) -> &mut Self {
        self.press(format!("{line}{ENTER}"))
    }

    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.press(format!("\x1b[200~{text}\x1b[201~"))
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        let (size, rows, columns) = size(columns, rows);
        let is_held_back = |display: &mut Display| display.is_mid_frame() && !display.closed;
        let mut display = self.shared.1.wait_while(self.shared.0.lock().unwrap(), is_held_back).unwrap();
        display.parser.set_size(rows, columns);
        self.master.resize(size).unwrap();
    }

    pub fn look<T>(&self, look: impl FnOnce(&mut Display) -> T) -> T {
        look(&mut self.shared.0.lock().unwrap())
    }

    /// Waits until the display, between two frames, is as described. Gives the screen.
    #[track_caller]
    pub fn wait_until(&self, what: &str, is_so: impl Fn(&Display) -> bool) -> String {
        self.wait_up_to(PATIENCE, what, is_so)
    }

    /// For what follows the compiling of a large plugin.
    #[track_caller]
    pub fn wait_long_for(&self, text: &str) -> String {
        self.wait_up_to(5 * PATIENCE, text, |display| display.screen().contains(text))
    }

    #[track_caller]
    fn wait_up_to(&self, patience: std::time::Duration, what: &str, is_so: impl Fn(&Display) -> bool) -> String {
        let is_settled = |display: &Display| !display.is_mid_frame() && is_so(display);
        let display = self.shared.0.lock().unwrap();
        let (display, _) = self
            .shared
            .1
            .wait_timeout_while(display, patience, |display| !is_settled(display) && !display.closed)
            .unwrap();
        let happened = is_settled(&display);
        let screen = display.screen();
        drop(display);
        assert!(happened, "waited for {what}, and the screen is:\n{screen}");
        screen
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(text, |display| display.screen().contains(text))
    }

    #[track_caller]
    pub fn wait_gone(&self, text: &str) -> String {
        self.wait_until(&format!("no {text}"), |display| !display.screen().contains(text))
    }

    /// Waits for the text, and for the turn to be over.
    #[track_caller]
    pub fn wait_idle(&self, text: &str) -> String {
        let is_spinner = |c| ('\u{2800}'..='\u{28ff}').contains(&c);
        self.wait_until(&format!("{text}, at rest"), |display| {
            display.screen().contains(text) && !display.screen().contains(is_spinner)
        })
    }

    /// The scrollback and then the screen.
    pub fn everything(&self) -> String {
        self.look(|display| {
            let screen = display.parser.screen_mut();
            let mut rows = Vec::new();
            for offset in (1..=screen.scrollback_len()).rev() {
                screen.set_scrollback(offset);
                rows.extend(screen.rows(0, u16::MAX).next());
            }
            screen.set_scrollback(0);
            rows.into_iter().chain(screen.rows(0, u16::MAX)).collect::<Vec<_>>().join("\n")
        })
    }

    /// The cell at which `text` starts on the screen.
    pub fn cell_of(&self, text: &str) -> vt100::Cell {
        self.look(|display| {
            let screen = display.parser.screen();
            let place = |(row, line): (usize, String)| Some((row, line[..line.find(text)?].chars().count()));
            let (row, column) = screen.rows(0, u16::MAX).enumerate().find_map(place).unwrap();
            screen.cell(row as u16, column as u16).unwrap().clone()
        })
    }

    /// Whether the terminal is as the program found it.
    pub fn is_restored(&self) -> bool {
        let is_ordinary =
            self.look(|display| !display.parser.screen().bracketed_paste() && !display.parser.screen().hide_cursor());
        let has_usual_keys =
            self.look(|display| display.times_written("\x1b[>1u") == display.times_written("\x1b[<1u"));
        is_ordinary && has_usual_keys && format!("{:?}", self.master.get_termios()) == self.original_modes
    }

    #[track_caller]
    pub fn exit_status(&mut self) -> u32 {
        self.wait_until("the program's end", |display| display.closed);
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().ok();
    }
}

impl Display {
    pub fn screen(&self) -> String {
        let rows: Vec<_> = self.parser.screen().rows(0, u16::MAX).map(|row| row.trim_end().to_owned()).collect();
        rows.join("\n").trim_end().into()
    }

    pub fn times_written(&self, bytes: &str) -> usize {
        memchr::memmem::find_iter(&self.raw, bytes).count()
    }

    pub fn wrote(&self, bytes: &str) -> bool {
        memchr::memmem::find(&self.raw, bytes.as_bytes()).is_some()
    }

    /// A real terminal holds back a frame until its closing mark.
    fn is_mid_frame(&self) -> bool {
        memchr::memmem::rfind(&self.raw, b"\x1b[?2026").is_some_and(|mark| self.raw.get(mark + 7) != Some(&b'l'))
    }
}
