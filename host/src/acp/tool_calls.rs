//! Tool calls as an editor shows them: with a kind, places and diffs.

use std::path::PathBuf;

use agent_client_protocol_schema::v1::{
    self as acp, Diff, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, ToolCallContent, ToolCallLocation,
    ToolCallStatus, ToolCallUpdateFields, ToolKind,
};
use serde_json::Value;

use crate::conversation::text::shorten;
use crate::conversation::{Detail, Todo, TodoStatus, ToolCall, ToolDefinition, ToolResult};
use crate::project::hunk_start;
use crate::tools::Workspace;

const LONGEST_TITLE: usize = 200;

pub fn kind(tool: &str) -> ToolKind {
    match tool {
        "Read" | "ReadMcpResource" => ToolKind::Read,
        "Edit" | "Write" | "NotebookEdit" | ToolDefinition::PATCH => ToolKind::Edit,
        "Grep" | "Glob" | "WebSearch" => ToolKind::Search,
        "Bash" | "BashOutput" | "KillShell" => ToolKind::Execute,
        "WebFetch" => ToolKind::Fetch,
        "TodoWrite" | "Agent" => ToolKind::Think,
        _ => ToolKind::Other,
    }
}

pub fn title(tool: &str, subject: &str) -> String {
    format!("{tool} {}", shorten(subject.trim(), LONGEST_TITLE)).trim_end().into()
}

/// Editors read our text as Markdown, and in a fence every character stands for itself.
pub fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

pub fn announced(call: &ToolCall, workspace: &Workspace) -> acp::ToolCall {
    let arguments = serde_json::from_str::<Value>(&call.arguments).ok();
    let place = arguments.as_ref().and_then(|arguments| {
        let path = ["file_path", "notebook_path", "path"].into_iter().find_map(|name| arguments[name].as_str())?;
        let line = arguments["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
        Some(ToolCallLocation::new(place(workspace, path)).line(line))
    });
    acp::ToolCall::new(call.id.clone(), &call.name)
        .kind(kind(&call.name))
        .locations(Vec::from_iter(place))
        .raw_input(arguments)
}

pub fn finished(result: &ToolResult, workspace: &Workspace) -> ToolCallUpdateFields {
    let status = if result.is_error() { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
    let fields = ToolCallUpdateFields::new().status(status).title(title(&result.tool, &result.subject));
    match &result.detail {
        Some(Detail::Diff(hunks)) if !hunks.is_empty() => {
            let (content, places) = diffs(hunks, &result.subject, |name| place(workspace, name));
            fields.content(content).locations(places)
        }
        _ => fields.content(vec![fenced("", &result.text).into()]),
    }
}

/// A diff and a place for each hunk. The hunks are of `file`, until a header names another.
pub fn diffs(
    hunks: &str,
    file: &str,
    locate: impl Fn(&str) -> PathBuf,
) -> (Vec<ToolCallContent>, Vec<ToolCallLocation>) {
    let mut found: Vec<(Diff, ToolCallLocation)> = Vec::new();
    let mut file = file;
    for line in hunks.split_inclusive('\n') {
        if line.starts_with("@@") {
            let (range, named) = line.trim_end().split_once(" @@").unwrap_or((line, ""));
            file = named.strip_prefix(' ').unwrap_or(file);
            let (old_start, new_start) = hunk_start(range);
            let diff = Diff::new(locate(file), "").old_text((old_start > 0).then(String::new));
            found.push((diff, ToolCallLocation::new(locate(file)).line(u32::try_from(new_start.max(1)).ok())));
        } else if let Some(((diff, _), (sign, text))) = found.last_mut().zip(line.split_at_checked(1)) {
            if matches!(sign, " " | "-") {
                diff.old_text.get_or_insert_default().push_str(text);
            }
            if matches!(sign, " " | "+") {
                diff.new_text += text;
            }
        }
    }
    found.into_iter().map(|(diff, place)| (ToolCallContent::from(diff), place)).unzip()
}

pub fn plan(todos: &[Todo]) -> Plan {
    let entry = |todo: &Todo| {
        let status = match todo.status {
            TodoStatus::Pending => PlanEntryStatus::Pending,
            TodoStatus::InProgress => PlanEntryStatus::InProgress,
            TodoStatus::Completed => PlanEntryStatus::Completed,
        };
        PlanEntry::new(&todo.content, PlanEntryPriority::Medium, status)
    };
    Plan::new(todos.iter().map(entry).collect())
}

/// Where the editor finds a file that a call names.
pub(super) fn place(workspace: &Workspace, path: &str) -> PathBuf {
    workspace.locate(path).map_or_else(|_| path.into(), |target| target.path)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_hunk_gives_its_file_and_both_texts() {
        let hunks = "@@ -0,0 +1 @@ new.txt\n+hello\n@@ -7,2 +7,2 @@ old.txt\n keep\n-a\n+b\n@@ -30 +30 @@\n-c\n+d\n";
        let (content, places) = diffs(hunks, "unused", |name| PathBuf::from("/p").join(name));
        let texts: Vec<_> =
            content.iter().map(|diff| json!([json!(diff)["oldText"], json!(diff)["newText"]])).collect();
        assert_eq!(json!(texts), json!([[null, "hello\n"], ["keep\na\n", "keep\nb\n"], ["c\n", "d\n"]]));
        let wanted = json!([{ "path": "/p/new.txt", "line": 1 }, { "path": "/p/old.txt", "line": 7 }, { "path": "/p/old.txt", "line": 30 }]);
        assert_eq!(json!(places), wanted);
    }

    #[test]
    fn no_text_closes_its_own_fence() {
        assert_eq!(fenced("", "a\n```\nb\n"), "````\na\n```\nb\n````");
    }
}
