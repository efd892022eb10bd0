//! Decides whether an entry runs now, steers the running turn, or waits.

use super::entry::Meaning;
use super::{Author, ClientId, Deferral, Entry, Event, Queue, Session, pasted_key};
use crate::agent::Work;
use crate::commands::{Slash, View};

/// Phones cannot queue more than this.
const MOST_QUEUED: usize = 100;

#[derive(Clone)]
pub struct Submission {
    pub entry: Entry,
    pub author: Author,
}

impl Submission {
    pub fn new(entry: Entry, client: ClientId) -> Submission {
        Submission { author: Author { client, phone: entry.phone.clone() }, entry }
    }
}

fn needs_idle(line: &str) -> bool {
    Slash::read(line).is_ok_and(|command| command.needs_idle())
}

impl Session {
    pub(super) async fn submit(&mut self, submission: Submission, is_follow_up: bool) {
        let Submission { entry, author } = &submission;
        let queue = self.queue();
        if entry.phone.is_some() && queue.steers.len() + queue.follow_ups.len() >= MOST_QUEUED {
            return self.audience.send(Event::Deferred { reason: Deferral::QueueIsFull, author: author.clone() });
        }
        if self.commands.hold_up(author) {
            return self.defer(submission, Deferral::UntilCommandEnds);
        }
        let engine = self.state.borrow().engine.clone();
        let library = engine.library();
        let Some(turn) = &mut self.turn else { return self.carry_out(submission).await };
        match entry.meaning(&library) {
            Meaning::Slash(line) if !is_follow_up && !needs_idle(line) => self.carry_out(submission).await,
            Meaning::Prompt(input) if !is_follow_up && turn.activity.can_be_steered() && !entry.holds_key(&engine) => {
                if turn.question.is_some() {
                    self.audience.send(Event::Deferred { reason: Deferral::UntilAnswered, author: author.clone() });
                }
                turn.steer(input, submission);
            }
            _ => self.defer(submission, Deferral::UntilTurnEnds),
        }
    }

    fn defer(&mut self, submission: Submission, reason: Deferral) {
        self.audience.send(Event::Deferred { reason, author: submission.author.clone() });
        self.follow_ups.push_back(submission);
    }

    async fn carry_out(&mut self, submission: Submission) {
        self.state.send_modify(|state| state.has_plan = false);
        let engine = self.state.borrow().engine.clone();
        if self.turn.is_none() && engine.host.plugins.reload_if_changed().unwrap_or_default() {
            self.give_effect(Ok(View::Reconfigure), submission.author.clone()).await;
        }
        let library = engine.library();
        let meaning = submission.entry.meaning(&library);
        let author = submission.author.clone();
        if author.phone.is_some() && !matches!(meaning, Meaning::Slash(line) if !needs_idle(line)) {
            self.withdraw_undo_dialog();
        }
        // A pull may have changed the project's hooks or commands since the last prompt. This one waits for the answer.
        let is_built_in = matches!(meaning, Meaning::Slash(line) if Slash::read(line).is_ok());
        if !is_built_in && self.turn.is_none() && self.ask_for_trust(&author).await {
            return self.follow_ups.push_front(submission);
        }
        match meaning {
            Meaning::Prompt(input) if let Some(masked) = pasted_key::masked(&input.text, &engine) => {
                self.go_on(|context| pasted_key::question(input, masked, context.can_ask), author).await;
            }
            Meaning::Prompt(input) => self.begin_turn(Work::Prompt(input), author),
            Meaning::Shell(command) => self.begin_turn(Work::Shell(command.into()), author),
            Meaning::Slash(line) => self.run_command(line, author).await,
        }
    }

    /// Starts whatever has been waiting, if its time has come.
    pub(super) async fn advance(&mut self) {
        self.take_held_step().await;
        while self.turn.is_none()
            && !self.is_ending
            && let Some(next) = self.follow_ups.iter().position(|waiting| !self.commands.hold_up(&waiting.author))
            && let Some(submission) = self.follow_ups.remove(next)
        {
            self.carry_out(submission).await;
        }
    }

    pub(super) fn unqueue(&mut self, client: ClientId) {
        let taken = match self.follow_ups.iter().rposition(|submission| submission.author.client == client) {
            Some(last) => self.follow_ups.remove(last),
            None => self.turn.as_mut().and_then(|turn| turn.take_back_steer(client)),
        };
        if let Some(Submission { entry, author }) = taken {
            self.audience.send(Event::Returned { entry, author });
        }
    }

    /// What was queued counted on the success of what ran, so its authors get to think again. The last comes first.
    pub(super) fn return_follow_ups(&mut self) {
        self.return_follow_ups_if(|_| true);
    }

    pub(super) fn return_follow_ups_if(&mut self, is_affected: impl Fn(&Author) -> bool) {
        while let Some(last) = self.follow_ups.iter().rposition(|waiting| is_affected(&waiting.author))
            && let Some(Submission { entry, author }) = self.follow_ups.remove(last)
        {
            self.audience.send(Event::Returned { entry, author });
        }
    }

    pub(super) fn queue(&self) -> Queue {
        let typed = |submission: &Submission| submission.entry.typed.clone();
        Queue {
            steers: self.turn.iter().flat_map(|turn| turn.waiting_steers()).map(typed).collect(),
            follow_ups: self.follow_ups.iter().map(typed).collect(),
        }
    }
}
