//! The full REPL. One loop serves the keyboard, the session's events and the screen, so an idle program does nothing at
//! all. That loop has a thread of its own, so the prompt stays live whatever the session is waiting for.

mod approval;
mod dialogs;
mod events;
mod keys;
mod live;

use std::process::ExitCode;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use approval::Asking;
use context_language::{Phrase, anyhow, phrase, tr};
use dialogs::Purpose;
use futures_util::future::OptionFuture;
use indexmap::IndexMap;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::input::{Draft, Keyboard, Menu, PATIENCE, PromptHistory};
use super::link::Link;
use super::render::Line;
use super::render::style::{ACCENT, DIM};
use super::screen::{Live, Screen};
use super::transcript::Transcript;
use super::tty::RawMode;
use super::widgets::Widget;
use super::widgets::progress::SPINNER_STEP;
use crate::agent::Engine;
use crate::background::{self, Listener, RemoteClient};
use crate::conversation::Progress;
use crate::phones::Phones;
use crate::session::{Dialogs, Entry, Operation, Phase, Queue, Receipt, Session};
use crate::store::short_id;
use crate::sys::signals::{EndSignals, JobControl, JobControlSignals};

/// Events that come faster than this share a frame.
const FRAME: Duration = Duration::from_millis(16);
/// The main thread has this much, which highlighting deeply nested code can need.
const STACK_BYTES: usize = 8 << 20;
const CRASHED: Phrase = phrase!("the REPL crashed. --continue takes the conversation up again");

struct Repl {
    link: Link,
    engine: Engine,
    screen: Screen,
    transcript: Transcript,
    /// This is `None` while another program has the terminal.
    keyboard: Option<Keyboard>,
    draft: Draft,
    menu: Menu,
    history: PromptHistory,
    turn: Option<RunningTurn>,
    dialog: Option<(Widget, Purpose)>,
    waiting: Option<Waiting>,
    asking: Option<Asking>,
    queue: Queue,
    /// It is for the latest operation, if the session has been too busy to act on that.
    overdue: Option<Receipt>,
    /// It stands in for the status line until the next key.
    hint: Option<Phrase>,
    exit: Option<ExitCode>,
    /// It is set once the user has asked to leave this process's own session running.
    listener: Option<Listener>,
    has_session_ended: bool,
    /// Whether a letter has answered a dialog since the last entry was sent.
    has_answered_by_letter: bool,
    raw_mode: RawMode,
}

/// What is shown of the session's turn.
struct RunningTurn {
    started: std::time::Instant,
    /// When the call began that the spinner is about, if it is about one.
    call_started: Option<std::time::Instant>,
    /// What the spinner says.
    activity: Line,
    is_stopping: bool,
    can_be_steered: bool,
    /// The subagents that are at work, by id.
    subagents: IndexMap<String, Progress>,
}

/// What is shown of a command's work.
struct Waiting {
    label: Line,
    started: std::time::Instant,
}

/// How the REPL has left its session.
enum Departure {
    Ended,
    /// The conversation goes on, and is reached through this.
    Detached(Listener),
}

pub async fn run(mut session: Session, prompt: Option<String>) -> Result<ExitCode> {
    let phones = Phones::attach(&mut session);
    let client = session.attach(Dialogs::Shown);
    let engine = client.state().engine.clone();
    let doorway = client.doorway();
    let (leaving, has_left) = oneshot::channel();
    let thread = start_thread(Link::Local(client), engine, prompt, leaving)?;
    let has_detached = CancellationToken::new();
    let terminal = async {
        let Ok(Departure::Detached(listener)) = has_left.await else { return Ok(()) };
        has_detached.cancel();
        background::carry_on(listener, doorway.attach(Dialogs::NotShown).await?, true).await
    };
    let front_ends = async {
        tokio::select! {
            biased;
            ended = terminal => ended,
            Err(error) = phones.serve(Some(&has_detached)) => Err(error),
        }
    };
    let served = session.run_until(front_ends).await;
    let status = thread.join().map_err(|_| anyhow!(CRASHED));
    served?;
    status?
}

/// `engine` is this process's own, and serves only for the settings and the project's files.
pub async fn attach(client: RemoteClient, engine: Engine) -> Result<ExitCode> {
    let (leaving, has_left) = oneshot::channel();
    let thread = start_thread(Link::Remote(client), engine, None, leaving)?;
    // This thread carries the connection meanwhile.
    has_left.await.ok();
    thread.join().map_err(|_| anyhow!(CRASHED))?
}

fn start_thread(
    link: Link,
    engine: Engine,
    prompt: Option<String>,
    leaving: oneshot::Sender<Departure>,
) -> std::io::Result<JoinHandle<Result<ExitCode>>> {
    std::thread::Builder::new().name("repl".into()).stack_size(STACK_BYTES).spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let status = runtime.block_on(converse(link, engine, prompt, leaving));
        runtime.shutdown_background();
        status
    })
}

async fn converse(
    link: Link,
    engine: Engine,
    prompt: Option<String>,
    leaving: oneshot::Sender<Departure>,
) -> Result<ExitCode> {
    let ending = EndSignals::watch()?;
    let mut repl = Repl::new(link, engine)?;
    let status = repl.serve(prompt, ending).await;
    match (repl.listener.take(), &repl.link) {
        (Some(listener), _) => {
            repl.say_farewell(true);
            // The terminal must be as it was before the shell gets it back.
            drop(repl);
            leaving.send(Departure::Detached(listener)).ok();
        }
        (None, Link::Local(client)) => {
            leaving.send(Departure::Ended).ok();
            client.ended().await;
            repl.say_farewell(false);
        }
        (None, Link::Remote(_)) => repl.say_farewell(status.is_ok() && !repl.has_session_ended),
    }
    status
}

impl Repl {
    fn new(link: Link, engine: Engine) -> Result<Repl> {
        Ok(Repl {
            raw_mode: RawMode::enter()?,
            link,
            screen: Screen::new(),
            transcript: Transcript::default(),
            keyboard: None,
            draft: Draft::new(),
            history: PromptHistory::new(engine.host.config.prompt_history()),
            menu: Menu::new(engine.project.clone()),
            engine,
            turn: None,
            dialog: None,
            waiting: None,
            asking: None,
            queue: Queue::default(),
            overdue: None,
            hint: None,
            exit: None,
            listener: None,
            has_session_ended: false,
            has_answered_by_letter: false,
        })
    }

    async fn start(&mut self, prompt: Option<String>) -> Result<()> {
        self.transcript.width = self.screen.width;
        let name = Line::new(ACCENT.bold(), "Context Code")
            .add(DIM, tr!(" {} · /help for commands and keys", env!("CARGO_PKG_VERSION")));
        self.transcript.add(name.wrapped(self.screen.width, &Line::default()));
        if let Link::Local(_) = self.link {
            self.perform(Operation::Start { first: prompt.map(Entry::from) }).await?;
        }
        self.take_events();
        self.draw()?;
        self.menu.files.refresh();
        Ok(())
    }

    async fn serve(&mut self, prompt: Option<String>, mut ending: EndSignals) -> Result<ExitCode> {
        let mut job_control = JobControlSignals::watch()?;
        self.start(prompt).await?;
        let mut drawn_at = Instant::now();
        let mut is_stale = true;
        loop {
            if let Some(status) = self.exit {
                return Ok(status);
            }
            if is_stale && drawn_at.elapsed() >= FRAME {
                self.draw()?;
                drawn_at = Instant::now();
                is_stale = false;
            }
            let is_animated =
                self.waiting.is_some() || self.turn.is_some() && self.dialog.is_none() && self.asking.is_none();
            let next_frame = drawn_at + if is_stale { FRAME } else { SPINNER_STEP };
            let keyboard = match &mut self.keyboard {
                Some(keyboard) => keyboard,
                paused => paused.insert(Keyboard::start()?),
            };
            tokio::select! {
                biased;
                status = ending.next() => self.exit = Some(status),
                strokes = keyboard.next() => {
                    self.type_in(strokes?).await?;
                    // Typing is echoed at once.
                    drawn_at -= FRAME;
                }
                signal = job_control.next() => match signal {
                    JobControl::Suspend => self.suspend()?,
                    JobControl::Resumed => {
                        self.raw_mode.resume()?;
                        self.screen.invalidate();
                    }
                },
                event = self.link.next() => {
                    if let Some(event) = event? {
                        self.on_event(event);
                    }
                    self.take_events();
                }
                Some(_) = OptionFuture::from(self.overdue.as_mut()) => self.overdue = None,
                () = self.menu.files.refreshed() => self.menu.list_files(),
                () = sleep_until(next_frame), if is_stale || is_animated => {}
            }
            is_stale = true;
        }
    }

    /// The next key may be meant for what the operation brings up, so its events are waited for, if only briefly.
    async fn perform(&mut self, operation: Operation) -> Result<()> {
        let mut receipt = self.link.post(operation)?;
        let patience = if self.overdue.is_some() { Duration::ZERO } else { PATIENCE };
        self.overdue = timeout(patience, &mut receipt).await.is_err().then_some(receipt);
        self.take_events();
        Ok(())
    }

    /// Takes in all the events that have come, so that no frame shows half of one change.
    fn take_events(&mut self) {
        while let Some(event) = self.link.try_next() {
            self.on_event(event);
        }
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

    /// `is_left_running` is whether the session may go on without this terminal.
    fn say_farewell(&mut self, is_left_running: bool) {
        self.transcript.end_stream();
        let status = self.link.status();
        let id = short_id(&status.conversation);
        if is_left_running && (status.phase != Phase::Idle || status.jobs > 0 || !status.bridges.is_empty()) {
            self.transcript.note(DIM, &tr!("Running in the background. To come back: context attach {id}"));
        } else if status.length > 0 {
            self.transcript.note(DIM, &tr!("To carry on: context --resume {id}"));
        }
        // The terminal may be gone, which is no reason to fail.
        self.screen.draw(&self.transcript.take_finished(), Live::default()).ok();
    }
}
