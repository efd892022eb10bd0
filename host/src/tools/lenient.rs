//! Takes a call for what the model plainly meant. This happens before rules and hooks see it, so they judge the call
//! that will really run.

use serde::de::DeserializeOwned;
use serde_json::{Map, Number, Value};

use crate::conversation::ToolDefinition;

/// Names that models use for one another. One stands in for another only if the call lacks that required argument.
const SAME_ARGUMENTS: [&[&str]; 6] = [
    &["file_path", "notebook_path", "path", "file", "filename", "target_file"],
    &["command", "cmd"],
    &["old_string", "old_str", "old_text"],
    &["new_string", "new_str", "new_text"],
    &["content", "contents", "file_text", "text"],
    &["pattern", "regex", "query"],
];

/// The same for optional arguments, where a name can mean nothing else.
const SAME_OPTIONS: [&[&str]; 4] = [
    &["-i", "case_insensitive", "ignore_case"],
    &["glob", "include", "file_pattern"],
    &["timeout", "timeout_ms"],
    &["run_in_background", "background", "is_background"],
];

/// Arguments that only comment on a call, or ask for what we do anyway.
const HARMLESS: [&str; 8] =
    ["description", "explanation", "reason", "justification", "intent", "title", "summary", "-n"];

/// Words in other agents' names for their tools, and our tool for each. An earlier row takes precedence.
const HINTS: [(&str, &[&str]); 11] = [
    ("NotebookEdit", &["notebook"]),
    ("TodoWrite", &["todo", "plan"]),
    ("AskUserQuestion", &["ask", "question", "input"]),
    ("WebFetch", &["web", "fetch", "url", "browse", "http"]),
    ("Glob", &["glob", "list", "ls", "find", "dir"]),
    ("Grep", &["grep", "search", "rg"]),
    ("Edit", &["edit", "editor", "replace", "patch"]),
    ("Write", &["write", "create", "save"]),
    ("Read", &["read", "view", "open", "cat"]),
    ("Bash", &["bash", "shell", "exec", "run", "command", "terminal", "python"]),
    ("Agent", &["agent", "task", "delegate"]),
];
/// A mistyped name is at least this similar to the right one, on the scale of Jaro and Winkler.
const SIMILAR: f64 = 0.88;

/// A name without what models vary freely: capitals and separators.
fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The only one of `names` that differs from `name` in nothing but its spelling.
pub fn same_name<'a>(name: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = plain(name.strip_prefix("functions.").unwrap_or(name));
    let mut matching = names.into_iter().filter(|other| plain(other) == wanted);
    let first = matching.next()?;
    matching.all(|other| other == first).then_some(first)
}

/// The tool that a model most likely wanted when it named one that we do not have.
pub fn likely_tool<'a>(name: &str, tools: &'a [ToolDefinition]) -> Option<&'a ToolDefinition> {
    let name = plain(name);
    let likeness = |tool: &ToolDefinition| strsim::jaro_winkler(&name, &plain(&tool.name));
    let nearest = tools.iter().max_by(|first, second| likeness(first).total_cmp(&likeness(second)));
    let is_without_server =
        |tool: &&ToolDefinition| tool.name.rsplit("__").next().is_some_and(|own| plain(own) == name);
    let hinted =
        HINTS.iter().filter(|(_, words)| words.iter().any(|word| name.starts_with(word) || name.ends_with(word)));
    let mut hinted = hinted.filter_map(|(own, _)| tools.iter().find(|tool| tool.name == *own));
    tools.iter().find(is_without_server).or(nearest.filter(|tool| likeness(tool) >= SIMILAR)).or_else(|| hinted.next())
}

/// Also gives the names of arguments that the type has no place for, and that the model may be counting on.
pub fn parse<Arguments: DeserializeOwned>(arguments: &str) -> serde_json::Result<(Arguments, Vec<String>)> {
    let mut unknown = Vec::new();
    let parsed = serde_ignored::deserialize(&mut serde_json::Deserializer::from_str(arguments), |path| {
        if let serde_ignored::Path::Map { parent: serde_ignored::Path::Root, key } = path {
            unknown.push(key);
        }
    })?;
    if !unknown.is_empty() {
        let given: Value = serde_json::from_str(arguments)?;
        unknown.retain(|name| !HARMLESS.contains(&name.as_str()) && !given[name].is_null());
    }
    Ok((parsed, unknown))
}

/// Mends the names and types of arguments by a tool's schema. Gives `None` if they need no mending, or are past it.
pub fn mended_arguments(arguments: &str, schema: &Value) -> Option<String> {
    let mut value: Value = serde_json::from_str(arguments).ok()?;
    mend(&mut value, schema).then(|| value.to_string())
}

/// Says whether it changed anything.
fn mend(value: &mut Value, schema: &Value) -> bool {
    let conversion = converted(value, schema);
    let mut has_changed = conversion.is_some();
    if let Some(conversion) = conversion {
        *value = conversion;
    }
    match value {
        Value::Object(object) => has_changed |= mend_object(object, schema),
        Value::Array(items) => {
            for item in items {
                has_changed |= mend(item, &schema["items"]);
            }
        }
        _ => {}
    }
    has_changed
}

fn mend_object(object: &mut Map<String, Value>, schema: &Value) -> bool {
    let Some(properties) = schema["properties"].as_object() else { return false };
    let is_required = |name: &str| schema["required"].as_array().is_some_and(|names| names.contains(&name.into()));
    let mut has_changed = false;
    let unknown: Vec<_> = object.keys().filter(|key| !properties.contains_key(*key)).cloned().collect();
    for key in unknown {
        let missing = || properties.keys().map(String::as_str).filter(|name| !object.contains_key(*name));
        let group = SAME_ARGUMENTS.iter().find(|group| same_name(&key, group.iter().copied()).is_some());
        let synonym = || missing().find(|name| is_required(name) && group.is_some_and(|group| group.contains(name)));
        let option = SAME_OPTIONS.iter().find(|group| same_name(&key, group.iter().copied()).is_some());
        let option = || missing().find(|name| option.is_some_and(|group| group[0] == *name));
        if let Some(name) = same_name(&key, missing()).or_else(synonym).or_else(option).map(str::to_owned)
            && let Some(value) = object.remove(&key)
        {
            object.insert(name, value);
            has_changed = true;
        }
    }
    for (name, property) in properties {
        // Some models write null for each argument that they leave out.
        let is_left_out = |value: &Value| value.is_null() && property["type"].is_string() && property["type"] != "null";
        if object.get(name).is_some_and(is_left_out) {
            object.remove(name);
            has_changed = true;
        } else if let Some(value) = object.get_mut(name) {
            has_changed |= mend(value, property);
        }
    }
    has_changed
}

/// The value in the type that the schema asks for, if it has another and the meaning is plain.
fn converted(value: &Value, schema: &Value) -> Option<Value> {
    if let (Some(text), Some(choices)) = (value.as_str(), schema["enum"].as_array()) {
        let choice = same_name(text, choices.iter().filter_map(Value::as_str))?;
        return (choice != text).then(|| choice.into());
    }
    let parsed = || serde_json::from_str::<Value>(value.as_str()?).ok();
    match (schema["type"].as_str()?, value) {
        ("integer", Value::Number(number)) if number.is_f64() => whole(number),
        ("integer", Value::String(_)) => whole(parsed()?.as_number()?),
        ("number", Value::String(_)) => parsed().filter(Value::is_number),
        ("boolean", Value::String(text)) => text.trim().to_lowercase().parse().ok().map(Value::Bool),
        ("boolean", Value::Number(number)) => number.as_u64().filter(|&flag| flag <= 1).map(|flag| (flag == 1).into()),
        // A decimal could lose digits on its way to text.
        ("string", Value::Number(number)) if !number.is_f64() => Some(number.to_string().into()),
        ("object", Value::String(_)) => parsed().filter(Value::is_object),
        ("array", Value::String(_) | Value::Object(_)) => {
            Some(parsed().filter(Value::is_array).unwrap_or_else(|| vec![value.clone()].into()))
        }
        _ => None,
    }
}

fn whole(number: &Number) -> Option<Value> {
    if !number.is_f64() {
        return Some(number.clone().into());
    }
    let number = number.as_f64()?;
    (number as i64 as f64 == number).then(|| (number as i64).into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn arguments_are_mended_only_where_their_meaning_is_plain() {
        let todo = json!({ "type": "object", "properties": { "status": { "enum": ["in_progress", "done"] } } });
        let schema = json!({ "type": "object", "required": ["file_path"], "properties": {
            "file_path": { "type": "string" }, "limit": { "type": "integer" }, "all": { "type": "boolean" },
            "content": { "type": "string" }, "todos": { "type": "array", "items": todo },
        }});
        let mended = [
            (json!({ "limit": "50", "all": "True" }), json!({ "limit": 50, "all": true })),
            (json!({ "limit": 1.0, "all": 0 }), json!({ "limit": 1, "all": false })),
            (json!({ "filePath": "a", "limit": null }), json!({ "file_path": "a" })),
            (json!({ "path": 7 }), json!({ "file_path": "7" })),
            (json!({ "todos": r#"[{"Status":"In Progress"}]"# }), json!({ "todos": [{ "status": "in_progress" }] })),
            (json!({ "todos": { "status": "done" } }), json!({ "todos": [{ "status": "done" }] })),
        ];
        for (given, expected) in mended {
            assert_eq!(mended_arguments(&given.to_string(), &schema), Some(expected.to_string()), "{given}");
        }
        let untouched = [
            json!({ "limit": 1.5 }),
            json!({ "limit": "many", "all": "maybe" }),
            json!({ "file_path": "a", "filePath": "b" }),
            json!({ "content": "true", "text": "optional arguments take no synonyms" }),
            json!({ "content": 1.10 }),
        ];
        for given in untouched {
            assert_eq!(mended_arguments(&given.to_string(), &schema), None, "{given}");
        }
    }

    #[test]
    fn an_unknown_name_points_to_the_tool_for_the_job() {
        let tool = |name: &str| ToolDefinition { name: name.into(), description: String::new(), schema: String::new() };
        let tools = ["Bash", "Read", "Edit", "Glob", "Grep", "mem_save", "mcp__db__query"].map(tool);
        let cases = [
            ("read_file", Some("Read")),
            ("run_shell_command", Some("Bash")),
            ("str_replace", Some("Edit")),
            ("list_dir", Some("Glob")),
            ("codebase_search", Some("Grep")),
            ("mem_sav", Some("mem_save")),
            ("query", Some("mcp__db__query")),
            ("teleport", None),
        ];
        for (name, expected) in cases {
            assert_eq!(likely_tool(name, &tools).map(|tool| tool.name.as_str()), expected, "{name}");
        }
    }
}
