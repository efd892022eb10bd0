//! The full REPL. One loop serves the keyboard, the session's events and the screen, so an idle program does nothing at
//! all. That loop has a thread of its own, so the prompt stays live whatever the session is waiting for.

mod approval;
mod dialogs;
mod events;
mod keys;
mod live;

use std::convert::Infallible;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use approval::Asking;
use dialogs::Purpose;
use futures_util::future::OptionFuture;
use indexmap::IndexMap;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use super::input::{Draft, Keyboard, Menu, PATIENCE, PromptHistory};
use super::render::Line;
use super::render::style::{ACCENT, DIM};
use super::screen::{Live, Screen};
use super::transcript::Transcript;
use super::tty::RawMode;
use super::widgets::Widget;
use super::widgets::progress::SPINNER_STEP;
use crate::conversation::Progress;
use crate::phones::Phones;
use crate::session::{Client, Dialogs, Entry, Operation, Queue, Receipt, Session};
use crate::store::short_id;
use crate::sys::signals::{EndSignals, JobControl, JobControlSignals};

/// Events that come faster than this share a frame.
const FRAME: Duration = Duration::from_millis(16);
/// The main thread has this much, which highlighting deeply nested code can need.
const STACK_BYTES: usize = 8 << 20;

struct Repl {
    client: Client,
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
    hint: Option<&'static str>,
    exit: Option<ExitCode>,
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

pub async fn run(mut session: Session, prompt: Option<String>) -> Result<ExitCode> {
    let phones = Phones::attach(&mut session);
    let client = session.attach(Dialogs::Shown);
    let (leaving, has_left) = oneshot::channel();
    let thread = std::thread::Builder::new().name("repl".into()).stack_size(STACK_BYTES).spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let status = runtime.block_on(converse(client, prompt, leaving));
        runtime.shutdown_background();
        status
    })?;
    let front_ends = async {
        tokio::select! {
            biased;
            _ = has_left => Ok(()),
            Err(error) = phones.serve() => Err(error),
        }
    };
    let served = session.run_until(front_ends).await;
    let status = thread.join().map_err(|_| anyhow!("the REPL crashed. --continue takes the conversation up again"));
    served?;
    status?
}

/// Dropping `leaving` tells the session to end.
async fn converse(client: Client, prompt: Option<String>, leaving: oneshot::Sender<Infallible>) -> Result<ExitCode> {
    let ending = EndSignals::watch()?;
    let mut repl = Repl::new(client)?;
    let status = repl.serve(prompt, ending).await;
    drop(leaving);
    repl.client.ended().await;
    repl.say_farewell();
    status
}

impl Repl {
    fn new(client: Client) -> Result<Repl> {
        let engine = client.state().engine.clone();
        Ok(Repl {
            raw_mode: RawMode::enter()?,
            client,
            screen: Screen::new(),
            transcript: Transcript::default(),
            keyboard: None,
            draft: Draft::new(),
            history: PromptHistory::new(engine.host.config.prompt_history()),
            menu: Menu::new(engine.project),
            turn: None,
            dialog: None,
            waiting: None,
            asking: None,
            queue: Queue::default(),
            overdue: None,
            hint: None,
            exit: None,
        })
    }

    async fn start(&mut self, prompt: Option<String>) -> Result<()> {
        self.transcript.width = self.screen.width;
        let name = Line::new(ACCENT.bold(), "Context Code")
            .add(DIM, concat!(" ", env!("CARGO_PKG_VERSION"), " · /help for commands and keys"));
        self.transcript.add(name.wrapped(self.screen.width, &Line::default()));
        self.perform(Operation::Start { first: prompt.map(Entry::from) }).await?;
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
                event = self.client.next() => {
                    self.on_event(event?);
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
        let mut receipt = self.client.post(operation)?;
        let patience = if self.overdue.is_some() { Duration::ZERO } else { PATIENCE };
        self.overdue = timeout(patience, &mut receipt).await.is_err().then_some(receipt);
        self.take_events();
        Ok(())
    }

    /// Takes in all the events that have come, so that no frame shows half of one change.
    fn take_events(&mut self) {
        while let Some(event) = self.client.try_next() {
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

    fn say_farewell(&mut self) {
        self.transcript.end_stream();
        let state = self.client.state();
        if state.length > 0 {
            self.transcript.note(DIM, &format!("To carry on: context --resume {}", short_id(&state.conversation)));
        }
        // The terminal may be gone, which is no reason to fail.
        self.screen.draw(&self.transcript.take_finished(), Live::default()).ok();
    }
}
