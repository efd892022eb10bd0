use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use context_language::{Message, counted, message};
use serde::Deserialize;

use super::index;
use crate::access::Access;
use crate::conversation::text::shorten;
use crate::store::outputs::{Hit, Hits, Matching, StoredOutput};
use crate::tools::{Action, Builtin, ToolOutput, Workspace};

pub const DEFAULT_LIMIT: usize = 10;
const MOST_QUERIES: usize = 10;
/// How much of a long line is shown before its match.
const MARGIN_BYTES: usize = 100;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "ctx_search",
    description: "Search this conversation's stored outputs and all that was indexed or fetched. Read a hit's path for the lines around it.",
    schema: r#"{"type":"object","properties":{
        "queries":{"type":"array","items":{"type":"string"}},
        "mode":{"enum":["words","literal","regex"]},
        "source":{"type":"string","description":"output:N, or part of a label"},
        "limit":{"type":"integer"}
    },"required":["queries"]}"#,
    unlisted: "{}",
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(default)]
    queries: Vec<String>,
    query: Option<String>,
    mode: Option<Matching>,
    source: Option<String>,
    limit: Option<usize>,
}

fn prepare(
    Arguments { mut queries, query, mode, source, limit }: Arguments,
    workspace: Arc<Workspace>,
) -> Result<Action> {
    queries.extend(query);
    ensure!(!queries.is_empty(), "Give queries.");
    Ok(Action::blocking(queries.join(", "), Access::Internal, move |_| {
        let sources = narrowed(
            index::refreshed(workspace.reducer.searchable()?, &workspace.reducer, &workspace.library)?,
            source.as_deref(),
        );
        ensure!(
            !sources.is_empty(),
            "Nothing is stored there. Short outputs are not stored, and files need ctx_index."
        );
        answer(&queries, &sources, mode.unwrap_or_default(), limit.unwrap_or(DEFAULT_LIMIT), &workspace)
            .map(ToolOutput::plain)
    }))
}

pub fn narrowed(mut sources: Vec<StoredOutput>, wanted: Option<&str>) -> Vec<StoredOutput> {
    sources.retain(|source| {
        wanted.is_none_or(|wanted| {
            source.handle() == wanted || !wanted.starts_with("output:") && source.label.contains(wanted)
        })
    });
    sources
}

pub fn answer(
    queries: &[String],
    sources: &[StoredOutput],
    matching: Matching,
    limit: usize,
    workspace: &Workspace,
) -> Result<String> {
    ensure!(queries.len() <= MOST_QUERIES, "Give at most {MOST_QUERIES} queries.");
    let one = |query: &String| {
        let hits = workspace.reducer.outputs.search(sources, query, matching, limit.clamp(1, 200))?;
        let found = show(&hits, sources, workspace.reducer.page_bytes() / queries.len(), workspace);
        Ok(if queries.len() > 1 { format!("## {query}\n{found}") } else { found })
    };
    Ok(queries.iter().map(one).collect::<Result<Vec<_>>>()?.join("\n"))
}

/// Describes hits for the model, and counts them as shown.
pub fn show(hits: &Hits, sources: &[StoredOutput], bytes: usize, workspace: &Workspace) -> String {
    let Description { text, bytes_by_source } = describe(hits, sources, bytes);
    for (id, bytes) in bytes_by_source {
        workspace.reducer.outputs.note_shown(id, bytes);
    }
    text.to_string()
}

pub struct Description {
    pub text: Message,
    bytes_by_source: BTreeMap<i64, usize>,
}

/// The hits under their sources, and then the total.
pub fn describe(hits: &Hits, sources: &[StoredOutput], bytes: usize) -> Description {
    let mut bytes_by_source = BTreeMap::new();
    let mut text = String::new();
    let mut current = None;
    let mut shown = 0;
    for Hit { source, number, line, at } in &hits.first {
        if text.len() > bytes {
            break;
        }
        if current != Some(*source)
            && let Some(source) = sources.iter().find(|other| other.id == *source)
        {
            current = Some(source.id);
            text += &format!("{} ({})\n", source.handle(), shorten(&source.label.replace('\n', " "), 80));
        }
        let start =
            if line.len() > 4 * MARGIN_BYTES { line.floor_char_boundary(at.saturating_sub(MARGIN_BYTES)) } else { 0 };
        let excerpt =
            format!("{number}:{}{}\n", if start > 0 { "…" } else { "" }, shorten(&line[start..], 4 * MARGIN_BYTES));
        *bytes_by_source.entry(*source).or_default() += excerpt.len();
        text += &excerpt;
        shown += 1;
    }
    let total = match hits.is_ranked {
        true => message!("the best lines of {}", counted(hits.total, "matching passage")),
        false if shown < hits.total => message!("{shown} of {}", counted(hits.total, "matching line")),
        false => counted(hits.total, "matching line"),
    };
    let ending = match hits.ran_out_of_time {
        true => message!("{total}. Time ran out, so there may be more: name a source"),
        false => total,
    };
    Description { text: message!("{text}[{ending}]"), bytes_by_source }
}
