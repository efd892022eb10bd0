//! `/context`.

use anyhow::Result;
use context_language::{Phrase, tr};
use serde_json::{Value, json};

use super::{Context, ListingFlags, TextTable, View};
use crate::conversation::Events;
use crate::conversation::text::{bar, tokens};
use crate::window::{self, Parts};

const BAR_CELLS: usize = 24;

pub fn show(context: &Context, listing: ListingFlags) -> Result<View> {
    let conversation = match context.conversation(None) {
        Ok(summary) => context.engine.host.store.view_conversation(&summary)?,
        Err(_) => context.engine.new_conversation(None, &Events::unheard())?,
    };
    let total = window::tokens(&conversation);
    let parts = Parts::measured(&conversation).0.map(|(name, tokens)| (name, tokens as u64));
    let budget = context.engine.context_profile.load()?.budget.max_context_tokens.map(u32::from);
    let window = context
        .model
        .and_then(|model| model.known_info())
        .map(|info| info.context_window)
        .into_iter()
        .chain(budget)
        .min();
    if listing.json {
        let parts = parts.map(|(name, tokens)| (name.english(), tokens));
        return Ok(View::json(json!({ "tokens": total, "window": window, "parts": Value::from_iter(parts) })));
    }
    let row = |(name, count): (Phrase, u64)| {
        vec![name.shown(), bar(count as f64 / total.max(1) as f64, BAR_CELLS).concat(), tokens(count)]
    };
    let used = tokens(total as u64);
    let heading = View::text(match window {
        Some(window) => {
            let share = total as f64 * 100.0 / f64::from(window);
            tr!("About {used} tokens of {}: {share:.0}%", tokens(window.into()))
        }
        None => tr!("About {used} tokens"),
    });
    Ok(heading.and(View::table(TextTable {
        headings: Vec::new(),
        rows: parts.into_iter().filter(|(_, count)| *count > 0).map(row).collect(),
    })))
}
