//! Keys and pastes from the terminal.

use std::io;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use tokio::sync::mpsc;

use crate::log::OrLog;
use crate::sys;

/// Keys that come closer together than this are one batch.
const BATCH_GAP: Duration = Duration::from_millis(1);
/// A pause this long ends a paste that the terminal did not mark as one.
const PASTE_GAP: Duration = Duration::from_millis(40);
/// Nobody types this many keys between two reads.
const PASTE_KEYS: usize = 200;

pub type KeyPress = (KeyModifiers, KeyCode);

pub enum Stroke {
    Key(KeyPress),
    Paste(String),
    Resize,
}

/// Reads on a thread of its own. Dropping it leaves the terminal's input to another program.
pub struct Keyboard {
    batches: mpsc::UnboundedReceiver<io::Result<Vec<Stroke>>>,
    /// Closes when the thread ends.
    reading: std::sync::mpsc::Receiver<()>,
}

impl Keyboard {
    pub fn start() -> io::Result<Self> {
        // Sets up crossterm's signal handler, on which `drop` relies.
        event::poll(Duration::ZERO)?;
        let (sender, batches) = mpsc::unbounded_channel();
        let (alive, reading) = std::sync::mpsc::channel();
        std::thread::Builder::new().name("keyboard".into()).spawn(move || {
            let _alive = alive;
            while sender.send(read_batch()).is_ok() {}
        })?;
        Ok(Keyboard { batches, reading })
    }

    /// Waits for input, and gives all that has come together.
    pub async fn next(&mut self) -> io::Result<Vec<Stroke>> {
        self.batches.recv().await.ok_or(io::ErrorKind::UnexpectedEof)?
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.batches.close();
        // A resize is the one event that we can wake the thread with.
        sys::terminal::feign_resize().or_log("waking the keyboard's thread");
        self.reading.recv_timeout(Duration::from_millis(500)).ok();
    }
}

fn read_batch() -> io::Result<Vec<Stroke>> {
    let mut batch = Vec::new();
    let mut pasting = false;
    while batch.is_empty() || event::poll(if pasting { PASTE_GAP } else { BATCH_GAP })? {
        let stroke = match event::read()? {
            Event::Key(key) if key.kind != KeyEventKind::Release => Stroke::Key(normalised(key)),
            Event::Paste(text) => Stroke::Paste(text),
            Event::Resize(..) => Stroke::Resize,
            _ => continue,
        };
        // More text on the heels of an Enter was not typed, and that Enter must not send.
        let follows_enter = batch.last().and_then(as_character) == Some('\r') && as_character(&stroke).is_some();
        pasting |= follows_enter || batch.len() > PASTE_KEYS;
        batch.push(stroke);
    }
    if !pasting {
        return Ok(batch);
    }
    let text = batch.iter().filter_map(as_character).collect();
    let others = batch.into_iter().filter(|stroke| !matches!(stroke, Stroke::Key(_)));
    Ok([Stroke::Paste(text)].into_iter().chain(others).collect())
}

/// A character already shows whether Shift was held, and AltGr can be reported as Ctrl with Alt.
fn normalised(key: KeyEvent) -> KeyPress {
    let held = key.modifiers - KeyModifiers::SHIFT;
    match key.code {
        KeyCode::Char(c) if held == KeyModifiers::CONTROL | KeyModifiers::ALT && !c.is_ascii_alphabetic() => {
            (KeyModifiers::NONE, key.code)
        }
        // A terminal that tells all keys apart reports these as themselves, and others as the keys that they stand for.
        KeyCode::Char('[') if held == KeyModifiers::CONTROL => (KeyModifiers::NONE, KeyCode::Esc),
        KeyCode::Char('m') if held == KeyModifiers::CONTROL => (KeyModifiers::NONE, KeyCode::Enter),
        KeyCode::Char('i') if held == KeyModifiers::CONTROL => (KeyModifiers::NONE, KeyCode::Tab),
        KeyCode::Char('-' | '_' | '/') if held == KeyModifiers::CONTROL => (held, KeyCode::Char('7')),
        KeyCode::Char(_) => (held, key.code),
        _ => (key.modifiers, key.code),
    }
}

fn as_character(stroke: &Stroke) -> Option<char> {
    match stroke {
        Stroke::Key((KeyModifiers::NONE, KeyCode::Char(c))) => Some(*c),
        Stroke::Key((KeyModifiers::NONE, KeyCode::Enter)) => Some('\r'),
        Stroke::Key((KeyModifiers::NONE, KeyCode::Tab)) => Some('\t'),
        Stroke::Key((KeyModifiers::CONTROL, KeyCode::Char('j'))) => Some('\n'),
        _ => None,
    }
}
