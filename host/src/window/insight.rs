//! What has been kept out of the window, as figures and as a local report.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::conversation::text::{dollars, size, tokens};
use crate::knowledge::Library;
use crate::project::files;
use crate::store::outputs::{Outputs, StoredOutput};

#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Tally {
    pub outputs: u32,
    pub bytes: u64,
    pub shown: u64,
}

/// By tool.
pub fn tallies<'a>(sources: impl Iterator<Item = &'a StoredOutput>) -> BTreeMap<&'a str, Tally> {
    let mut all: BTreeMap<_, Tally> = BTreeMap::new();
    for source in sources {
        let tally = all.entry(source.kind.as_str()).or_default();
        *tally = Tally {
            outputs: tally.outputs + 1,
            bytes: tally.bytes + u64::from(source.bytes),
            shown: tally.shown + u64::from(source.shown),
        };
    }
    all
}

impl std::fmt::Display for Tally {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            formatter,
            "{} stored, {} in all, of which {} was shown",
            self.outputs,
            size(self.bytes),
            size(self.shown)
        )
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Each row has a label, a whole, the part of that to mark, and words.
fn chart(title: &str, rows: impl Iterator<Item = (String, u64, u64, String)>) -> String {
    let rows: Vec<_> = rows.collect();
    let longest = rows.iter().map(|row| row.1).max().unwrap_or(0).max(1) as f64;
    let row = |(label, whole, part, words): &(String, u64, u64, String)| {
        let [whole, part] = [whole, part].map(|amount| *amount as f64 * 100.0 / longest);
        let bars = format!(
            r#"<svg width="100%" height="16"><rect width="{whole:.2}%" height="16" fill="silver"/><rect width="{part:.2}%" height="16" fill="teal"/></svg>"#
        );
        format!("<tr><td>{}<td>{bars}<td>{}", escaped(label), escaped(words))
    };
    format!(
        "<h2>{title}</h2>\n<table>{}</table>\n",
        if rows.is_empty() { "<tr><td>Nothing yet".into() } else { rows.iter().map(row).collect::<String>() }
    )
}

/// One page that loads nothing and runs nothing.
pub fn write_report(library: &Library, outputs: &Outputs) -> Result<PathBuf> {
    let mut sources = outputs.sources()?;
    let mut models = BTreeMap::new();
    sources.sort_by_key(|source| std::cmp::Reverse(source.bytes));
    for part in library.store.spending(None)? {
        *models
            .entry(format!("{} {}", part.profile, part.model))
            .or_insert_with(crate::conversation::Usage::default) += part.usage;
    }
    let by_tool = tallies(sources.iter())
        .into_iter()
        .map(|(tool, tally)| (tool.into(), tally.bytes, tally.shown, tally.to_string()));
    let largest = sources
        .iter()
        .take(15)
        .map(|source| (source.label.clone(), source.bytes.into(), source.shown.into(), size(source.bytes.into())));
    let by_model = models.into_iter().map(|(model, usage)| {
        (model, usage.input, usage.cache_read, format!("{} tokens, {}", tokens(usage.input), dollars(usage.cost)))
    });
    let page = [
        r#"<!doctype html><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#.into(),
        "<title>Context Code</title><style>body{font:15px system-ui;margin:2em auto;max-width:60em}table{width:100%;table-layout:fixed}td{padding:3px;overflow-wrap:anywhere}</style>\n".into(),
        format!("<h1>{}</h1><p>Bytes kept out of the window are not money saved. The bill is in the last chart.\n", escaped(&library.project.root().to_string_lossy())),
        chart("Stored output by tool, and the part shown", by_tool),
        chart("The largest outputs", largest),
        chart("Input in all projects, and the part that was cached", by_model),
    ];
    let path = library.config.project_data(library.project.root()).join("insight.html");
    files::write(&path, page.concat().as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
