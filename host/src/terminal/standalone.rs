//! Shows a command's views where there is no REPL: in a shell, and before the first conversation.

use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use crossterm::event::{KeyCode, KeyModifiers};
use futures_util::future::{self, FutureExt};

use super::input::{Keyboard, Stroke};
use super::printing::print;
use super::render::Line;
use super::render::style::PLAIN;
use super::screen::{Live, Screen};
use super::tty::RawMode;
use super::widgets::{Widget, progress};
use crate::agent::{Start, Work};
use crate::commands::{Context, Dialog, Output, Response, View, Wait, words_on_leaving};
use crate::sys::signals::{EndSignals, INTERRUPTED_STATUS};

/// What a command leaves to be done.
pub enum Next {
    Exit(ExitCode),
    Open(Start),
    Work(Work),
}

pub async fn show(context: &Context<'_>, view: View) -> Result<Next> {
    let mut parts = VecDeque::from(view.into_parts());
    let mut terminal = None;
    let mut saved = Vec::new();
    while let Some(part) = parts.pop_front() {
        let wait = match part {
            View::Open(start) => return Ok(Next::Open(start)),
            View::Work(work) => return Ok(Next::Work(work)),
            View::Saved(what) => {
                saved.push(what);
                continue;
            }
            View::Wait(wait) => wait,
            View::Dialog(dialog) => {
                Wait { label: String::new(), work: future::pending().boxed(), shortcut: Some(dialog) }
            }
            View::Show(output) => {
                if let Some(Terminal { raw_mode, .. }) = &terminal {
                    raw_mode.pause();
                }
                print(&output)?;
                continue;
            }
            // These change a session, and there is none here.
            View::Draft(_) | View::Use(_) | View::Reconfigure | View::Detach | View::Exit | View::Several(_) => {
                continue;
            }
        };
        let next = match &mut terminal {
            _ if !context.can_ask => Some(await_plainly(context, wait).await?),
            Some(terminal) => terminal.attend(context, wait).await?,
            closed => closed.insert(Terminal::open()?).attend(context, wait).await?,
        };
        let Some(next) = next else {
            drop(terminal);
            if let Some(words) = words_on_leaving(&saved) {
                print(&Output::Text(words))?;
            }
            return Ok(Next::Exit(INTERRUPTED_STATUS.into()));
        };
        for part in next.into_parts().into_iter().rev() {
            parts.push_front(part);
        }
    }
    Ok(Next::Exit(ExitCode::SUCCESS))
}

/// A line of input takes the shortcut.
async fn await_plainly(context: &Context<'_>, Wait { work, shortcut, .. }: Wait) -> Result<View> {
    let Some(shortcut) = shortcut else { return work.await(context) };
    let line = tokio::task::spawn_blocking(|| {
        io::stdin().lock().lines().map_while(Result::ok).find(|line| !line.trim().is_empty())
    });
    tokio::select! {
        next_step = work => next_step(context),
        Ok(Some(line)) = line => (shortcut.then)(context, Response::Text(line)),
    }
}

struct Terminal {
    screen: Screen,
    keyboard: Keyboard,
    ending: EndSignals,
    raw_mode: RawMode,
}

impl Terminal {
    fn open() -> Result<Self> {
        Ok(Terminal {
            raw_mode: RawMode::enter()?,
            screen: Screen::new(),
            keyboard: Keyboard::start()?,
            ending: EndSignals::watch()?,
        })
    }

    /// Gives what follows, or `None` if the user backs out.
    async fn attend(
        &mut self,
        context: &Context<'_>,
        Wait { label, mut work, shortcut }: Wait,
    ) -> Result<Option<View>> {
        self.raw_mode.resume()?;
        let started = Instant::now();
        let mut dialog = shortcut.map(|Dialog { form, then }| (Widget::from(form), then));
        let next = 'attending: loop {
            let width = self.screen.width;
            let height = self.screen.height;
            let spinner =
                (!label.is_empty()).then(|| progress::spinner(&Line::new(PLAIN, &label), started.elapsed(), width));
            let mut live = Live { lines: spinner.into_iter().collect(), cursor: None };
            if let Some((widget, _)) = &dialog {
                live.append(widget.view(width, height.saturating_sub(1)));
            }
            self.screen.draw(&[], live)?;
            let strokes = tokio::select! {
                next_step = &mut work => break Some(next_step(context)),
                strokes = self.keyboard.next() => strokes?,
                _ = self.ending.next() => break None,
                () = tokio::time::sleep(progress::SPINNER_STEP), if !label.is_empty() => continue,
            };
            for stroke in strokes {
                match (stroke, &mut dialog) {
                    (Stroke::Resize, _) => self.screen.invalidate(),
                    (Stroke::Key((_, KeyCode::Esc) | (KeyModifiers::CONTROL, KeyCode::Char('c'))), _) => {
                        break 'attending None;
                    }
                    (Stroke::Paste(text), Some((widget, _))) => widget.paste(&text),
                    (Stroke::Key(key), Some((widget, _))) => {
                        if let Some(response) = widget.press(key) {
                            break 'attending dialog.map(|(_, then)| then(context, response));
                        }
                    }
                    (_, None) => {}
                }
            }
        };
        self.screen.draw(&[], Live::default())?;
        next.transpose()
    }
}
