//! What a conversation has cost, what fills its window, and what digests have saved. It is all read from the records.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use context_language::{Message, Phrase, counted, message, phrase};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::conversation::text::{dollars, size, tokens};
use crate::conversation::{ToolCall, Usage};
use crate::store::outputs::StoredOutput;
use crate::store::{Conversation, Store, Summary};
use crate::tools::gateway;
use crate::tools::stored::Handle;
use crate::window::{self, BYTES_PER_TOKEN, Parts, ResultSize};

const NAMED_PARTS: usize = 4;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub outputs: u32,
    pub bytes: u64,
    /// It includes what the model read or found there later.
    pub shown: u64,
}

/// How often the model has gone back for what it was not given.
#[derive(Default, Serialize)]
pub struct Returns {
    pub calls: usize,
    /// How many different digests those calls name.
    pub digests: usize,
    /// The calls for results that had been cleared from the window.
    pub cleared: usize,
}

#[derive(Serialize)]
pub struct Figures {
    /// This and `usage` include subagents and summaries, as `/cost` does.
    pub requests: u32,
    pub usage: Usage,
    /// The main agent's requests, in order.
    pub steps: Vec<Usage>,
    /// In tokens, the largest first. Tool results are told apart by tool.
    #[serde(serialize_with = "in_english")]
    pub window: Vec<(Message, usize)>,
    /// The largest first.
    #[serde(skip)]
    pub results: Vec<ResultSize>,
    pub digests: Tally,
    pub returns: Returns,
}

impl Tally {
    fn add(&mut self, source: &StoredOutput) {
        self.outputs += 1;
        self.bytes += u64::from(source.bytes);
        self.shown += u64::from(source.shown);
    }

    pub fn saved(&self) -> u64 {
        self.bytes.saturating_sub(self.shown)
    }
}

/// By tool.
pub fn tallies<'a>(sources: impl Iterator<Item = &'a StoredOutput>) -> BTreeMap<&'a str, Tally> {
    let mut all: BTreeMap<_, Tally> = BTreeMap::new();
    for source in sources {
        all.entry(source.kind.as_str()).or_default().add(source);
    }
    all
}

impl Figures {
    /// `sources` are the project's.
    pub fn of(summary: &Summary, store: &Store, sources: &[StoredOutput]) -> Result<Figures> {
        let conversation = store.view_conversation(summary)?;
        let spending = store.spending(Some(&summary.id))?;
        // What was indexed or fetched on request never stood to enter the window whole.
        let is_digested = |source: &&StoredOutput| source.lineage == summary.lineage && !source.is_document();
        let digested: Vec<_> = sources.iter().filter(is_digested).collect();
        let mut digests = Tally::default();
        for source in &digested {
            digests.add(source);
        }
        let mut results = window::result_sizes(&conversation);
        results.sort_by_key(|result| Reverse(result.tokens));
        Ok(Figures {
            requests: spending.iter().map(|part| part.requests).sum(),
            usage: spending.iter().map(|part| part.usage).sum(),
            steps: conversation.messages().iter().filter_map(|message| message.own_usage()).collect(),
            window: window_by_tool(&conversation, &results),
            results,
            digests,
            returns: Returns::of(&conversation, &digested),
        })
    }

    /// Each line has a label and a sentence.
    pub fn in_words(&self) -> Vec<(Phrase, Message)> {
        let Figures { requests, usage, .. } = self;
        let cost = message!(
            "{} for {}, with {} tokens in and {} out",
            dollars(usage.cost),
            counted(*requests as usize, "request"),
            tokens(usage.input),
            tokens(usage.output)
        );
        let mut cache = message!("{} of the input was read from the cache", usage.cached_share());
        if let Some(last) = self.steps.last() {
            cache = message!("{cache}, and {} in the latest request", last.cached_share());
        }
        vec![
            (phrase!("Cost"), cost),
            (phrase!("Cache"), cache),
            (phrase!("Window"), self.window_in_words()),
            (phrase!("Digests"), self.digests_in_words()),
            (phrase!("Went back"), self.returns_in_words()),
        ]
    }

    fn window_in_words(&self) -> Message {
        let total: usize = self.window.iter().map(|(_, tokens)| tokens).sum();
        let part = |(name, own): &(Message, usize)| message!("{name} {}%", own * 100 / total.max(1));
        let parts =
            self.window.iter().take(NAMED_PARTS).map(part).reduce(|earlier, part| message!("{earlier}, {part}"));
        message!("About {} tokens: {}", tokens(total as u64), parts.unwrap_or_default())
    }

    fn digests_in_words(&self) -> Message {
        let digests = self.digests;
        if digests.outputs == 0 {
            return message!("None so far. Output of up to 16 KB is given whole");
        }
        message!(
            "{} of {} in all, of which the model saw {}. That kept out about {} tokens",
            counted(digests.outputs as usize, "output"),
            size(digests.bytes),
            size(digests.shown),
            tokens(digests.saved() / BYTES_PER_TOKEN as u64)
        )
    }

    fn returns_in_words(&self) -> Message {
        let Returns { calls, digests, cleared } = self.returns;
        let all = counted(self.digests.outputs as usize, "digest");
        let went_back = message!("{}, for {digests} of {all}", counted(calls, "time"));
        if cleared == 0 {
            return went_back;
        }
        message!("{went_back}, and {} for cleared results", counted(cleared, "time"))
    }
}

fn in_english<S: Serializer>(parts: &[(Message, usize)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(parts.iter().map(|(name, tokens)| (name.english(), tokens)))
}

fn window_by_tool(conversation: &Conversation, results: &[ResultSize]) -> Vec<(Message, usize)> {
    let mut by_tool: BTreeMap<&str, usize> = BTreeMap::new();
    for result in results {
        *by_tool.entry(&result.tool).or_default() += result.tokens;
    }
    let estimated: usize = by_tool.values().sum();
    let mut parts = Vec::new();
    for (name, measured) in Parts::measured(conversation).0 {
        if name == Parts::TOOL_RESULTS {
            parts.extend(
                by_tool.iter().map(|(tool, own)| (message!("{tool} results"), own * measured / estimated.max(1))),
            );
        } else {
            parts.push((name.into(), measured));
        }
    }
    parts.retain(|(_, tokens)| *tokens > 0);
    parts.sort_by_key(|(_, tokens)| Reverse(*tokens));
    parts
}

impl Returns {
    /// A command that is run again in a narrower form is a return too, but nothing marks it as one.
    fn of(conversation: &Conversation, digested: &[&StoredOutput]) -> Returns {
        let mut returns = Returns::default();
        let mut named = BTreeSet::new();
        let mut digested_commands = BTreeSet::new();
        for call in conversation.messages().iter().flat_map(|message| message.calls()) {
            let ToolCall { name, arguments, .. } = gateway::unwrapped(call);
            let arguments: Value = serde_json::from_str(&arguments).unwrap_or_default();
            let handle = ["file_path", "path", "source"].iter().find_map(|key| Handle::parse(arguments[key].as_str()?));
            // The list has the latest first.
            let of_command = digested.iter().rfind(|source| arguments["command"] == source.label.as_str());
            let wanted = match (handle, of_command) {
                (Some(Handle::Output(id)), _) => digested.iter().any(|source| source.id == id).then_some(id),
                (None, Some(source)) if arguments["verbatim"] == true => digested_commands.get(&source.id).copied(),
                _ => None,
            };
            digested_commands.extend(of_command.map(|source| source.id));
            let is_open_search = name == "ctx_search" && handle.is_none() && !digested.is_empty();
            returns.calls += usize::from(wanted.is_some() || is_open_search);
            returns.cleared += usize::from(matches!(handle, Some(Handle::Result(_))));
            named.extend(wanted);
        }
        Returns { digests: named.len(), ..returns }
    }
}
