//! The full REPL. One loop serves the keyboard, the running turn and the screen, so the prompt is
//! always live and an idle program does nothing at all.

mod approval;
mod dialogs;
mod keys;
mod live;
mod phones;
mod turns;

use std::collections::VecDeque;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use approval::Asking;
use dialogs::{Purpose, Waiting};
use futures_util::future::{Fuse, FutureExt, LocalBoxFuture, OptionFuture};
use indexmap::IndexMap;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, sleep_until};

use super::entry::Entry;
use super::farewell;
use super::input::{Draft, History, Keyboard, Menu};
use super::render::Line;
use super::render::style::{ACCENT, DIM, NOTICE};
use super::screen::{Live, Screen};
use super::session::Session;
use super::transcript::Transcript;
use super::tty::RawMode;
use super::widgets::Widget;
use super::widgets::progress::SPINNER_STEP;
use crate::bridges::{Mirror, Tidings};
use crate::commands;
use crate::conversation::{Events, Progress};
use crate::signals;

/// Events that come faster than this share a frame.
const FRAME: Duration = Duration::from_millis(16);

struct Repl {
    session: Session,
    mirror: Mirror,
    tidings: Receiver<Tidings>,
    screen: Screen,
    transcript: Transcript,
    /// `None` while another program has the terminal.
    keyboard: Option<Keyboard>,
    draft: Draft,
    menu: Menu,
    history: History,
    dialog: Option<(Widget, Purpose)>,
    waiting: Option<Waiting>,
    asking: Option<Asking>,
    /// Whether the last turn ended with a plan that the user has not answered.
    has_plan: bool,
    /// What was sent to steer the running turn, whether or not the turn has taken it yet.
    steers: VecDeque<Entry>,
    follow_ups: VecDeque<Entry>,
    /// Those at work, by id.
    subagents: IndexMap<String, Progress>,
    /// What the spinner says.
    activity: Line,
    /// Stands in for the status line until the next key.
    hint: Option<&'static str>,
    /// Loads the provider and learns the model's window while the user types.
    warm_up: Fuse<LocalBoxFuture<'static, ()>>,
    exit: Option<ExitCode>,
    raw_mode: RawMode,
}

pub async fn run(mut session: Session, prompt: Option<String>) -> Result<ExitCode> {
    let (project, history) = (session.engine.project.clone(), session.engine.config.prompt_history());
    let mut repl = Repl {
        raw_mode: RawMode::enter()?,
        tidings: session.bridges.listen(),
        mirror: Mirror::new(session.bridges.clone()),
        session,
        screen: Screen::new(),
        transcript: Transcript::default(),
        keyboard: None,
        draft: Draft::new(),
        menu: Menu::new(project),
        history: History::new(history),
        dialog: None,
        waiting: None,
        asking: None,
        has_plan: false,
        steers: VecDeque::new(),
        follow_ups: prompt.map(Entry::from).into_iter().collect(),
        subagents: IndexMap::new(),
        activity: Line::default(),
        hint: None,
        warm_up: Fuse::terminated(),
        exit: None,
    };
    let result = repl.serve().await;
    let closed = repl.session.close().await;
    repl.transcript.end_stream();
    if let Some(farewell) = farewell(&repl.session) {
        repl.transcript.note(DIM, &farewell);
    }
    // The terminal may be gone, which is no reason to fail.
    repl.screen.draw(&repl.transcript.take_finished(), Live::default()).ok();
    closed.and(result)
}

impl Repl {
    async fn serve(&mut self) -> Result<ExitCode> {
        let mut ending = signals::Ending::watch()?;
        let [mut stop, mut resumed] =
            [signal(SignalKind::from_raw(libc::SIGTSTP))?, signal(SignalKind::from_raw(libc::SIGCONT))?];
        self.transcript.width = self.screen.width;
        let name = Line::new(ACCENT.bold(), "Context Code")
            .add(DIM, concat!(" ", env!("CARGO_PKG_VERSION"), " · /help for commands and keys"));
        self.transcript.add(name.wrapped(self.screen.width, &Line::default()));
        self.transcript.replay(self.session.messages(), self.session.length());
        if let Err(fault) = self.session.model.check() {
            self.transcript.note(NOTICE, &format!("{fault:#}."));
        }
        self.ask_for_trust().await;
        for warning in self.session.engine.new_warnings() {
            self.transcript.note(NOTICE, &warning);
        }
        if self.dialog.is_none() && self.follow_ups.is_empty() && self.session.length() == 0 {
            self.show(Ok(commands::offer_unfinished_work(&self.session.context(true)))).await;
        }
        self.draw()?;
        self.start_bridges();
        self.menu.files.refresh();
        self.warm_up();

        let (mut drawn_at, mut is_stale) = (Instant::now(), true);
        loop {
            self.advance().await;
            if let Some(status) = self.exit {
                return Ok(status);
            }
            if is_stale && drawn_at.elapsed() >= FRAME {
                self.draw()?;
                (drawn_at, is_stale) = (Instant::now(), false);
            }
            let is_animated =
                self.waiting.is_some() || self.session.turn.is_some() && self.dialog.is_none() && self.asking.is_none();
            let next_frame = drawn_at + if is_stale { FRAME } else { SPINNER_STEP };
            let keyboard = match &mut self.keyboard {
                Some(keyboard) => keyboard,
                paused => paused.insert(Keyboard::start()?),
            };
            tokio::select! {
                biased;
                signal = ending.next() => self.exit = Some(signals::exit_status(signal)),
                strokes = keyboard.next() => {
                    self.type_in(strokes?).await?;
                    // Typing is echoed at once.
                    drawn_at -= FRAME;
                }
                _ = stop.recv() => self.suspend()?,
                _ = resumed.recv() => {
                    self.raw_mode.resume()?;
                    self.screen.invalidate();
                }
                Some(sequel) = OptionFuture::from(self.waiting.as_mut().map(|waiting| &mut waiting.work)) => {
                    let phone = self.waiting.as_mut().and_then(|waiting| waiting.phone.take());
                    self.stop_waiting();
                    self.show_to(sequel(&self.session.context(phone.is_none())), phone).await;
                }
                happening = self.session.next() => self.witness(happening?).await,
                Some(tidings) = self.tidings.recv() => self.hear(tidings).await,
                () = self.menu.files.refreshed() => self.menu.list_files(),
                () = &mut self.warm_up => {}
                () = sleep_until(next_frame), if is_stale || is_animated => {}
            }
            is_stale = true;
        }
    }

    fn warm_up(&mut self) {
        let model = self.session.model.clone();
        // Whatever fails here fails again, visibly, with the first request.
        self.warm_up = async move { drop(model.info(&Events::channel().0).await) }.boxed_local().fuse();
    }

    fn draw(&mut self) -> Result<()> {
        let live = self.live();
        Ok(self.screen.draw(&self.transcript.take_finished(), live)?)
    }

    /// Takes the live area off the screen, for another program to write there.
    fn withdraw(&mut self) -> Result<()> {
        self.screen.draw(&self.transcript.take_finished(), Live::default())?;
        self.keyboard = None;
        Ok(())
    }

    fn resize(&mut self) {
        self.screen.invalidate();
        self.transcript.width = self.screen.width;
    }

    fn suspend(&mut self) -> Result<()> {
        self.withdraw()?;
        self.raw_mode.suspend()?;
        self.resize();
        Ok(())
    }

    fn report(&mut self, error: &anyhow::Error) {
        self.session.errors.push(format!("{error:#}"));
        self.transcript.error(&format!("{error:#}"));
    }
}
