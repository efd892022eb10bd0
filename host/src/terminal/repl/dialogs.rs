//! Shows commands' views, and puts their questions to the user.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use crossterm::event::{KeyCode, KeyModifiers};
use futures_util::future::LocalBoxFuture;

use super::Repl;
use crate::bridges::Origin;
use crate::commands::{Choice, Command, Continuation, Form, Response, Sequel, View, Wait};
use crate::conversation::text::shorten;
use crate::terminal::describe_opened;
use crate::terminal::input::Key;
use crate::terminal::render::style::{BOLD, DIM, NOTICE, PLAIN, QR};
use crate::terminal::render::table::Table;
use crate::terminal::render::{Line, tool};

/// Where a widget's response goes.
pub enum Purpose {
    Command(Continuation),
    History(Vec<String>),
}

/// A command's work in progress.
pub struct Waiting {
    pub label: Line,
    pub started: Instant,
    pub work: LocalBoxFuture<'static, Sequel>,
    /// Who gave the command, if a phone did.
    pub phone: Option<Origin>,
    /// Whether the open dialog is its shortcut.
    owns_dialog: bool,
}

impl Repl {
    pub(super) fn stop_waiting(&mut self) {
        if self.waiting.take().is_some_and(|waiting| waiting.owns_dialog) {
            self.dialog = None;
        }
    }

    /// Shows what awaits the user's trust and asks, unless they have seen just that before. Says whether it asked.
    pub(super) async fn ask_for_trust(&mut self) -> bool {
        let permissions = self.session.engine.permissions.clone();
        let pending = permissions.trust().ok().and_then(|trust| trust.pending_digest());
        if !pending.is_some_and(|digest| permissions.is_news(&digest)) {
            return false;
        }
        // The question says all that the warning about these files would.
        if let Some(warning) = permissions.reload().ok().and_then(|()| permissions.loaded().distrust()) {
            permissions.is_news(&warning);
        }
        self.show(Command::Trust(Default::default()).run(&self.session.context(true))).await;
        true
    }

    pub(super) async fn show(&mut self, view: Result<View>) {
        self.show_to(view, None).await;
    }

    /// A phone that gave the command is shown the view too.
    pub(super) async fn show_to(&mut self, view: Result<View>, phone: Option<Origin>) {
        let shown = async {
            for view in view?.into_parts() {
                phone.iter().for_each(|phone| self.tell_view(phone, &view));
                self.show_part(view, phone.clone()).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = shown.await {
            phone.iter().for_each(|phone| self.tell(phone, &format!("{error:#}")));
            self.report(&error);
            self.return_follow_ups();
        }
    }

    async fn show_part(&mut self, view: View, phone: Option<Origin>) -> Result<()> {
        match view {
            View::Text(text) => self.transcript.note(PLAIN, &text),
            View::Warning(text) => self.transcript.note(NOTICE, &text),
            View::Link(address) => self.transcript.add([Line::new(PLAIN, address)]),
            View::Qr(rows) => self.transcript.add(Line::each_of(QR, &rows)),
            View::Table(table) => self.transcript.add(Table::from(&table).lines(self.screen.width)),
            View::Diff { file, hunks } => {
                self.transcript.add([Line::new(BOLD, file)].into_iter().chain(tool::diff(&hunks)))
            }
            View::Work(work) => self.begin(work),
            View::Draft(text) if self.draft.is_empty() => self.draft.offer(&text),
            View::Dialog(dialog) => self.dialog = Some((dialog.form.into(), Purpose::Command(dialog.then))),
            View::Open(start) => {
                self.session.open(&start).await?;
                self.transcript.note(DIM, &describe_opened(&self.session, &start));
                self.transcript.replay(self.session.messages(), self.session.length());
                self.warm_up();
            }
            View::Wait(Wait { label, work, shortcut }) => {
                self.waiting = Some(Waiting {
                    label: Line::new(PLAIN, label),
                    started: Instant::now(),
                    work,
                    phone,
                    owns_dialog: shortcut.is_some(),
                });
                self.dialog = shortcut.map(|dialog| (dialog.form.into(), Purpose::Command(dialog.then)));
            }
            View::Use(model) => {
                self.session.use_model(model);
                self.warm_up();
            }
            View::Reconfigure => {
                self.session.reconfigure().await?;
                self.warm_up();
            }
            View::Exit => self.exit = Some(ExitCode::SUCCESS),
            View::Draft(_) | View::Several(_) => {}
        }
        Ok(())
    }

    pub(super) fn search_history(&mut self) {
        let entries = self.history.entries();
        let choices =
            entries.iter().map(|entry| Choice { label: shorten(entry, 300).into(), note: String::new() }).collect();
        let form = Form::Pick { title: "Earlier prompts".into(), choices, can_delete: false };
        self.dialog = Some((form.into(), Purpose::History(entries)));
    }

    pub(super) async fn press_in_dialog(&mut self, key: Key) {
        let Some((widget, _)) = &mut self.dialog else { return };
        if matches!(key, (_, KeyCode::Esc) | (KeyModifiers::CONTROL, KeyCode::Char('c'))) {
            self.dialog = None;
            self.waiting.take_if(|waiting| waiting.owns_dialog);
            return;
        }
        let Some((response, (_, purpose))) =
            widget.press(key).and_then(|response| Some((response, self.dialog.take()?)))
        else {
            return;
        };
        self.waiting.take_if(|waiting| waiting.owns_dialog);
        match (purpose, response) {
            (Purpose::Command(then), response) => self.show(then(&self.session.context(true), response)).await,
            (Purpose::History(entries), Response::Chosen(index)) => {
                self.draft.set(&entries[index]);
                self.menu.close(&self.draft.buffer);
            }
            (Purpose::History(_), _) => {}
        }
    }
}
