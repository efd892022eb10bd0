//! `/import`.

use std::collections::VecDeque;

use anyhow::Result;
use clap::Args;
use context_language::{Context as _, Message, ensure, message, tr};
use serde_json::{Value, json};

use super::{Context, Form, Response, View};
use crate::import::{self, Findings, Item};
use crate::log::OrLog;

const OFFERED_KEY: &str = "import-offered";

#[derive(Args, Default)]
pub struct Import {
    /// Bring in all that is found
    #[arg(long)]
    yes: bool,
    /// Only list it, as JSON
    #[arg(long, conflicts_with = "yes")]
    json: bool,
}

fn details(context: &Context, item: &Item, wording: fn(&Message) -> String) -> Vec<String> {
    let masker = context.engine.permissions.masker();
    item.details().iter().map(|line| masker.mask(&wording(line)).into()).collect()
}

fn describe(context: &Context, item: &Item) -> String {
    tr!("{}, from {}:\n  {}", item.title, item.source, details(context, item, Message::shown).join("\n  "))
}

impl Import {
    pub fn run(self, context: &Context) -> Result<View> {
        let is_borrowed = context.engine.host.config.is_borrowed();
        ensure!(
            !is_borrowed,
            "the folder in CLAUDE_CONFIG_DIR belongs to another program. Set CONTEXT_CONFIG_DIR first"
        );
        let Findings { items, skipped } = import::find(&context.engine.services.mcp.dependencies);
        if self.json {
            let entry = |item: &Item| {
                let details = details(context, item, Message::to_string);
                json!({ "from": item.source, "title": item.title.english(), "details": details })
            };
            let skipped: Value = skipped.iter().map(Message::english).collect();
            return Ok(View::json(json!({ "items": items.iter().map(entry).collect::<Value>(), "skipped": skipped })));
        }
        let skipped = skipped.iter().map(Message::shown).collect();
        if items.is_empty() {
            let words = tr!(
                "There is nothing to import. Instructions, skills, commands and subagents are read where they are."
            );
            return Ok(View::warnings(skipped).and(View::text(words)));
        }
        let listing = View::text(items.iter().map(|item| describe(context, item)).collect::<Vec<_>>().join("\n"));
        let next = match (self.yes, context.can_ask) {
            (true, _) => bring_in(context, items)?,
            (false, true) => ask(items),
            (false, false) => View::text(tr!("Nothing was imported. Add --yes to bring all of this in.")),
        };
        Ok(listing.and(View::warnings(skipped)).and(next))
    }
}

fn ask(items: Vec<Item>) -> View {
    let question = tr!("Use these in all your projects? Hooks and servers run with your rights.");
    let options = [('c', tr!("Choose one by one")), ('a', tr!("Import all")), ('n', tr!("Import nothing"))];
    View::dialog(Form::Options { question, options: options.into() }, |context, response| match response {
        Response::Key('a') => bring_in(context, items),
        Response::Key('c') => Ok(ask_each(context, items.into())),
        _ => Ok(View::nothing()),
    })
}

fn ask_each(context: &Context, mut items: VecDeque<Item>) -> View {
    let Some(item) = items.pop_front() else { return View::nothing() };
    View::text(describe(context, &item)).and(View::dialog(
        Form::Confirm { question: tr!("Import it?") },
        |context, response| {
            let done = if response == Response::Key('y') { bring_in(context, vec![item])? } else { View::nothing() };
            Ok(done.and(ask_each(context, items)))
        },
    ))
}

fn bring_in(context: &Context, items: Vec<Item>) -> Result<View> {
    let titles = items.iter().map(|item| item.title.shown()).collect::<Vec<_>>().join(", ");
    for item in items {
        let failure = message!("{} was not imported whole. /import shows what is left", item.title);
        item.bring_in(&context.engine.services.mcp.dependencies).with_context(|| failure)?;
    }
    context.engine.permissions.reload()?;
    Ok(View::text(tr!("Imported: {titles}.")).and(View::Saved(titles)).and(View::warnings(context.reload_servers())))
}

/// Offers the import once, the first time that someone is at the prompt.
pub fn offer(context: &Context) -> Option<View> {
    let store = &context.engine.host.store;
    if !matches!(store.state::<bool>(OFFERED_KEY), Ok(None)) {
        return None;
    }
    store.set_state(OFFERED_KEY, &true).or_log("noting that the import was offered");
    import::find(&context.engine.services.mcp.dependencies).items.first()?;
    let question = tr!("You have servers, rules, hooks or plugins in Claude Code or Codex. See what can be imported?");
    Some(View::dialog(Form::Confirm { question }, |context, response| match response {
        Response::Key('y') => Import::default().run(context),
        _ => Ok(View::text(tr!("/import does that at any time."))),
    }))
}
