//! Reads a list of records out of an output: JSON objects, or commits as git prints them.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Deserializer;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::lines::{Line, Lines};
use super::signs::has_clock;
use crate::conversation::text::with_line_breaks;

const FEWEST: usize = 5;
/// Beyond these a text is digested by its lines, which takes no memory for each record.
const MOST_ITEMS: usize = 120_000;
const LARGEST_RECORD: usize = 256 << 10;
/// Objects in a record give dotted names down to this depth. Below it they are values.
const DEEPEST_FIELD: u32 = 4;
/// How deep in a document the list may be.
const DEEPEST_LIST: u32 = 4;
const HASH_DIGITS: usize = 10;

pub type Fields<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

/// The text of each member of a list, with its key if the list is an object.
type Items<'a> = Vec<(Option<String>, &'a str)>;

pub struct Records<'a> {
    items: Items<'a>,
    format: Format,
    pub first_line: Line<'a>,
    pub last_line: Line<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Json,
    Commits,
}

impl<'a> Records<'a> {
    pub fn count(&self) -> usize {
        self.items.len()
    }

    pub fn noun(&self) -> &'static str {
        if self.format == Format::Commits { "commits" } else { "records" }
    }

    /// What reading the records has dropped.
    pub fn losses(&self) -> &'static [&'static str] {
        if self.format == Format::Commits { &["the rest of each hash", "times of day"] } else { &[] }
    }

    /// A record is read again each time, as all their fields together would take many times the text's memory.
    pub fn fields(&self, index: usize) -> Fields<'a> {
        let (key, text) = &self.items[index];
        let mut fields = Vec::new();
        if let Some(key) = key {
            fields.push(("(key)".into(), key.clone().into()));
        }
        match self.format {
            Format::Json => add_json_fields(text, "", DEEPEST_FIELD, &mut fields),
            Format::Commits => fields = commit_fields(text).unwrap_or_default(),
        }
        fields
    }
}

pub fn find(lines: Lines) -> Option<Records> {
    let text = lines.text;
    let (format, items) = if text.starts_with("commit ") {
        (Format::Commits, commits(lines)?)
    } else {
        (Format::Json, json_records(text)?)
    };
    let (_, last) = items.last()?;
    let first_line = lines.holding(offset(items.first()?.1, text), None)?;
    let last_line = lines.holding(offset(last, text) + last.len() - 1, Some(first_line))?;
    Some(Records { items, format, first_line, last_line })
}

fn offset(part: &str, whole: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// The commits of `git log`, unless it shows more than their headers and messages.
fn commits(lines: Lines<'_>) -> Option<Items<'_>> {
    let starts = lines.all().filter(|line| line.text.starts_with("commit ")).map(|line| line.start);
    let starts: Vec<_> = starts.take(MOST_ITEMS).chain([lines.text.len()]).collect();
    let commits: Vec<_> = starts.array_windows().map(|&[start, end]| (None, &lines.text[start..end])).collect();
    let is_commit = |text: &str| text.len() <= LARGEST_RECORD && commit_fields(text).is_some();
    (commits.len() >= FEWEST && commits.iter().all(|(_, text)| is_commit(text))).then_some(commits)
}

fn commit_fields(text: &str) -> Option<Fields<'_>> {
    let (head, message) = text.split_once("\n\n").unwrap_or((text, ""));
    let mut headers = head.lines();
    let title = headers.next()?.strip_prefix("commit ")?;
    let (hash, refs) = title.split_once(' ').unwrap_or((title, ""));
    let mut fields: Fields = vec![("commit".into(), hash.get(..HASH_DIGITS).unwrap_or(hash).into())];
    for header in headers {
        let (name, value) = header.split_once(": ")?;
        fields.push((name.into(), without_time(value.trim())));
    }
    let message = message.lines().filter(|line| !line.trim().is_empty()).map(|line| line.strip_prefix("    "));
    let message = message.collect::<Option<Vec<_>>>()?;
    let (subject, body) = message.split_first().unwrap_or((&"", &[]));
    fields.push(("subject".into(), (*subject).into()));
    fields.push(("refs".into(), refs.into()));
    fields.push(("body".into(), body.join(" ").into()));
    fields.retain(|(_, value)| !value.is_empty());
    Some(fields)
}

/// The day of a date in git's usual form. Any other value is left as it is.
fn without_time(value: &str) -> Cow<'_, str> {
    match jiff::fmt::strtime::parse("%a %b %-d %H:%M:%S %Y %z", value).and_then(|parsed| parsed.to_date()) {
        Ok(day) => day.to_string().into(),
        Err(_) => value.into(),
    }
}

/// The objects of the list that makes up most of a JSON document, or of JSON Lines that are not a log.
fn json_records(text: &str) -> Option<Items<'_>> {
    if !text.trim_start().starts_with(['[', '{']) {
        return None;
    }
    let documents = serde_json::Deserializer::from_str(text).into_iter().take(MOST_ITEMS + 1);
    let documents = documents.map(|document| document.ok().map(|raw: &RawValue| (None, raw.get())));
    let mut items: Items = documents.collect::<Option<_>>()?;
    if items.len() > 1 && items.iter().take(FEWEST).all(|(_, line)| !line.contains('\n') && has_clock(line)) {
        return None;
    }
    for _ in 0..=DEEPEST_LIST {
        if items.len() > MOST_ITEMS {
            return None;
        }
        let main = items.iter().map(|(_, item)| *item).find(|item| item.len() * 10 > text.len() * 7);
        let Some(main) = main else {
            let are_records = items.iter().all(|(_, item)| item.starts_with('{') && item.len() <= LARGEST_RECORD);
            return (items.len() >= FEWEST && are_records).then_some(items);
        };
        items = serde_json::Deserializer::from_str(main).deserialize_any(Members).ok()?;
    }
    None
}

/// Reads the members of an array or an object, and gives up when they are too many.
struct Members;

impl Members {
    fn collect<'a, E: de::Error>(
        mut next: impl FnMut() -> Result<Option<(Option<String>, &'a RawValue)>, E>,
    ) -> Result<Items<'a>, E> {
        let mut items = Vec::new();
        while let Some((key, raw)) = next()? {
            if items.len() == MOST_ITEMS {
                return Err(E::custom("too many members"));
            }
            items.push((key, raw.get()));
        }
        Ok(items)
    }
}

impl<'a> Visitor<'a> for Members {
    type Value = Items<'a>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<Items<'a>, A::Error> {
        Members::collect(|| Ok(array.next_element()?.map(|raw| (None, raw))))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Items<'a>, A::Error> {
        Members::collect(|| Ok(object.next_entry()?.map(|(key, raw)| (Some(key), raw))))
    }
}

fn add_json_fields<'a>(object: &'a str, prefix: &str, depth: u32, fields: &mut Fields<'a>) {
    for (key, raw) in serde_json::from_str::<IndexMap<String, &RawValue>>(object).unwrap_or_default() {
        let name = format!("{prefix}{}", key.escape_debug());
        let value = raw.get();
        if value.starts_with('{') && value.contains(':') && depth > 0 {
            add_json_fields(value, &format!("{name}."), depth - 1, fields);
        } else if value.contains('\n') {
            fields.push((name.into(), value.lines().map(str::trim).collect::<String>().into()));
        } else {
            fields.push((name.into(), unquoted(value).into()));
        }
    }
}

/// A string keeps its quotes if it could otherwise be taken for a number, for no value, or for two cells.
fn unquoted(value: &str) -> &str {
    let inner = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let is_plain = |inner: &&str| {
        let is_literal = ["", "null", "true", "false"].contains(inner) || inner.parse::<f64>().is_ok();
        !is_literal && !inner.contains('|') && inner.trim() == *inner
    };
    inner.filter(is_plain).unwrap_or(value)
}

/// Starts each record of compact JSON on a line of its own, so that one can be fetched by its line.
pub fn break_between_records(text: String) -> String {
    let is_compact = memchr::memchr_iter(b'\n', text.as_bytes()).nth(FEWEST - 1).is_none();
    let Some(records) = is_compact.then(|| json_records(&text)).flatten() else { return text };
    let starts = records.iter().map(|(_, record)| offset(record, &text));
    let end = records.last().map(|(_, last)| offset(last, &text) + last.len());
    let breaks: Vec<_> = starts.chain(end).collect();
    drop(records);
    with_line_breaks(text, &breaks)
}
