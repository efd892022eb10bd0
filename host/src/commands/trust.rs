//! `/trust`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Args;
use context_language::{Phrase, phrase, tr};

use super::Output;
use super::{Context, View};

const QUESTION: Phrase = phrase!("Let this project's settings take effect?");

#[derive(Args, Default)]
pub struct Trust {
    /// Do not ask
    #[arg(long)]
    yes: bool,
    /// Stop trusting them
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

impl Trust {
    pub fn run(self, context: &Context) -> Result<View> {
        let engine = context.engine;
        if self.revoke {
            engine.host.store.set_trusted_files(engine.project.root(), &BTreeMap::new())?;
            return take_effect(
                context,
                tr!("This project's settings are no longer trusted. Its deny and ask rules still apply."),
            );
        }
        let mut trust = engine.library().whole_trust()?;
        if trust.pending_digest().is_none() {
            let note = if trust.is_empty() {
                tr!("This project has no settings to trust.")
            } else {
                tr!("This project's settings are trusted as they stand.")
            };
            engine.permissions.reload()?;
            return Ok(View::text(note));
        }
        let masker = engine.permissions.masker();
        let changes = trust.changes(&masker).into_iter();
        let changes: Vec<_> =
            changes.map(|(name, hunks)| (tr!("{name} has changed since you approved it"), hunks)).collect();
        let new_files = trust.new_files();
        let question = if context.can_ask {
            QUESTION.shown()
        } else {
            let changes = changes.iter().map(|(heading, hunks)| format!("{heading}:\n{}", hunks.trim_end()));
            changes.chain(new_files.iter().cloned()).chain([QUESTION.shown()]).collect::<Vec<_>>().join("\n\n")
        };
        let asked = context.confirm(self.yes, question, move |context| {
            trust.approve(&context.engine.host.store, &masker)?;
            take_effect(context, tr!("Trusted, until these files change."))
        })?;
        let diffs = changes.into_iter().map(|(file, hunks)| View::Show(Output::Diff { file, hunks }));
        let new_files = (!new_files.is_empty()).then(|| View::text(new_files.join("\n\n")));
        Ok(View::Several(diffs.chain(new_files).chain([asked]).collect()))
    }
}

fn take_effect(context: &Context, note: String) -> Result<View> {
    context.engine.permissions.reload()?;
    let warnings = [context.reload_servers(), context.engine.rule_warnings()].concat();
    Ok(View::text(note).and(View::warnings(warnings)))
}
