//! Runs slash commands, and gives their views effect: it shows their output, puts their questions, waits for their work
//! and changes the session as they say.

use anyhow::Result;
use context_language::{ensure, shown, tr};
use futures_util::future::BoxFuture;

use super::{Author, ClientId, DialogId, Event, Session};
use crate::commands::{self, Command, Context, Continuation, Dialog, Form, NextStep, Response, Slash, View, Wait};

/// Terminals and phones each have a command of their own, so that a picker in one does not hold up the other.
#[derive(Default)]
pub struct OpenCommands {
    at_terminal: OpenCommand,
    on_phone: OpenCommand,
}

/// What a command has left open. It may have both a dialog and work, if the answer would make the work needless.
#[derive(Default)]
struct OpenCommand {
    dialog: Option<OpenDialog>,
    wait: Option<OpenWait>,
    /// The step that follows a dialog's answer, while it waits for what a phone has started.
    held_step: Option<(NextStep, Author)>,
    /// What its earlier steps have saved.
    saved: Vec<String>,
    can_run_beside_turn: bool,
    takes_work_back: bool,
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
    fn is_under_way(&self) -> bool {
        self.dialog.is_some() || self.wait.is_some() || self.held_step.is_some()
    }

    /// Whether it is at work on something that nothing else may run beside.
    fn has_the_session(&self) -> bool {
        self.wait.is_some() && !self.can_run_beside_turn
    }

    async fn finished_work(&mut self) -> (NextStep, Author) {
        match &mut self.wait {
            Some(wait) => ((&mut wait.work).await, wait.author.clone()),
            None => std::future::pending().await,
        }
    }
}

impl OpenCommands {
    fn of(&mut self, author: &Author) -> &mut OpenCommand {
        if author.phone.is_some() { &mut self.on_phone } else { &mut self.at_terminal }
    }

    pub fn is_any_under_way(&self) -> bool {
        self.at_terminal.is_under_way() || self.on_phone.is_under_way()
    }

    /// Whether an entry of this author's has to wait.
    pub fn hold_up(&self, author: &Author) -> bool {
        match author.phone {
            Some(_) => self.on_phone.is_under_way() || self.at_terminal.has_the_session(),
            None => self.at_terminal.is_under_way() || self.on_phone.has_the_session(),
        }
    }

    /// Waits for a command's work. It is safe to cancel.
    pub async fn finished_work(&mut self) -> (NextStep, Author) {
        tokio::select! {
            biased;
            finished = self.at_terminal.finished_work() => finished,
            finished = self.on_phone.finished_work() => finished,
        }
    }

    pub fn catch_up(&self) -> impl Iterator<Item = Event> {
        let OpenCommand { wait, dialog, .. } = &self.at_terminal;
        let wait = wait.as_ref().map(|wait| Event::WaitStarted { label: wait.label.clone() });
        let dialog = dialog.as_ref().map(|dialog| Event::DialogOpened { id: dialog.id, form: dialog.form.clone() });
        wait.into_iter().chain(dialog)
    }
}

impl Session {
    pub(super) async fn run_command(&mut self, line: &str, author: Author) {
        self.audience.send(Event::CommandStarted { line: line.into(), author: author.clone() });
        let slash = Slash::read(line);
        let command = self.commands.of(&author);
        command.can_run_beside_turn = slash.as_ref().is_ok_and(|slash| !slash.needs_idle());
        command.takes_work_back = slash.as_ref().is_ok_and(Slash::takes_work_back);
        let is_from_phone = author.phone.is_some();
        if is_from_phone {
            // Only the survey finds the values in the project's secret files, which the output must not carry.
            let workspace = self.state.borrow().workspace.clone();
            if let Err(error) = workspace.survey().await {
                return self.give_effect(Err(error), author).await;
            }
        }
        let run =
            |context: &Context| if is_from_phone { Slash::run_for_phone(line, context) } else { slash?.run(context) };
        self.go_on(run, author).await;
    }

    /// Ends what the author's command had open, takes its next step, and gives that step's view effect.
    pub(super) async fn go_on(&mut self, step: impl FnOnce(&Context) -> Result<View>, author: Author) {
        if author.phone.is_some() {
            self.commands.on_phone.wait = None;
        } else {
            self.close_command();
        }
        let view = step(&self.state.borrow().context(self.audience.can_ask(&author)));
        self.give_effect(view, author).await;
    }

    pub(super) async fn give_effect(&mut self, view: Result<View>, author: Author) {
        let applied = async { self.apply(view?, &author).await };
        if let Err(error) = applied.await {
            let error = shown(&error);
            // The error may quote what was typed, which may be a key.
            tracing::warn!("a command failed");
            self.record_error(&error);
            self.audience.send(Event::Failed { error, author: author.clone() });
            self.return_follow_ups_if(|waiting| *waiting == author);
        }
        let command = self.commands.of(&author);
        if !command.is_under_way() {
            *command = OpenCommand::default();
        }
    }

    async fn apply(&mut self, view: View, author: &Author) -> Result<()> {
        match view {
            View::Show(output) => self.audience.send(Event::Output { output, author: author.clone() }),
            View::Draft(text) => self.audience.send(Event::Suggested(text)),
            View::Saved(what) => self.commands.of(author).saved.push(what),
            View::Work(work) => self.begin_turn(work, author.clone()),
            View::Dialog(dialog) => self.open_dialog(dialog, author),
            View::Wait(Wait { label, work, shortcut }) => {
                if author.phone.is_none() {
                    self.audience.send(Event::WaitStarted { label: label.clone() });
                }
                self.commands.of(author).wait = Some(OpenWait { label, work, author: author.clone() });
                if let Some(dialog) = shortcut {
                    self.open_dialog(dialog, author);
                }
            }
            View::Open(start) => self.open(&start).await?,
            View::Use(model) => self.use_model(model),
            View::Reconfigure => self.reconfigure().await?,
            View::Detach => self.audience.send(Event::Detached(author.client)),
            View::Exit => {
                ensure!(self.can_exit, "this conversation ends when you close it in the editor");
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
            self.commands.at_terminal.dialog = Some(OpenDialog { id, form, then, author: author.clone() });
        }
    }

    pub(super) async fn respond(&mut self, id: DialogId, response: Option<Response>) {
        let Some(dialog) = self.commands.at_terminal.dialog.take_if(|dialog| dialog.id == id) else { return };
        self.audience.send(Event::DialogClosed { id });
        let Some(response) = response.filter(|response| dialog.form.accepts(response)) else {
            return self.leave_command();
        };
        self.close_command();
        let step: NextStep = Box::new(|context| (dialog.then)(context, response));
        self.commands.at_terminal.held_step = Some((step, dialog.author));
        self.take_held_step().await;
        if self.commands.at_terminal.held_step.is_some() {
            self.audience.send(Event::WaitStarted { label: tr!("Waiting for what the phone has started") });
        }
    }

    /// Takes the step that follows a dialog's answer, if its time has come.
    pub(super) async fn take_held_step(&mut self) {
        let OpenCommands { at_terminal, on_phone } = &mut self.commands;
        let is_free = at_terminal.can_run_beside_turn || self.turn.is_none() && !on_phone.has_the_session();
        if let Some((step, author)) = at_terminal.held_step.take_if(|_| is_free) {
            self.audience.send(Event::WaitEnded);
            self.go_on(step, author).await;
        }
    }

    pub(super) fn cancel_wait(&mut self) {
        let OpenCommand { wait, held_step, .. } = &self.commands.at_terminal;
        if wait.is_some() || held_step.is_some() {
            self.audience.send(Event::Notice(tr!("Cancelled")));
            self.leave_command();
            self.return_follow_ups();
        }
    }

    /// A dialog that nobody will answer would keep the session busy for ever.
    pub(super) fn abandon_command_of(&mut self, client: ClientId) {
        let OpenCommand { dialog, wait, can_run_beside_turn, .. } = &self.commands.at_terminal;
        // Work that has the session to itself, such as an undo, is better finished.
        let watcher = wait.as_ref().filter(|_| *can_run_beside_turn).map(|wait| &wait.author);
        if dialog.as_ref().map(|dialog| &dialog.author).or(watcher).is_some_and(|author| author.client == client) {
            self.leave_command();
        }
    }

    /// A yes to an undo would also take back whatever a phone has done since it was asked.
    pub(super) fn withdraw_undo_dialog(&mut self) {
        if self.commands.at_terminal.takes_work_back && self.commands.at_terminal.is_under_way() {
            self.leave_command();
            self.audience
                .send(Event::Notice(tr!("Nothing was taken back, as a phone has gone on with the conversation")));
        }
    }

    /// Ends the terminal's command before it has finished.
    fn leave_command(&mut self) {
        self.close_command();
        if let Some(words) = commands::words_on_leaving(&std::mem::take(&mut self.commands.at_terminal).saved) {
            self.audience.send(Event::Remark(words));
        }
    }

    fn close_command(&mut self) {
        let command = &mut self.commands.at_terminal;
        if let Some(dialog) = command.dialog.take() {
            self.audience.send(Event::DialogClosed { id: dialog.id });
        }
        let has_waited = command.wait.take().is_some();
        if command.held_step.take().is_some() || has_waited {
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
            permissions.is_news(warning.english());
        }
        self.go_on(|context| Command::Trust(Default::default()).run(context), author.clone()).await;
        true
    }

    /// Brings up what the user should know or decide before the first prompt.
    pub(super) async fn greet(&mut self, author: Author) {
        let is_interactive = self.audience.can_ask(&author);
        if is_interactive && let Err(fault) = self.state.borrow().model.check() {
            self.audience.send(Event::Notice(tr!("{fault:#}.")));
        }
        let state = self.state.borrow().clone();
        if state.length > 0
            && let Ok(Some(notice)) = state.engine.host.store.take_notice(&state.conversation)
        {
            self.audience.send(Event::Notice(notice));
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
            self.keep_warm();
        }
    }
}
