//! From what the user sends to running turns, and from their events to the transcript.

use super::Repl;
use super::approval::Asking;
use crate::agent::{End, Start, Work};
use crate::commands::{Slash, View};
use crate::conversation::Event;
use crate::conversation::text::shorten;
use crate::terminal::entry::{Entry, Meaning};
use crate::terminal::render::style::{DIM, NOTICE, PLAIN};
use crate::terminal::render::{Line, tool};
use crate::terminal::session::{Happening, Turn};
use crate::terminal::tty;
use crate::terminal::widgets::progress;
use context_permissions::PermissionMode;

const BELL_AFTER_SECONDS: u64 = 10;

impl Repl {
    /// Sends the draft. During a turn it steers, unless it is a follow-up or cannot.
    pub(super) async fn send(&mut self, as_follow_up: bool) {
        if self.offers_plan() {
            return self.carry_out(&String::from("/plan --go").into()).await;
        }
        if self.draft.buffer.text().trim().is_empty() {
            return;
        }
        let entry = self.draft.take();
        if !(matches!(entry.meaning(&self.session.engine.library()), Meaning::Slash(line) if Slash::may_hold_secret(line)))
        {
            self.history.add(entry.text.trim_end());
        }
        self.submit(entry, as_follow_up).await;
    }

    pub(super) async fn submit(&mut self, entry: Entry, as_follow_up: bool) {
        let waits = |line| Slash::read(line).is_ok_and(|command| command.needs_idle());
        match (&self.session.turn, entry.meaning(&self.session.engine.library())) {
            _ if self.waiting.is_some() => self.follow_ups.push_back(entry),
            (None, _) => self.carry_out(&entry).await,
            (Some(_), Meaning::Slash(line)) if !as_follow_up && !waits(line) => self.carry_out(&entry).await,
            (Some(turn), Meaning::Prompt(input)) if !as_follow_up && turn.is_prompt => {
                turn.control.steering().push_back(input);
                self.steers.push_back(entry);
            }
            _ => self.follow_ups.push_back(entry),
        }
    }

    async fn carry_out(&mut self, entry: &Entry) {
        self.has_plan = false;
        // A pull may have changed the project's hooks or commands since the last prompt. This one waits for the answer.
        let is_own_turn = self.session.turn.is_none() && entry.phone.is_none();
        let is_built_in = |line| Slash::read(line).is_ok();
        let starts_work =
            !matches!(entry.meaning(&self.session.engine.library()), Meaning::Slash(line) if is_built_in(line));
        if is_own_turn && starts_work && self.ask_for_trust().await {
            return self.follow_ups.push_front(entry.clone());
        }
        match entry.meaning(&self.session.engine.library()) {
            Meaning::Prompt(input) => self.begin(Work::Prompt(input)),
            Meaning::Shell(command) => self.begin(Work::Shell(command.into())),
            Meaning::Slash(line) => {
                self.transcript.echo(line);
                let view =
                    Slash::read(line).and_then(|command| command.run(&self.session.context(entry.phone.is_none())));
                self.show_to(view, entry.phone.clone()).await;
            }
        }
    }

    pub(super) fn begin(&mut self, work: Work) {
        self.activity = match &work {
            Work::Prompt(_) | Work::Continue => Line::new(PLAIN, "Working"),
            Work::Errand(_) => Line::new(PLAIN, "The team is working"),
            Work::Shell(command) => tool::call("!", command),
            Work::Compact(_) => Line::new(PLAIN, "Compacting"),
            Work::Handoff(_) => Line::new(PLAIN, "Writing the handoff"),
        };
        self.session.begin(work);
    }

    /// Whether Enter on an empty draft approves a plan.
    pub(super) fn offers_plan(&self) -> bool {
        self.has_plan && self.draft.is_empty() && self.session.engine.permissions.mode() == PermissionMode::Plan
    }

    /// Starts whatever has been waiting, if its time has come.
    pub(super) async fn advance(&mut self) {
        while self.session.turn.is_none()
            && self.dialog.is_none()
            && self.waiting.is_none()
            && self.exit.is_none()
            && let Some(entry) = self.follow_ups.pop_front()
        {
            self.carry_out(&entry).await;
        }
    }

    /// The steers that the turn has not taken yet.
    pub(super) fn waiting_steers(&self) -> impl Iterator<Item = &Entry> {
        let waiting = self.session.turn.as_ref().map_or(0, |turn| turn.control.steering().len());
        self.steers.iter().skip(self.steers.len().saturating_sub(waiting))
    }

    /// Takes back the last thing that the terminal queued. A phone's text must not pass for the user's own.
    pub(super) fn unqueue(&mut self) -> Option<Entry> {
        let is_own = |entry: &Entry| entry.phone.is_none();
        if let Some(last) = self.follow_ups.iter().rposition(is_own) {
            return self.follow_ups.remove(last);
        }
        let mut waiting = self.session.turn.as_ref()?.control.steering();
        let from_end = 1 + self.steers.iter().rev().take(waiting.len()).position(is_own)?;
        let position = waiting.len() - from_end;
        waiting.remove(position);
        self.steers.remove(self.steers.len() - from_end)
    }

    pub(super) async fn witness(&mut self, happening: Happening) {
        match &happening {
            Happening::Event(event) => self.mirror.event(event),
            Happening::Ended(end, _) => self.mirror.end(end),
        }
        let event = match happening {
            Happening::Event(Event::Subagent(progress)) if progress.is_done => {
                return drop(self.subagents.shift_remove(&progress.id));
            }
            Happening::Event(Event::Subagent(progress)) => {
                return drop(self.subagents.insert(progress.id.clone(), progress));
            }
            Happening::Event(event) => event,
            Happening::Ended(End::HandedOff(id), _) => {
                return self
                    .show(Ok(View::Open(Start::Id(id)).and(View::Draft("Carry on from the handoff.".into()))))
                    .await;
            }
            Happening::Ended(end, turn) => return self.end_turn(end, &turn),
        };
        self.activity = Line::new(PLAIN, "Working");
        match event {
            Event::Stored(message) => self.transcript.message(&message),
            Event::TextDelta(text) => self.transcript.text(&text),
            Event::ThinkingDelta(text) => {
                self.activity = Line::new(PLAIN, "Thinking");
                self.transcript.thinking(&text);
            }
            Event::WritingCall(name) => {
                self.activity = Line::new(PLAIN, format!("Preparing {name}"));
                self.transcript.end_stream();
            }
            Event::ToolStarted { tool, subject } => self.activity = tool::call(&tool, &subject),
            Event::Retrying(retry) => {
                self.activity = Line::new(PLAIN, "Retrying");
                self.transcript.end_stream();
                self.transcript.note(NOTICE, &retry.to_string());
                self.session.errors.push(retry.reason);
            }
            Event::Failover(failover) => {
                self.transcript.end_stream();
                self.transcript.note(NOTICE, &failover.to_string());
            }
            Event::Subagent(_) => {}
            Event::Notice(notice) => self.transcript.note(NOTICE, &notice),
            Event::Approval(approval) => {
                self.session.turn.iter().for_each(|turn| self.ring(turn));
                self.transcript.question(&approval.question);
                self.asking = Some(Asking::new(approval));
            }
        }
    }

    fn end_turn(&mut self, end: End, turn: &Turn) {
        self.transcript.end_stream();
        self.asking = None;
        self.subagents.clear();
        let unsent = self.steers.drain(..).rev().take(turn.control.steering().len());
        unsent.for_each(|entry| self.follow_ups.push_front(entry));
        self.has_plan = turn.is_prompt
            && matches!(end, End::Done)
            && self.session.engine.permissions.mode() == PermissionMode::Plan;
        let took = turn.started.elapsed();
        match &end {
            End::Done if took.as_secs() >= BELL_AFTER_SECONDS => {
                self.transcript.note(DIM, &format!("Done in {}", progress::duration(took)))
            }
            End::Done | End::HandedOff(_) => {}
            End::Interrupted => self.transcript.note(NOTICE, "Interrupted"),
            End::OutOfSteps => self.transcript.note(NOTICE, "Stopped at --max-turns"),
            End::Failed(error) => self.report(error),
        }
        if !matches!(end, End::Done) {
            self.return_follow_ups();
        }
        if self.follow_ups.is_empty() && !matches!(end, End::Interrupted) {
            self.ring(turn);
        }
    }

    /// What was queued counted on the success of what ran, so the user gets to think again.
    pub(super) fn return_follow_ups(&mut self) {
        while let Some(entry) = self.follow_ups.pop_back() {
            match &entry.phone {
                Some(phone) => {
                    self.mirror.unexpect(&entry.text);
                    self.tell(
                        phone,
                        &format!("Not run, as what came before it did not finish: {}", shorten(&entry.text, 80)),
                    )
                }
                None => self.draft.restore(&entry),
            }
        }
    }

    fn ring(&self, turn: &Turn) {
        let settings = &self.session.engine.settings;
        if settings.bell != Some(false)
            && turn.started.elapsed().as_secs() >= settings.bell_after_seconds.unwrap_or(BELL_AFTER_SECONDS)
        {
            tty::write("\x07").ok();
        }
    }
}
