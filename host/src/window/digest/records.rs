//! The digest of a list of records, in JSON or as git prints commits: one line for each.

use std::collections::HashMap;
use std::ops::Range;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::signs::FAILURE;
use super::{DigestOptions, LINE_BYTES, Writer};
use crate::conversation::text::shorten;

const FEWEST: usize = 5;
const CELL_CHARACTERS: usize = 120;
/// Fields that tell records apart or say how they went, the most telling first.
const TELLING: [&str; 14] = [
    "number",
    "name",
    "title",
    "id",
    "key",
    "subject",
    "summary",
    "status",
    "state",
    "conclusion",
    "phase",
    "error",
    "message",
    "path",
];

struct Record<'a> {
    lines: Range<usize>,
    /// Each field's name, and its value as it stands in the text.
    fields: Vec<(String, &'a str)>,
}

pub fn digest(text: &str, options: &DigestOptions) -> Option<String> {
    let may_be_records = text.starts_with("commit ") || text.trim_start().starts_with(['[', '{']);
    let lines: &[&str] = &may_be_records.then(|| text.lines().collect::<Vec<_>>())?;
    let line_of = |part: &str| lines.partition_point(|line| line.as_ptr() <= part.as_ptr()) - 1;
    let (records, noun, mut columns) = match commits(lines) {
        Some(commits) => (commits, "commits", vec!["commit", "subject"]),
        None => {
            let record =
                |raw: &str| Record { lines: line_of(raw)..line_of(&raw[raw.len() - 1..]) + 1, fields: Vec::new() };
            (
                json_records(text)?
                    .into_iter()
                    .map(|raw| Record { fields: fields(raw, "", 1), ..record(raw) })
                    .collect(),
                "records",
                Vec::new(),
            )
        }
    };
    let mut values: IndexMap<&str, HashMap<&str, usize>> = IndexMap::new();
    for (name, value) in records.iter().flat_map(|record| &record.fields) {
        *values.entry(name).or_default().entry(value).or_default() += 1;
    }
    let is_constant = |name: &str| values[name].values().any(|&count| count == records.len());
    if columns.is_empty() {
        columns = choose_columns(&values, records.len(), (options.budget_bytes / records.len()).min(160));
    }
    let totals: HashMap<&str, usize> = values.iter().map(|(&name, counts)| (name, counts.values().sum())).collect();
    // What a record has that nearly all the others lack.
    let is_odd = |name: &str, value: &str| {
        let counts = &values[name];
        let is_rare = |count: usize| count * 10 <= records.len();
        let is_enumerated = counts.len() <= 6 || is_rare(totals[name]);
        let fails = || value.len() < 300 && counts[value] < records.len() && FAILURE.is_match(value.as_bytes());
        noun == "records" && (is_enumerated && is_rare(counts[value]) || name.contains("err") && fails())
    };

    let range = records[0].lines.start..records[records.len() - 1].lines.end;
    let mut writer = Writer::new(lines);
    for index in 0..range.start.min(15) {
        writer.line(index, LINE_BYTES);
    }
    let others = values.keys().filter(|name| !columns.contains(name)).take(25);
    let others = others.map(|&name| {
        match values[name].keys().next().filter(|value| is_constant(name) && (1..40).contains(&value.len())) {
            Some(value) => format!("{name}={value}"),
            None => name.into(),
        }
    });
    let mut room = (options.budget_bytes * 3).min(options.page_bytes / 2);
    let mut rows = Vec::new();
    let mut spare = options.page_bytes / 4;
    for record in &records {
        let value_of = |name: &&str| record.fields.iter().find(|(own, _)| own == name).map_or("", |(_, value)| *value);
        let odd: Vec<_> = record.fields.iter().filter(|(name, value)| is_odd(name, value)).collect();
        let extra = odd.iter().filter(|(name, _)| !columns.contains(&name.as_str())).take(4);
        let cells = columns.iter().map(|name| shorten(value_of(name), CELL_CHARACTERS).into_owned());
        let cells: Vec<_> = cells
            .chain(extra.clone().map(|(name, value)| format!("{name}={}", shorten(value, CELL_CHARACTERS))))
            .collect();
        let row = cells.join(if noun == "commits" { " " } else { " | " });
        let budget = if row.len() > room && !odd.is_empty() { &mut spare } else { &mut room };
        match budget.checked_sub(row.len() + 1) {
            Some(left) => {
                *budget = left;
                let shown = columns.iter().map(value_of).chain(extra.map(|(_, value)| *value));
                rows.push((row, shown.filter(|value| !value.is_empty()).map(line_of).collect::<Vec<_>>()));
            }
            None => *budget = 0,
        }
    }
    if options.compacts {
        let part = if rows.len() < records.len() {
            format!("; below are the first and the unusual, {} in all,", rows.len())
        } else {
            String::new()
        };
        let rest = Some(others.collect::<Vec<_>>().join(", "))
            .filter(|rest| !rest.is_empty())
            .map(|rest| format!(". Also: {rest}"));
        writer.summary(
            range.clone(),
            &format!("{} {noun}{part} as {}{}", records.len(), columns.join(" | "), rest.unwrap_or_default()),
        );
        for (row, _) in &rows {
            writer.text.extend([row, "\n"]);
        }
    } else {
        let chosen: std::collections::BTreeSet<_> = rows.into_iter().flat_map(|(_, lines)| lines).collect();
        for index in chosen {
            if writer.text.len() < options.page_bytes * 3 / 4 {
                writer.line(index, LINE_BYTES);
            }
        }
    }
    for index in range.end.max(lines.len().saturating_sub(15))..lines.len() {
        writer.line(index, LINE_BYTES);
    }
    Some(writer.finish())
}

/// The two most telling fields that vary, and further short ones while a row stays within `row_bytes`.
fn choose_columns<'a>(
    values: &IndexMap<&'a str, HashMap<&str, usize>>,
    records: usize,
    row_bytes: usize,
) -> Vec<&'a str> {
    let rank = |name: &str| {
        TELLING
            .iter()
            .position(|telling| name.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case(telling)))
    };
    let width = |name: &str| {
        values[name].iter().map(|(value, count)| value.len().min(CELL_CHARACTERS) * count).sum::<usize>() / records + 3
    };
    let is_useful = |name: &&str| {
        let counts = &values[*name];
        counts.len() > 1
            && counts.values().sum::<usize>() * 2 > records
            && (rank(name).is_some() || !counts.keys().all(|value| value.starts_with("http")))
    };
    let mut names: Vec<_> = values.keys().copied().filter(is_useful).collect();
    names.sort_by_cached_key(|name| (rank(name).is_none(), name.contains('.'), rank(name), width(name)));
    let mut used = 0;
    let mut taken = 0;
    names.retain(|name| {
        let is_verdict = rank(name).is_some() && values[*name].len() <= 8;
        let fits = taken < 2 || is_verdict || used + width(name) <= row_bytes && width(name) < 60;
        (used, taken) = if fits { (used + width(name), taken + 1) } else { (used, taken) };
        fits
    });
    names
}

/// `git log`, unless it shows the changes too.
fn commits<'a>(lines: &[&'a str]) -> Option<Vec<Record<'a>>> {
    let hash = |line: &'a str| {
        line.strip_prefix("commit ")?.get(..7).filter(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    hash(lines.first()?)?;
    let starts: Vec<_> = (0..lines.len()).filter(|&index| hash(lines[index]).is_some()).chain([lines.len()]).collect();
    let record = |pair: &[usize]| {
        let own = &lines[pair[0]..pair[1]];
        let subject = own.iter().find_map(|line| line.strip_prefix("    ")).unwrap_or_default();
        Some(Record {
            lines: pair[0]..pair[1],
            fields: vec![("commit".into(), hash(own[0])?), ("subject".into(), subject)],
        })
    };
    (starts.len() > FEWEST && !lines.iter().any(|line| line.starts_with("@@ -")))
        .then(|| starts.windows(2).map(record).collect())?
}

/// The objects of the array that makes up most of a JSON document, or of JSON Lines that are not a log.
fn json_records(text: &str) -> Option<Vec<&str>> {
    let mut part = Some(text.trim()).filter(|text| text.starts_with(['[', '{']))?;
    let documents: Vec<&RawValue> =
        serde_json::Deserializer::from_str(part).into_iter().collect::<Result<_, _>>().ok()?;
    let mut items = documents;
    for _ in 0..4 {
        if items.len() >= FEWEST && items.iter().all(|item| item.get().starts_with('{')) {
            let is_log = fields(items[0].get(), "", 0)
                .iter()
                .any(|(name, _)| ["level", "severity", "levelname", "lvl"].contains(&name.as_str()));
            return (!is_log).then(|| items.into_iter().map(RawValue::get).collect());
        }
        part = items.iter().map(|item| item.get()).find(|item| item.len() * 10 > text.len() * 7)?;
        if let Ok(object) = serde_json::from_str::<IndexMap<String, &RawValue>>(part) {
            items = object.into_values().max_by_key(|value| value.get().len()).into_iter().collect();
        } else {
            items = serde_json::from_str(part).ok()?;
        }
    }
    None
}

/// Nested objects give dotted names. A list, or an object that is nested deeper, has no value.
fn fields<'a>(object: &'a str, prefix: &str, depth: u32) -> Vec<(String, &'a str)> {
    let entries = serde_json::from_str::<IndexMap<String, &RawValue>>(object).unwrap_or_default();
    let field = |(name, value): (String, &'a RawValue)| match value.get() {
        nested if nested.starts_with('{') && depth > 0 => {
            fields(nested, &format!("{prefix}{}.", name.escape_debug()), depth - 1)
        }
        nested if nested.starts_with(['{', '[']) => vec![(format!("{prefix}{}", name.escape_debug()), &nested[..0])],
        value => vec![(
            format!("{prefix}{}", name.escape_debug()),
            value.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(value),
        )],
    };
    entries.into_iter().take(200).flat_map(field).collect()
}

/// Starts each record of compact JSON on a line of its own, so that one can be fetched by its line.
pub fn break_between_records(text: String) -> String {
    let is_compact = memchr::memchr_iter(b'\n', text.as_bytes()).nth(FEWEST - 1).is_none();
    let Some(records) = is_compact.then(|| json_records(&text)).flatten() else { return text };
    let mut broken = String::with_capacity(text.len() + records.len() + 1);
    let mut from = 0;
    let offset = |record: &str| record.as_ptr() as usize - text.as_ptr() as usize;
    for cut in records.iter().map(|record| offset(record)).chain(records.last().map(|last| offset(last) + last.len())) {
        broken.extend([&text[from..cut], "\n"]);
        from = cut;
    }
    broken + &text[from..]
}
