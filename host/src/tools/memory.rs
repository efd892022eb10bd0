//! `mem_save`, `mem_search` and `mem_session_summary`.

use std::sync::Arc;

use anyhow::Result;
use context_language::counted;
use serde::Deserialize;

use super::{Action, Builtin, ToolOutput, Workspace};
use crate::access::Access;
use crate::conversation::Detail;
use crate::conversation::text::shorten;
use crate::knowledge::MAX_MEMORY_CHARACTERS;
use crate::store::Memory;

const PREVIEW_CHARACTERS: usize = 300;

pub const SAVE: Builtin<Save> = Builtin {
    name: "mem_save",
    description: "Remember a decision, a bug's cause or a preference for later conversations: what, why and where, in up to \
                  2,000 characters. Never a secret. The same topic_key updates a memory.",
    schema: r#"{"type":"object","properties":{
        "title":{"type":"string"},
        "content":{"type":"string"},
        "type":{"type":"string","description":"decision, bugfix, pattern, discovery, preference"},
        "topic_key":{"type":"string"},
        "scope":{"enum":["project","user"]}
    },"required":["title","content"]}"#,
    unlisted: "{}",
    prepare: save,
};

pub const SEARCH: Builtin<Search> = Builtin {
    name: "mem_search",
    description: "Search what earlier conversations remembered. With id, gives that memory in full.",
    schema: r#"{"type":"object","properties":{"query":{"type":"string"},"id":{"type":"integer"},"limit":{"type":"integer"}}}"#,
    unlisted: "{}",
    prepare: search,
};

pub const SUMMARY: Builtin<SummaryArguments> = Builtin {
    name: "mem_session_summary",
    description: "At the end of substantial work, remember its goal, instructions, discoveries, what was done, and the files.",
    schema: r#"{"type":"object","properties":{"content":{"type":"string"}},"required":["content"]}"#,
    unlisted: "{}",
    prepare: summarise,
};

#[derive(Deserialize)]
pub struct Save {
    title: String,
    content: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(alias = "topic")]
    topic_key: Option<String>,
    scope: Option<Scope>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Project,
    #[serde(alias = "personal", alias = "global")]
    User,
}

#[derive(Deserialize)]
pub struct Search {
    query: Option<String>,
    id: Option<i64>,
    limit: Option<u32>,
}

#[derive(Deserialize)]
pub struct SummaryArguments {
    #[serde(alias = "summary")]
    content: String,
}

fn save(Save { title, content, kind, topic_key, scope }: Save, workspace: Arc<Workspace>) -> Result<Action> {
    let topic = topic_key.map(|topic| topic.trim().to_lowercase()).filter(|topic| !topic.is_empty());
    let is_users = scope == Some(Scope::User);
    let kind = kind.unwrap_or("note".into());
    Ok(Action::blocking(title.clone(), Access::Remember, move |_| {
        let (id, is_new) =
            workspace.library.remember(Memory { is_users, kind, topic, title, content, ..Memory::default() })?;
        Ok(ToolOutput {
            text: format!("{} memory {id}.", if is_new { "Saved" } else { "Updated" }),
            ..ToolOutput::default()
        })
    }))
}

/// A conversation has one summary, which a later one replaces.
fn summarise(SummaryArguments { content }: SummaryArguments, workspace: Arc<Workspace>) -> Result<Action> {
    let first =
        content.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    let title = format!("Session: {}", shorten(first, 80));
    let topic_key = Some(format!("session/{}", workspace.conversation));
    save(Save { title, content, kind: Some("summary".into()), topic_key, scope: None }, workspace)
}

fn search(Search { query, id, limit }: Search, workspace: Arc<Workspace>) -> Result<Action> {
    let query = query.unwrap_or_default();
    Ok(Action::blocking(id.map_or(query.clone(), |id| format!("#{id}")), Access::Internal, move |_| {
        let found = match id.filter(|&id| id > 0) {
            Some(id) => vec![workspace.library.memory(id)?],
            None => workspace.library.recall(&query, limit.unwrap_or(10).clamp(1, 20))?,
        };
        // The best match is given whole, which often spares a second call.
        let entry = |(rank, memory): (usize, &Memory)| {
            let topic = memory.topic.as_ref().map(|topic| format!(", topic {topic}")).unwrap_or_default();
            let content = shorten(&memory.content, if rank == 0 { MAX_MEMORY_CHARACTERS } else { PREVIEW_CHARACTERS });
            format!(
                "#{} {} ({}, {}{topic})\n{content}",
                memory.id.unwrap_or_default(),
                memory.title,
                memory.kind,
                memory.updated.strftime("%F")
            )
        };
        let text = if found.is_empty() {
            "No memory matches.".into()
        } else {
            found.iter().enumerate().map(entry).collect::<Vec<_>>().join("\n\n")
        };
        Ok(ToolOutput::new(text, Detail::Summary(counted(found.len(), "result").shown())))
    }))
}
