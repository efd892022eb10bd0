//! `/notes`, and the offer of unfinished work at the start.

use anyhow::Result;
use clap::{Args, ValueEnum};
use context_language::{Context as _, ensure, tr};
use serde_json::{Value, json};

use super::{Choice, Context, ListingFlags, TextTable, View};
use crate::conversation::Attachment;
use crate::conversation::Input;
use crate::knowledge::notes::Unfinished;

#[derive(Args)]
pub struct Notes {
    /// What to do with it [default: list it]
    action: Option<Action>,
    /// Its folder in .session, if there is more than one
    #[arg(value_name = "WORK")]
    name: Option<String>,
    #[command(flatten)]
    listing: ListingFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    /// Carry on from its last progress
    Resume,
    /// Archive its notes, and begin again
    Restart,
    /// Archive its notes, and leave it
    Abort,
}

impl Notes {
    pub fn run(self, context: &Context) -> Result<View> {
        let mut all = context.engine.library().unfinished_work();
        let Some(action) = self.action else {
            return Ok(match all.len() {
                _ if self.listing.json => View::json(
                    all.iter().map(|work| json!({ "name": work.name, "goal": work.goal() })).collect::<Value>(),
                ),
                0 => View::text(tr!("There is no unfinished work in .session.")),
                _ if context.can_ask => offer_unfinished_work(context),
                _ => View::table(TextTable {
                    headings: vec![tr!("Work"), tr!("Goal")],
                    rows: all.iter().map(|work| vec![work.name.clone(), work.goal()]).collect(),
                }),
            });
        };
        all.retain(|work| self.name.as_ref().is_none_or(|name| *name == work.name));
        ensure!(all.len() < 2, "name the work. /notes lists it");
        act(context, all.pop().context("there is no such unfinished work. /notes lists it")?, action)
    }
}

/// A picker, so that a prompt which is being typed as it appears chooses nothing.
pub fn offer_unfinished_work(context: &Context) -> View {
    let all = context.engine.library().unfinished_work();
    let mut options: Vec<_> =
        all.iter().flat_map(|work| Action::value_variants().iter().map(|&action| (work.clone(), action))).collect();
    let choice = |(work, action): &(Unfinished, Action)| match action {
        Action::Resume => Choice { label: tr!("Resume {}", work.name), note: work.goal() },
        Action::Restart => Choice { label: tr!("Restart {}", work.name), note: tr!("archives its notes") },
        Action::Abort => Choice { label: tr!("Abort {}", work.name), note: tr!("archives its notes") },
    };
    if options.is_empty() {
        return View::nothing();
    }
    View::pick(tr!("There is unfinished work"), options.iter().map(choice).collect(), move |context, index| {
        let (work, action) = options.swap_remove(index);
        act(context, work, action)
    })
}

fn act(context: &Context, work: Unfinished, action: Action) -> Result<View> {
    let Unfinished { name, plan, progress, .. } = &work;
    let (text, attachments) = match action {
        Action::Resume => (
            format!(
                "Resume the work in .session/{name}. Check how things stand first, and keep appending to its progress.md."
            ),
            vec![Attachment::titled("Its plan.md", plan), Attachment::titled("The end of its progress.md", progress)],
        ),
        Action::Restart => (
            format!("Start this work afresh, with new notes in .session/{name}."),
            vec![Attachment::titled("Its earlier plan", plan)],
        ),
        Action::Abort => (String::new(), Vec::new()),
    };
    let archived = match action {
        Action::Resume => View::nothing(),
        _ => View::text(tr!("Moved its notes to {}.", context.engine.library().archive(&work)?)),
    };
    Ok(if text.is_empty() {
        archived
    } else {
        archived.and(View::prompt(Input { text, attachments, ..Input::default() }))
    })
}
