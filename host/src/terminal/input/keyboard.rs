//! Keys and pastes from the terminal.

use std::io;
use std::task::Poll;
use std::time::Duration;

use crossterm::event::{Event, EventStream, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use futures_util::StreamExt;
use tokio::time::timeout;

/// A pause this long ends a paste that the terminal did not mark as one.
const PASTE_GAP: Duration = Duration::from_millis(40);
/// Nobody types this many keys between two reads.
const PASTE_KEYS: usize = 200;

pub type Key = (KeyModifiers, KeyCode);

pub enum Stroke {
    Key(Key),
    Paste(String),
    Resize,
}

/// Dropping it leaves the terminal's input to another program.
#[derive(Default)]
pub struct Keyboard {
    events: EventStream,
    /// Kept here so that `next` can be cancelled without loss.
    batch: Vec<Stroke>,
    pasting: bool,
}

impl Keyboard {
    /// Waits for input, and gives all that has come together.
    pub async fn next(&mut self) -> io::Result<Vec<Stroke>> {
        loop {
            let event = match (self.batch.is_empty(), self.pasting) {
                (true, _) => Some(self.events.next().await),
                (false, true) => timeout(PASTE_GAP, self.events.next()).await.ok(),
                (false, false) => self.waiting().await,
            };
            let Some(event) = event else { break };
            let stroke = match event.ok_or(io::ErrorKind::UnexpectedEof)?? {
                Event::Key(key) if key.kind != KeyEventKind::Release => Stroke::Key(normalised(key)),
                Event::Paste(text) => Stroke::Paste(text),
                Event::Resize(..) => Stroke::Resize,
                _ => continue,
            };
            // More text on the heels of an Enter was not typed, and that Enter must not send.
            let follows_enter =
                self.batch.last().and_then(as_character) == Some('\r') && as_character(&stroke).is_some();
            self.pasting |= follows_enter || self.batch.len() > PASTE_KEYS;
            self.batch.push(stroke);
        }
        let batch = std::mem::take(&mut self.batch);
        if !std::mem::take(&mut self.pasting) {
            return Ok(batch);
        }
        let text = batch.iter().filter_map(as_character).collect();
        let others = batch.into_iter().filter(|stroke| !matches!(stroke, Stroke::Key(_)));
        Ok([Stroke::Paste(text)].into_iter().chain(others).collect())
    }

    /// An event that is already there. The stream keeps the waker of the first poll that finds
    /// nothing, so that must be our task's own.
    async fn waiting(&mut self) -> Option<Option<io::Result<Event>>> {
        std::future::poll_fn(|context| match self.events.poll_next_unpin(context) {
            Poll::Ready(event) => Poll::Ready(Some(event)),
            Poll::Pending => Poll::Ready(None),
        })
        .await
    }
}

/// A character already shows whether Shift was held, and AltGr can be reported as Ctrl with Alt.
fn normalised(key: KeyEvent) -> Key {
    let held = key.modifiers - KeyModifiers::SHIFT;
    match key.code {
        KeyCode::Char(c) if held == KeyModifiers::CONTROL | KeyModifiers::ALT && !c.is_ascii_alphabetic() => {
            (KeyModifiers::NONE, key.code)
        }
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
