//! `/ctx`: the store of outputs.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Context, ListingFlags, TextTable, View, ctx_profile};
use crate::conversation::text::{count, size};
use crate::store::outputs::{Hit, Matching};
use crate::tools::ctx::{index, search};
use crate::window::insight;

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct Ctx {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show how much output has been kept out of the window
    Stats(ListingFlags),
    /// Search this project's stored outputs, pages and indexed files
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        /// How to match
        #[arg(long, value_enum, default_value_t)]
        mode: Matching,
        /// Only output:N, or those with this in their label
        #[arg(long)]
        source: Option<String>,
        /// The most lines to show
        #[arg(long, default_value_t = 20)]
        limit: u16,
        #[command(flatten)]
        listing: ListingFlags,
    },
    /// Index a file or a folder, for you and the model to search
    Index { path: String },
    /// Delete this project's stored output
    Purge {
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
    /// Write a local report with charts
    Insight,
    /// List, show, compare, create or choose context profiles
    Profile(ctx_profile::Profiles),
    /// The same as `context doctor`
    Doctor(super::doctor::Doctor),
}

impl Ctx {
    pub fn run(self, context: &Context) -> Result<View> {
        let engine = context.engine;
        let library = context.engine.library();
        let reducer = context.engine.reducer("");
        match self.action.unwrap_or(Action::Stats(ListingFlags::default())) {
            Action::Profile(command) => command.run(context),
            Action::Doctor(command) => command.run(context),
            Action::Stats(listing) => stats(context, listing),
            Action::Search { words, mode, source, limit, listing } => {
                let find = move || {
                    let sources = search::narrowed(
                        index::refreshed(reducer.outputs.sources()?, &reducer, &library)?,
                        source.as_deref(),
                    );
                    ensure!(!sources.is_empty(), "nothing is stored there. /ctx index PATH adds files");
                    anyhow::Ok((reducer.outputs.search(&sources, &words.join(" "), mode, limit.into())?, sources))
                };
                Ok(View::wait("Searching", tokio::task::spawn_blocking(find), move |_, found| {
                    let (hits, sources) = found??;
                    let entry = |Hit { source, number, line, .. }: &Hit| json!({ "source": format!("output:{source}"), "line": number, "text": line });
                    Ok(match listing.json {
                        true => View::json(
                            json!({ "total": hits.total, "ranked": hits.is_ranked, "hits": hits.first.iter().map(entry).collect::<Value>() }),
                        ),
                        false => View::text(search::describe(&hits, &sources, usize::MAX)),
                    })
                }))
            }
            Action::Index { path } => {
                let path = engine.project.resolve(&path);
                let cancel = CancellationToken::new();
                let guard = cancel.clone().drop_guard();
                let work = tokio::task::spawn_blocking(move || {
                    let report = index::add_path(&path, &reducer, &library, &cancel)?;
                    reducer.outputs.finish_indexing()?;
                    Ok(report)
                });
                Ok(View::wait("Indexing", work, move |_, report| {
                    drop(guard);
                    report?.map(View::text)
                }))
            }
            Action::Purge { yes } => {
                let sources = engine.outputs.sources()?;
                let amount = count(sources.len(), "stored output");
                context.confirm(
                    yes || sources.is_empty(),
                    format!("Delete this project's {amount} for good?"),
                    move |context| {
                        context.engine.outputs.purge(&sources)?;
                        Ok(View::text(format!("Deleted {amount}.")))
                    },
                )
            }
            Action::Insight => insight::write_report(&library, &engine.outputs)
                .map(|path| View::link(format!("Wrote {}", path.display()))),
        }
    }
}

fn stats(context: &Context, listing: ListingFlags) -> Result<View> {
    context.engine.outputs.sweep()?;
    let sources = context.engine.outputs.sources()?;
    let lineage = context.conversation(None).ok().map(|summary| summary.lineage);
    let own = insight::tallies(sources.iter().filter(|source| Some(&source.lineage) == lineage.as_ref()));
    let all = insight::tallies(sources.iter());
    if listing.json {
        return Ok(View::json(json!({ "conversation": own, "project": all })));
    }
    let scopes = [("conversation", own), ("project", all)]
        .into_iter()
        .flat_map(|(scope, tallies)| tallies.into_iter().map(move |each| (scope, each)));
    let rows: Vec<_> = scopes
        .map(|(scope, (tool, tally))| {
            vec![scope.into(), tool.into(), tally.outputs.to_string(), size(tally.bytes), size(tally.shown)]
        })
        .collect();
    if rows.is_empty() {
        return Ok(View::text(
            "Nothing is stored yet. Outputs over 4 KB are, when the model is given only part of them.",
        ));
    }
    Ok(View::table(TextTable { headings: vec!["In this", "From", "Outputs", "Stored", "Shown"], rows })
        .and(View::text("These are bytes, not money. /cost shows the bill.")))
}
