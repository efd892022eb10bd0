//! Runs slash commands, and gives their views effect: it shows their output, puts their questions, waits for their work
//! and changes the session as they say.

use anyhow::Result;
use futures_util::future::BoxFuture;

use super::{Author, DialogId, Event, Session};
use crate::commands::{self, Command, Context, Continuation, Dialog, Form, NextStep, Response, Slash, View, Wait};

/// What the latest command has left open. It may have both, if a dialog's answer would make its work needless.
#[derive(Default)]
pub struct OpenCommand {
    dialog: Option<OpenDialog>,
    wait: Option<OpenWait>,
    /// What its earlier steps have saved.
    saved: Vec<String>,
}

struct OpenDialog {
    id: DialogId,
    form: Form,
    then: Continuation,
    author: Author,
}

struct OpenWait {
    label: String,
    work: BoxFuture<'static, NextStep>,
    author: Author,
}

impl OpenCommand {
    pub fn is_under_way(&self) -> bool {
        self.dialog.is_some() || self.wait.is_some()
    }

    /// Waits for the command's work. It is safe to cancel.
    pub async fn finished_work(&mut self) -> (NextStep, Author) {
        match &mut self.wait {
            Some(wait) => ((&mut wait.work).await, wait.author.clone()),
            None => std::future::pending().await,
        }
    }

    pub fn catch_up(&self) -> impl Iterator<Item = Event> {
        let wait = self.wait.as_ref().map(|wait| Event::WaitStarted { label: wait.label.clone() });
        let dialog =
            self.dialog.as_ref().map(|dialog| Event::DialogOpened { id: dialog.id, form: dialog.form.clone() });
        wait.into_iter().chain(dialog)
    }
}

impl Session {
    pub(super) async fn run_command(&mut self, line: &str, author: Author) {
        self.audience.send(Event::CommandStarted { line: line.into(), author: author.clone() });
        self.go_on(|context| Slash::read(line)?.run(context), author).await;
    }

    /// Ends what the command had open, takes its next step, and gives that step's view effect.
    pub(super) async fn go_on(&mut self, step: impl FnOnce(&Context) -> Result<View>, author: Author) {
        self.close_command();
        let view = step(&self.state.borrow().context(self.audience.can_ask(&author)));
        self.give_effect(view, author).await;
    }

    pub(super) async fn give_effect(&mut self, view: Result<View>, author: Author) {
        let applied = async { self.apply(view?, &author).await };
        if let Err(error) = applied.await {
            let error = format!("{error:#}");
            // The error may quote what was typed, which may be a key.
            tracing::warn!("a command failed");
            self.record_error(&error);
            self.audience.send(Event::Failed { error, author });
            self.return_follow_ups();
        }
        if !self.command.is_under_way() {
            self.command.saved.clear();
        }
    }

    async fn apply(&mut self, view: View, author: &Author) -> Result<()> {
        match view {
            View::Show(output) => self.audience.send(Event::Output { output, author: author.clone() }),
            View::Draft(text) => self.audience.send(Event::Suggested(text)),
            View::Saved(what) => self.command.saved.push(what),
            View::Work(work) => self.begin_turn(work, author.clone()),
            View::Dialog(dialog) => self.open_dialog(dialog, author),
            View::Wait(Wait { label, work, shortcut }) => {
                self.audience.send(Event::WaitStarted { label: label.clone() });
                self.command.wait = Some(OpenWait { label, work, author: author.clone() });
                if let Some(dialog) = shortcut {
                    self.open_dialog(dialog, author);
                }
            }
            View::Open(start) => self.open(&start).await?,
            View::Use(model) => self.use_model(model),
            View::Reconfigure => self.reconfigure().await?,
            View::Exit => {
                self.is_ending = true;
                self.audience.send(Event::Exit);
            }
            View::Several(views) => {
                for view in views {
                    Box::pin(self.apply(view, author)).await?;
                }
            }
        }
        Ok(())
    }

    /// A dialog that its author cannot see would hold up the queue for ever.
    fn open_dialog(&mut self, Dialog { form, then }: Dialog, author: &Author) {
        if self.audience.can_ask(author) {
            let id = DialogId(self.next_id());
            self.audience.send(Event::DialogOpened { id, form: form.clone() });
            self.command.dialog = Some(OpenDialog { id, form, then, author: author.clone() });
        }
    }

    pub(super) async fn respond(&mut self, id: DialogId, response: Option<Response>) {
        let Some(dialog) = self.command.dialog.take_if(|dialog| dialog.id == id) else { return };
        self.audience.send(Event::DialogClosed { id });
        match response.filter(|response| dialog.form.accepts(response)) {
            Some(response) => self.go_on(|context| (dialog.then)(context, response), dialog.author).await,
            None => {
                self.close_command();
                self.say_what_was_kept();
            }
        }
    }

    pub(super) fn cancel_wait(&mut self) {
        if self.command.wait.is_some() {
            self.close_command();
            self.audience.send(Event::Notice("Cancelled".into()));
            self.say_what_was_kept();
            self.return_follow_ups();
        }
    }

    fn say_what_was_kept(&mut self) {
        if let Some(words) = commands::words_on_leaving(&std::mem::take(&mut self.command.saved)) {
            self.audience.send(Event::Remark(words));
        }
    }

    fn close_command(&mut self) {
        if let Some(dialog) = self.command.dialog.take() {
            self.audience.send(Event::DialogClosed { id: dialog.id });
        }
        if self.command.wait.take().is_some() {
            self.audience.send(Event::WaitEnded);
        }
    }

    /// Shows what awaits the user's trust and asks, unless they have seen just that before. Says whether it asked.
    pub(super) async fn ask_for_trust(&mut self, author: &Author) -> bool {
        if !self.audience.can_ask(author) {
            return false;
        }
        let permissions = self.state.borrow().engine.permissions.clone();
        let pending = permissions.trust().ok().and_then(|trust| trust.pending_digest());
        if !pending.is_some_and(|digest| permissions.is_news(&digest)) {
            return false;
        }
        // The question says all that the warning about these files would.
        if let Some(warning) = permissions.reload().ok().and_then(|()| permissions.loaded().distrust()) {
            permissions.is_news(&warning);
        }
        self.go_on(|context| Command::Trust(Default::default()).run(context), author.clone()).await;
        true
    }

    /// Brings up what the user should know or decide before the first prompt.
    pub(super) async fn greet(&mut self, author: Author) {
        let is_interactive = self.audience.can_ask(&author);
        if is_interactive && let Err(fault) = self.state.borrow().model.check() {
            self.audience.send(Event::Notice(format!("{fault:#}.")));
        }
        let has_asked = self.ask_for_trust(&author).await;
        for warning in self.state.borrow().engine.new_warnings() {
            self.audience.send(Event::Notice(warning));
        }
        if is_interactive {
            if !has_asked && self.follow_ups.is_empty() && self.state.borrow().length == 0 {
                let offer = |context: &Context| {
                    Ok(commands::offer_import(context).unwrap_or_else(|| commands::offer_unfinished_work(context)))
                };
                self.go_on(offer, author).await;
            }
            self.is_kept_warm = true;
            self.warm_up();
        }
    }
}
