//! `/ctx`: the store of outputs.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{counted, ensure, tr};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Context, ListingFlags, TextTable, View, ctx_profile};
use crate::conversation::text::{dollars, size, sparkline};
use crate::store::outputs::{Hit, Matching};
use crate::tools::ctx::figures::{self, Figures};
use crate::tools::ctx::{index, insight, search};

const CHARTED_REQUESTS: usize = 30;

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct Ctx {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show the cost, cache hits, what fills the window and what digests saved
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
                Ok(View::wait(tr!("Searching"), tokio::task::spawn_blocking(find), move |_, found| {
                    let (hits, sources) = found??;
                    let entry = |Hit { source, number, line, .. }: &Hit| json!({ "source": format!("output:{source}"), "line": number, "text": line });
                    Ok(match listing.json {
                        true => View::json(
                            json!({ "total": hits.total, "ranked": hits.is_ranked, "hits": hits.first.iter().map(entry).collect::<Value>() }),
                        ),
                        false => View::text(search::describe(&hits, &sources, usize::MAX).text.shown()),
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
                Ok(View::wait(tr!("Indexing"), work, move |_, report| {
                    drop(guard);
                    report?.map(|report| View::text(report.shown()))
                }))
            }
            Action::Purge { yes } => {
                let sources = engine.outputs.sources()?;
                let amount = counted(sources.len(), "stored output");
                context.confirm(
                    yes || sources.is_empty(),
                    tr!("Delete this project's {amount} for good?"),
                    move |context| {
                        context.engine.outputs.purge(&sources)?;
                        Ok(View::text(tr!("Deleted {amount}.")))
                    },
                )
            }
            Action::Insight => {
                let path = insight::write_report(&library, &engine.outputs, context.conversation(None).ok().as_ref())?;
                Ok(View::link(tr!("Wrote {}", path.display())))
            }
        }
    }
}

fn stats(context: &Context, listing: ListingFlags) -> Result<View> {
    context.engine.outputs.sweep()?;
    let sources = context.engine.outputs.sources()?;
    let summary = context.conversation(None).ok();
    let latest =
        summary.as_ref().map(|summary| Figures::of(summary, &context.engine.host.store, &sources)).transpose()?;
    let lineage = summary.map(|summary| summary.lineage);
    let own = figures::tallies(sources.iter().filter(|source| Some(&source.lineage) == lineage.as_ref()));
    let all = figures::tallies(sources.iter());
    if listing.json {
        return Ok(View::json(json!({ "conversation": own, "project": all, "figures": latest })));
    }
    let mut views = Vec::from_iter(latest.as_ref().map(overview));
    let mut rows = Vec::new();
    for (scope, tallies) in [(tr!("conversation"), own), (tr!("project"), all)] {
        for (tool, tally) in tallies {
            rows.push(vec![
                scope.clone(),
                tool.into(),
                tally.outputs.to_string(),
                size(tally.bytes),
                size(tally.shown),
            ]);
        }
    }
    if !rows.is_empty() {
        views.push(View::table(TextTable {
            headings: vec![tr!("In this"), tr!("From"), tr!("Outputs"), tr!("Stored"), tr!("Shown")],
            rows,
        }));
    }
    if views.is_empty() {
        return Ok(View::text(tr!("There is nothing to show yet, as this folder has no conversation.")));
    }
    Ok(View::Several(views))
}

fn overview(figures: &Figures) -> View {
    let mut rows: Vec<_> =
        figures.in_words().into_iter().map(|(label, words)| vec![label.shown(), words.shown()]).collect();
    let recent = &figures.steps[figures.steps.len().saturating_sub(CHARTED_REQUESTS)..];
    if recent.len() > 1 {
        let hits: Vec<_> = recent.iter().map(|step| step.cache_read as f64 / step.input.max(1) as f64).collect();
        rows.push(vec![tr!("Cache hits"), tr!("{} in the last {} requests", sparkline(&hits), recent.len())]);
        let highest = recent.iter().filter_map(|step| step.cost).fold(0.0, f64::max);
        if highest > 0.0 {
            let costs: Vec<_> = recent.iter().map(|step| step.cost.unwrap_or(0.0) / highest).collect();
            rows.push(vec![tr!("Their cost"), tr!("{} up to {}", sparkline(&costs), dollars(Some(highest)))]);
        }
    }
    View::table(TextTable { headings: Vec::new(), rows })
}
