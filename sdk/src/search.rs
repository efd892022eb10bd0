//! A provider that can search the web implements [`Searcher`] too, and names its type in
//! [`export_searcher!`](crate::export_searcher).

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        world: "searcher",
        pub_export_macro: true,
        export_macro_name: "export_searcher_world",
        default_bindings_module: "context_sdk::search::bindings",
        with: { "context:plugin/chat@0.1.0": crate::bindings::context::plugin::chat },
    });
}

pub use bindings::exports::context::plugin::web_search::{Findings, Query, Source};
use serde_json::Value;

use crate::stream::Draft;
use crate::{Block, Error, Message, Request, Role, Text, Usage, catalogue};

const INSTRUCTIONS: &str = "Search the web for the user's query. Report briefly what the results say, with exact names, \
                            versions and dates.";

/// `wit/search.wit` documents the query and the findings.
pub trait Searcher {
    fn search(query: &Query) -> Result<Findings, Error>;
}

impl<S: Searcher> bindings::exports::context::plugin::web_search::Guest for S {
    fn search(query: Query) -> Result<Findings, Error> {
        crate::log::report_panics();
        <S as Searcher>::search(&query)
    }
}

/// Adds a type that implements [`Searcher`] to the entry points of this plugin.
#[macro_export]
macro_rules! export_searcher {
    ($searcher:ident) => {
        $crate::search::bindings::export_searcher_world!($searcher);
    };
}

impl Query {
    /// A request that has a model do the search.
    pub fn as_request(&self) -> Request {
        let mut text = self.text.clone();
        // Not every service has a filter, so the model is told as well.
        for (words, domains) in [("Use only", &self.allowed_domains), ("Do not use", &self.blocked_domains)] {
            if !domains.is_empty() {
                text += &format!("\n{words}: {}", domains.join(", "));
            }
        }
        Request {
            account: self.account.clone(),
            model: self.model.clone(),
            effort: None,
            model_info: self.model_info,
            conversation_id: "search".into(),
            known_tokens: 0,
            system: INSTRUCTIONS.into(),
            tools: Vec::new(),
            messages: vec![Message { role: Role::User, blocks: vec![Block::Text(Text { text, replay: None })] }],
        }
    }
}

impl Source {
    /// Reads a result or a citation, under any of the names that services give its fields.
    pub fn read(entry: &Value) -> Option<Source> {
        let first_of = |names: &[&str]| names.iter().find_map(|name| entry[name].as_str()).map(str::to_owned);
        Some(Source {
            url: first_of(&["url", "uri", "link"])?,
            title: first_of(&["title"]).unwrap_or_default(),
            excerpt: first_of(&["content"]).unwrap_or_default(),
        })
    }
}

impl Findings {
    /// For a service that only lists pages.
    pub fn listed(results: &Value, cost: Option<f64>) -> Findings {
        let sources = results.as_array().into_iter().flatten().filter_map(Source::read).collect();
        Findings { text: String::new(), sources, usage: Usage::NONE, cost }
    }

    /// A model's answer, at the cost that its service states.
    pub fn answered(draft: Draft) -> Findings {
        let texts = draft.reply.blocks.iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.text.as_str()),
            _ => None,
        });
        Findings { text: texts.collect(), sources: draft.sources, usage: draft.reply.usage, cost: draft.reply.cost }
    }

    /// The same at a catalogue's prices for the tokens, and `fees` in dollars.
    pub fn priced(draft: Draft, catalogue: &str, model: &str, fees: f64) -> Findings {
        let tokens = catalogue::find(catalogue, model).and_then(|entry| entry.cost(&draft.reply.usage));
        Findings { cost: tokens.map(|tokens| tokens + fees), ..Findings::answered(draft) }
    }
}
