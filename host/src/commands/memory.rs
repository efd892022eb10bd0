//! `/memory`.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{ensure, phrase, tr};
use serde_json::{Value, json};

use super::{Context, Dialog, ListingFlags, TextTable, View};
use crate::conversation::text::{age, shorten};
use crate::store::{Memory, matching_line};

const LONGEST_MATCH: usize = 200;
const MOST_LISTED: u32 = 50;

#[derive(Args)]
#[command(disable_help_subcommand = true, args_conflicts_with_subcommands = true)]
pub struct Memories {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    listing: ListingFlags,
}

#[derive(Subcommand)]
enum Action {
    /// List the latest, or all of them as JSON
    List(ListingFlags),
    /// List those that match some words
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        listing: ListingFlags,
    },
    /// Show one in full
    Show {
        #[arg(value_name = "MEMORY")]
        id: i64,
    },
    /// Remember something
    Add {
        /// For every project
        #[arg(long)]
        user: bool,
        #[arg(required = true, allow_hyphen_values = true)]
        text: Vec<String>,
    },
    /// Change one's text
    Edit {
        #[arg(value_name = "MEMORY")]
        id: i64,
        /// Its new title
        #[arg(long)]
        title: Option<String>,
        /// Its new text [default: ask]
        text: Vec<String>,
    },
    /// Delete one for good
    Forget {
        #[arg(value_name = "MEMORY", required = true)]
        ids: Vec<i64>,
        /// Accepted for scripts. Nothing is asked
        #[arg(long, hide = true)]
        yes: bool,
    },
}

impl Memories {
    pub fn run(self, context: &Context) -> Result<View> {
        let library = context.engine.library();
        match self.action.unwrap_or(Action::List(self.listing)) {
            Action::List(listing) => {
                Ok(list(&library.recall("", if listing.json { u32::MAX } else { MOST_LISTED })?, listing))
            }
            Action::Search { words, listing } => {
                let query = words.join(" ");
                let mut found = library.recall(&query, MOST_LISTED)?;
                for memory in found.iter_mut().filter(|_| !listing.json) {
                    if let Some(line) = matching_line(&memory.content, &query).filter(|line| *line != memory.title) {
                        memory.title += &format!(" · {}", shorten(line.trim(), LONGEST_MATCH));
                    }
                }
                if found.is_empty() && !listing.json {
                    return Ok(View::text(tr!("No memory matches.")));
                }
                Ok(list(&found, listing))
            }
            Action::Show { id } => {
                library.memory(id).map(|memory| View::text(format!("{}\n\n{}", memory.title, memory.content)))
            }
            Action::Add { user, mut text } => {
                // The text may hold flags, so ours is not parsed once the text has begun.
                let user = text.pop_if(|last| last == "--user").is_some() || user;
                let content = text.join(" ");
                save(
                    context,
                    Memory {
                        is_users: user,
                        kind: "note".into(),
                        title: title_for(&content),
                        content,
                        ..Memory::default()
                    },
                )
            }
            Action::Edit { id, title, text } => {
                let old = library.memory(id)?;
                let is_given = title.is_some() || !text.is_empty();
                let shown = old.content.clone();
                let edit = move |context: &Context, content: String| {
                    // A title that was only the start of the text follows it.
                    let title = title.unwrap_or_else(|| {
                        if old.title == title_for(&old.content) { title_for(&content) } else { old.title.clone() }
                    });
                    save(context, Memory { title, content, ..old })
                };
                ensure!(is_given || context.can_ask, "give the new text after the id");
                if is_given {
                    edit(context, if text.is_empty() { shown } else { text.join(" ") })
                } else {
                    Ok(View::Dialog(Dialog::text(tr!("Memory {id}"), &shown, false, edit)))
                }
            }
            Action::Forget { ids, .. } => {
                let memories: Vec<_> = ids.iter().map(|&id| library.memory(id)).collect::<Result<_>>()?;
                for &id in &ids {
                    context.engine.host.store.forget(id)?;
                }
                Ok(View::text(
                    memories.iter().map(|memory| tr!("Forgot \"{}\".", memory.title)).collect::<Vec<_>>().join("\n"),
                ))
            }
        }
    }
}

fn title_for(content: &str) -> String {
    shorten(content.lines().next().unwrap_or_default(), 100).into()
}

fn save(context: &Context, memory: Memory) -> Result<View> {
    context.engine.library().remember(memory).map(|(id, _)| View::text(tr!("Saved memory {id}.")))
}

fn list(memories: &[Memory], listing: ListingFlags) -> View {
    let scope = |memory: &Memory| if memory.is_users { phrase!("user") } else { phrase!("project") };
    if listing.json {
        let entry = |memory: &Memory| {
            let Memory { id, kind, topic, title, content, updated, .. } = memory;
            json!({ "id": id, "scope": scope(memory).english(), "type": kind, "topic_key": topic, "title": title, "content": content, "updated": updated.to_string() })
        };
        return View::json(memories.iter().map(entry).collect::<Value>());
    }
    if memories.is_empty() {
        return View::text(tr!("No memories. /memory add TEXT makes one, and so can the model."));
    }
    let row = |memory: &Memory| {
        vec![
            memory.id.unwrap_or_default().to_string(),
            scope(memory).shown(),
            age(memory.updated).shown(),
            memory.title.clone(),
        ]
    };
    View::table(TextTable {
        headings: vec![tr!("Id"), tr!("For"), tr!("Saved"), tr!("Title")],
        rows: memories.iter().map(row).collect(),
    })
}
