//! Shows the session's events.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use context_language::{shown, tr};

use super::approval::Asking;
use super::dialogs::Purpose;
use super::{Repl, RunningTurn, Waiting};
use crate::background;
use crate::commands::Output;
use crate::conversation::Question;
use crate::session::{Activity, Event, Queue, TurnEnding, TurnResult};
use crate::terminal::link::Link;
use crate::terminal::render::style::{BOLD, DIM, NOTICE, PLAIN, QR};
use crate::terminal::render::table::Table;
use crate::terminal::render::{Line, tool};
use crate::terminal::widgets::progress;
use crate::terminal::{describe_opened, tty};

const BELL_AFTER_SECONDS: u64 = 10;

impl Repl {
    pub(super) fn on_event(&mut self, event: Event) {
        if let Some(turn) = &mut self.turn {
            turn.observe(&event);
        }
        match event {
            Event::Opened { conversation, how, length, messages } => {
                if let Some(words) = describe_opened(&conversation, how, length) {
                    self.transcript.note(DIM, &words);
                }
                self.transcript.replay(&messages, length);
            }
            Event::TurnStarted { activity, .. } => self.turn = Some(RunningTurn::new(&activity)),
            Event::Stored { message, .. } => self.transcript.message(&message),
            Event::TextDelta(text) => self.transcript.text(&text),
            Event::ThinkingDelta(text) => self.transcript.thinking(&text),
            Event::WritingCall(_) => self.transcript.end_stream(),
            Event::Retrying(retry) => self.break_stream(&shown(&retry)),
            Event::Failover(failover) => self.break_stream(&shown(&failover)),
            Event::Asked { id, question, asker } => {
                if let Some(asker) = asker {
                    self.transcript.note(NOTICE, &tr!("{asker} asks:"));
                }
                self.ring_after(self.turn.as_ref().map(|turn| turn.started.elapsed()).unwrap_or_default());
                if let Question::Consent(question) = &*question {
                    self.transcript.question(question);
                }
                self.asking = Some(Asking::new(id, question));
            }
            Event::Answered { answer, .. } => {
                self.asking = None;
                if let Some((answer, author)) = answer
                    && let Some(phone) = author.phone
                {
                    self.transcript.note(DIM, &tr!("{} from {}", answer.verdict(), phone.bridge));
                }
            }
            Event::TurnEnded { result, .. } => self.end_turn(&result),
            Event::CommandStarted { line, .. } => self.transcript.echo(&line),
            Event::Output { output, .. } | Event::Shown(output) => self.show(output),
            Event::Failed { error, .. } => self.transcript.error(&error),
            Event::DialogOpened { id, form } => self.dialog = Some((form.into(), Purpose::Command(id))),
            Event::DialogClosed { id } => drop(self.dialog.take_if(|(_, purpose)| *purpose == Purpose::Command(id))),
            Event::WaitStarted { label } => {
                self.waiting = Some(Waiting { label: Line::new(PLAIN, label), started: Instant::now() });
            }
            Event::WaitEnded => self.waiting = None,
            Event::Suggested(text) if self.draft.is_empty() => self.draft.offer(&text),
            Event::QueueChanged(queue) => self.queue = queue,
            // Another front end's text must not pass for the user's own.
            Event::Returned { entry, author } if author.client == self.link.id() => self.draft.restore(&entry),
            Event::Notice(notice) => self.transcript.note(NOTICE, &notice),
            Event::Remark(remark) => self.transcript.note(DIM, &remark),
            Event::Detached(client) if client == self.link.id() => self.detach(),
            Event::Exit => {
                self.has_session_ended = true;
                self.exit = Some(ExitCode::SUCCESS);
            }
            Event::ToolStarted { .. } | Event::Subagent(_) | Event::Stopping | Event::ModelDescribed => {}
            Event::Suggested(_) | Event::Returned { .. } | Event::Deferred { .. } | Event::Detached(_) => {}
        }
    }

    fn detach(&mut self) {
        if let Link::Local(_) = self.link {
            match background::listen(&self.engine.host.config) {
                Ok(listener) => self.listener = Some(listener),
                Err(error) => return self.transcript.error(&shown(&error)),
            }
        }
        self.exit = Some(ExitCode::SUCCESS);
    }

    fn break_stream(&mut self, notice: &str) {
        self.transcript.end_stream();
        self.transcript.note(NOTICE, notice);
    }

    fn show(&mut self, output: Output) {
        match output {
            Output::Text(text) => self.transcript.note(PLAIN, &text),
            Output::Warning(text) => self.transcript.note(NOTICE, &text),
            Output::Link(address) => self.transcript.add([Line::new(PLAIN, address)]),
            Output::Qr(rows) => self.transcript.add(Line::each_of(QR, &rows)),
            Output::Table { headings, rows } => {
                self.transcript.add(Table::of_texts(&headings, &rows).lines(self.screen.width));
            }
            Output::Diff { file, hunks } => {
                self.transcript.add([Line::new(BOLD, file)].into_iter().chain(tool::diff(&hunks)));
            }
        }
    }

    fn end_turn(&mut self, result: &TurnResult) {
        self.transcript.end_stream();
        self.turn = None;
        match &result.ending {
            TurnEnding::Done if result.duration.as_secs() >= BELL_AFTER_SECONDS => {
                self.transcript.note(DIM, &tr!("Done in {}", progress::duration(result.duration)));
            }
            TurnEnding::Done | TurnEnding::HandedOff(_) => {}
            TurnEnding::Interrupted => self.transcript.note(NOTICE, &tr!("Interrupted")),
            TurnEnding::OutOfSteps => self.transcript.note(NOTICE, &tr!("Stopped at --max-turns")),
            TurnEnding::Failed(error) => self.transcript.error(error),
        }
        let needs_the_user = match result.ending {
            TurnEnding::Done => self.queue == Queue::default(),
            TurnEnding::OutOfSteps | TurnEnding::Failed(_) => true,
            TurnEnding::Interrupted | TurnEnding::HandedOff(_) => false,
        };
        if needs_the_user {
            self.ring_after(result.duration);
        }
    }

    /// The bell is for a user who has had time to look away.
    fn ring_after(&self, elapsed: Duration) {
        let settings = self.engine.host.settings();
        if settings.bell != Some(false)
            && elapsed.as_secs() >= settings.bell_after_seconds.unwrap_or(BELL_AFTER_SECONDS)
        {
            // If the terminal is gone, the next frame reports it.
            tty::write("\x07").ok();
        }
    }
}

impl RunningTurn {
    fn new(activity: &Activity) -> RunningTurn {
        let can_be_steered = activity.can_be_steered();
        let activity = match activity {
            Activity::Prompt => Line::new(PLAIN, tr!("Working")),
            Activity::TeamRun => Line::new(PLAIN, tr!("The team is working")),
            Activity::Review => Line::new(PLAIN, tr!("Reviewing")),
            Activity::Shell(command) => tool::call("!", command),
            Activity::Compaction => Line::new(PLAIN, tr!("Compacting")),
            Activity::Handoff => Line::new(PLAIN, tr!("Writing the handoff")),
        };
        RunningTurn {
            started: Instant::now(),
            call_started: None,
            activity,
            is_stopping: false,
            can_be_steered,
            subagents: Default::default(),
        }
    }

    fn observe(&mut self, event: &Event) {
        match event {
            Event::ThinkingDelta(_) => self.activity = Line::new(PLAIN, tr!("Thinking")),
            Event::WritingCall(name) => self.activity = Line::new(PLAIN, tr!("Preparing {name}")),
            Event::ToolStarted { tool, subject, .. } => {
                self.activity = tool::call(tool, subject);
                self.call_started = Some(Instant::now());
            }
            Event::Retrying(_) => self.activity = Line::new(PLAIN, tr!("Retrying")),
            Event::Stored { .. } | Event::TextDelta(_) | Event::Failover(_) | Event::Asked { .. } => {
                self.activity = Line::new(PLAIN, tr!("Working"));
                self.call_started = None;
            }
            Event::Subagent(progress) if progress.is_done => drop(self.subagents.shift_remove(&progress.id)),
            Event::Subagent(progress) => drop(self.subagents.insert(progress.id.clone(), progress.clone())),
            Event::Stopping => self.is_stopping = true,
            _ => {}
        }
    }
}
