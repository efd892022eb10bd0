//! The local report: one page that loads nothing and runs nothing.

use std::cmp::Reverse;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use context_language::{Context, chosen, counted, message, tr};

use super::figures::Figures;
use crate::conversation::Usage;
use crate::conversation::text::{dollars, printable, shorten, size, tokens};
use crate::knowledge::Library;
use crate::project::files;
use crate::store::outputs::{Outputs, StoredOutput};
use crate::store::{Store, Summary};

const METADATA: &str = r#"<meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;
const LISTED_CONVERSATIONS: u32 = 20;
const LISTED_ITEMS: usize = 10;
/// A longer conversation has several requests to a column.
const MOST_COLUMNS: usize = 120;
const LABEL_CHARACTERS: usize = 90;

/// One line of a chart of bars.
struct Bar {
    label: String,
    whole: f64,
    /// The part of the whole that is drawn in the stronger colour.
    part: f64,
    words: String,
}

/// `summary` is the conversation to look at closely.
pub fn write_report(library: &Library, outputs: &Outputs, summary: Option<&Summary>) -> Result<PathBuf> {
    let root = library.project.root();
    let sources = outputs.sources()?;
    let mut page = format!(
        "<!doctype html><html lang=\"{}\">{METADATA}\n<title>{}</title><style>{}</style>\n<h1>{}</h1>\n",
        chosen(),
        tr!("Context Code: insight"),
        include_str!("insight.css"),
        escaped(&root.to_string_lossy())
    );
    if let Some(summary) = summary {
        page += &conversation_section(summary, &Figures::of(summary, &library.store, &sources)?);
    }
    page += &format!("<h2>{}</h2>\n", tr!("This project"));
    page += &conversations_chart(&library.store.conversations_in(root, LISTED_CONVERSATIONS)?, &library.store)?;
    page += &outputs_chart(sources);
    let path = library.config.project_data(root).join("insight.html");
    files::write(&path, page.as_bytes()).with_context(|| message!("cannot write {}", path.display()))?;
    Ok(path)
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn conversation_section(summary: &Summary, figures: &Figures) -> String {
    let mut section = format!("<h2>{}</h2>\n<dl>", escaped(&summary.title));
    for (label, words) in figures.in_words() {
        write!(section, "<dt>{}<dd>{}", label.shown(), escaped(&words.shown())).ok();
    }
    section += "</dl>\n";
    section += &requests_charts(&figures.steps);
    let bar = |label: String, count: usize| Bar {
        label,
        whole: count as f64,
        part: count as f64,
        words: tokens(count as u64),
    };
    let parts = figures.window.iter().map(|(name, count)| bar(name.shown(), *count));
    section += &bars(
        &tr!("What fills the window"),
        &tr!("In tokens. The service gives the total, and the shares are our estimate."),
        parts,
    );
    let largest = figures.results.iter().take(LISTED_ITEMS);
    let largest = largest.map(|result| bar(format!("{} {}", result.tool, result.subject), result.tokens));
    section + &bars(&tr!("The largest results in the window"), &tr!("In tokens, by our estimate."), largest)
}

/// The input of each request and its cached part, and then what each cost.
fn requests_charts(steps: &[Usage]) -> String {
    let per_column = steps.len().div_ceil(MOST_COLUMNS).max(1);
    let mut inputs = Vec::new();
    let mut costs = Vec::new();
    for (index, group) in steps.chunks(per_column).enumerate() {
        let usage: Usage = group.iter().copied().sum();
        let mean = |sum: f64| sum / group.len() as f64;
        let label = tr!("Request {}", index * per_column + 1);
        let input = mean(usage.input as f64);
        let words = tr!("{} tokens, {} cached", tokens(input as u64), usage.cached_share());
        inputs.push(Bar { label: label.clone(), whole: input, part: mean(usage.cache_read as f64), words });
        let cost = usage.cost.map(mean);
        costs.push(Bar { label, whole: cost.unwrap_or(0.0), part: cost.unwrap_or(0.0), words: dollars(cost).shown() });
    }
    let mut explanation = tr!(
        "The dark part was read from the cache. A pale column is a cache miss, and a fall is a clearing or a summary."
    );
    if per_column > 1 {
        explanation += &tr!(" A column is the mean of {per_column} requests.");
    }
    let charts = columns(&tr!("Input of each request"), &explanation, &inputs, steps.len());
    let has_prices = steps.iter().any(|step| step.cost.is_some_and(|cost| cost > 0.0));
    let cost_chart = has_prices.then(|| {
        columns(
            &tr!("Cost of each request"),
            &tr!("Subagents and summaries are not in this chart."),
            &costs,
            steps.len(),
        )
    });
    charts + &cost_chart.unwrap_or_default()
}

fn conversations_chart(conversations: &[Summary], store: &Store) -> Result<String> {
    let mut rows = Vec::new();
    let mut lineages = std::collections::HashSet::new();
    for summary in conversations.iter().filter(|summary| lineages.insert(&summary.lineage)) {
        let usage: Usage = store.spending(Some(&summary.id))?.iter().map(|part| part.usage).sum();
        let day = summary.updated.to_zoned_datetime(jiff::tz::TimeZone::system()).date();
        rows.push(Bar {
            label: format!("{day} {}", summary.title),
            whole: usage.input as f64,
            part: usage.cache_read as f64,
            words: tr!("{}, {} cached, {}", tokens(usage.input), usage.cached_share(), dollars(usage.cost)),
        });
    }
    Ok(bars(
        &tr!("The latest conversations"),
        &tr!("Tokens of input. The dark part was read from the cache."),
        rows.into_iter(),
    ))
}

fn outputs_chart(mut sources: Vec<StoredOutput>) -> String {
    sources.retain(|source| !source.is_document());
    sources.sort_by_key(|source| Reverse(source.bytes));
    let rows = sources.iter().take(LISTED_ITEMS).map(|source| Bar {
        label: source.label.clone(),
        whole: source.bytes.into(),
        part: source.shown.min(source.bytes).into(),
        words: tr!("{} of {}", size(source.shown.into()), size(source.bytes.into())),
    });
    let explanation =
        tr!("The dark part is what the model saw. Bytes kept out are not money saved, as any agent cuts long output.");
    bars(&tr!("The largest digested outputs"), &explanation, rows)
}

/// A bar's two lengths, as percentages of the longest.
fn percentages(bar: &Bar, all: &[Bar]) -> [f64; 2] {
    let longest = all.iter().map(|other| other.whole).fold(f64::MIN_POSITIVE, f64::max);
    [bar.whole, bar.part].map(|length| length * 100.0 / longest)
}

fn bars(title: &str, explanation: &str, rows: impl Iterator<Item = Bar>) -> String {
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return format!("<h3>{title}</h3><p>{}\n", tr!("There is nothing to show yet."));
    }
    let mut chart = format!("<h3>{title}</h3><p>{explanation}\n<table>");
    for row in &rows {
        let [whole, part] = percentages(row, &rows);
        let label = escaped(&shorten(&row.label, LABEL_CHARACTERS));
        let drawing = format!(
            r#"<rect class="whole" width="{whole:.2}%" height="16"/><rect class="part" width="{part:.2}%" height="16"/>"#
        );
        writeln!(chart, r#"<tr><td>{label}<td><svg height="16">{drawing}</svg><td>{}"#, escaped(&row.words)).ok();
    }
    chart + "</table>\n"
}

fn columns(title: &str, explanation: &str, all: &[Bar], requests: usize) -> String {
    let Some(highest) = all.iter().max_by(|first, second| first.whole.total_cmp(&second.whole)) else {
        return String::new();
    };
    let mut chart = format!("<h3>{title}</h3><p>{explanation}\n");
    // A few columns are not stretched across the page.
    write!(chart, r#"<svg class="columns" viewBox="0 0 {} 100" preserveAspectRatio="none">"#, all.len().max(24)).ok();
    for (position, column) in all.iter().enumerate() {
        write!(chart, "<g><title>{}: {}</title>", column.label, column.words).ok();
        for (class, height) in ["whole", "part"].into_iter().zip(percentages(column, all)) {
            let top = 100.0 - height;
            write!(chart, r#"<rect class="{class}" x="{position}" y="{top:.2}" width="0.85" height="{height:.2}"/>"#)
                .ok();
        }
        chart += "</g>\n";
    }
    let caption = tr!(
        "{}, from left to right. The tallest is {}: {}.",
        counted(requests, "request"),
        highest.label.to_lowercase(),
        highest.words
    );
    format!("{chart}</svg><p>{caption}\n")
}
