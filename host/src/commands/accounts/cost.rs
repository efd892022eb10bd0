//! `/cost`.

use anyhow::Result;
use clap::Args;
use context_language::tr;
use serde_json::{Value, json};

use crate::commands::{Context, ListingFlags, TextTable, View};
use crate::conversation::Usage;
use crate::conversation::text::{dollars, tokens};
use crate::store::Spending;

#[derive(Args)]
pub struct Cost {
    /// The conversation [default: the current or latest one]
    #[arg(value_name = "ID")]
    id: Option<String>,
    /// Of all conversations
    #[arg(long, conflicts_with = "id")]
    all: bool,
    #[command(flatten)]
    listing: ListingFlags,
}

pub(super) fn total<'a>(parts: impl Iterator<Item = &'a Spending>) -> Usage {
    parts.map(|part| part.usage).sum()
}

impl Cost {
    pub fn run(self, context: &Context) -> Result<View> {
        let id = match (self.all, &self.id, context.current) {
            (true, ..) => None,
            (_, None, Some(current)) => Some(current.to_owned()),
            _ => Some(context.conversation(self.id.as_deref())?.id),
        };
        let parts = context.engine.host.store.spending(id.as_deref())?;
        let sum = total(parts.iter());
        if self.listing.json {
            let entry = |Spending { agent, profile, model, requests, usage }: &Spending| json!({ "agent": agent, "provider": profile.provider, "profile": profile.name, "model": model, "requests": requests, "usage": usage });
            return Ok(View::json(json!({ "parts": parts.iter().map(entry).collect::<Value>(), "total": sum })));
        }
        if parts.is_empty() {
            return Ok(View::text(tr!("No requests yet.")));
        }
        let row = |agent: &str, model: String, requests: u32, usage: Usage| {
            vec![
                agent.into(),
                model,
                requests.to_string(),
                tokens(usage.input),
                usage.cached_share(),
                tokens(usage.output),
                dollars(usage.cost).shown(),
            ]
        };
        let mut rows: Vec<_> = parts
            .iter()
            .map(|part| row(&part.agent, format!("{} {}", part.profile, part.model), part.requests, part.usage))
            .collect();
        rows.extend(
            (parts.len() > 1)
                .then(|| row(&tr!("total"), String::new(), parts.iter().map(|part| part.requests).sum(), sum)),
        );
        Ok(View::table(TextTable {
            headings: vec![
                tr!("Agent"),
                tr!("Model"),
                tr!("Requests"),
                tr!("In"),
                tr!("Cached"),
                tr!("Out"),
                tr!("Cost"),
            ],
            rows,
        }))
    }
}
