//! Writes a list of records as a table. Its heading names every field and counts every row that it leaves out.

use std::borrow::Cow;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use indexmap::IndexMap;

use super::DigestOptions;
use super::column::{Column, Extreme};
use super::lines::{Line, Lines};
use super::records::{Fields, Records};
use super::selection::{LINE_BYTES, write_line};
use super::signs::is_failure;
use crate::conversation::text::{fitting_lines, shorten};

const SEPARATOR: &str = " | ";
/// Fields are dropped to make room for more rows, but not once a row is as narrow as this.
const NARROW_ROW_BYTES: usize = 100;
const MOST_FIELDS: usize = 300;
const MOST_FAILING_ROWS: usize = 300;
/// A value that all records share is stated once, if it is this short.
const CONSTANT_BYTES: usize = 100;
/// A value of a dropped field is still shown where it stands out, cut to this length.
const REMARK_CHARACTERS: usize = 200;
/// How many lines are shown of what stands before the list, and how many of what stands after it.
const FRAME_LINES: usize = 15;

/// What is known of one field across the records.
#[derive(Default)]
struct Field<'a> {
    values: Column<'a, usize>,
    records: usize,
    bytes: usize,
    /// The bytes that its values do not share with the start and end of the one before.
    new_bytes: usize,
    latest: Cow<'a, str>,
    varies: bool,
    is_latest_failure: bool,
    failures: usize,
    failing_rows: Vec<usize>,
}

struct Table<'a, 'r> {
    records: &'r Records<'a>,
    fields: IndexMap<Cow<'a, str>, Field<'a>>,
    /// The fields that every row has a cell for.
    columns: Vec<usize>,
    /// Fields that few records have. A row names them beside their values.
    sparse: Vec<usize>,
    constants: Vec<usize>,
    dropped: Vec<usize>,
    has_untracked_fields: bool,
}

pub fn write(lines: Lines, records: &Records, options: &DigestOptions) -> String {
    let room = (options.budget_bytes * 2).min(options.page_bytes * 3 / 5);
    let mut table = Table::read(records);
    table.choose_fields(room);
    let rows = table.choose_rows(room, options);
    let mut text = String::new();
    let before: Vec<_> = lines.all().take(FRAME_LINES.min(records.first_line.number - 1)).collect();
    write_frame(&before, 1, records.first_line.number - 1, &mut text);
    let heading = table.heading(&rows, options.page_bytes / 8);
    writeln!(text, "[lines {}-{}: {heading}]", records.first_line.number, records.last_line.number).ok();
    let mut next = 0;
    for (index, row) in rows.iter().map(|(index, row)| (*index, row.as_str())).chain([(records.count(), "")]) {
        if index > next {
            writeln!(text, "[{} {}-{index}]", records.noun(), next + 1).ok();
        }
        if index < records.count() {
            text.extend([row, "\n"]);
        }
        next = index + 1;
    }
    let after: Vec<_> = lines.after(records.last_line).take(FRAME_LINES).collect();
    write_frame(&after, records.last_line.number + 1, lines.count, &mut text);
    text.pop();
    text
}

/// Writes the first of the lines from `first` to `last`, and a marker for the others.
fn write_frame(shown: &[Line], first: usize, last: usize, text: &mut String) {
    for &line in shown {
        write_line(line, LINE_BYTES, text);
    }
    if first + shown.len() <= last {
        writeln!(text, "[lines {}-{last}]", first + shown.len()).ok();
    }
}

impl<'a> Field<'a> {
    fn add(&mut self, name: &str, value: Cow<'a, str>, row: usize) {
        let pairs = || value.bytes().zip(self.latest.bytes());
        let shared_start = pairs().take_while(|(own, other)| own == other).count();
        let ends = value.bytes().rev().zip(self.latest.bytes().rev());
        let shared_end = ends.take_while(|(own, other)| own == other).count();
        self.new_bytes += value.len().saturating_sub(shared_start + shared_end);
        self.bytes += value.len();
        self.varies |= self.records > 0 && value != self.latest;
        self.records += 1;
        if let Cow::Borrowed(value) = value {
            self.values.add(value, row);
        }
        // A long text may mention anything.
        if self.records == 1 || value != self.latest {
            self.is_latest_failure = value.len() <= REMARK_CHARACTERS && is_failure(&format!("{name}: {value}"));
        }
        self.failures += usize::from(self.is_latest_failure);
        if self.is_latest_failure && self.failing_rows.len() < MOST_FAILING_ROWS {
            self.failing_rows.push(row);
        }
        self.latest = value;
    }

    /// The field with the highest cost goes first. That is a long text, or one that mostly repeats itself, as a URL does.
    fn cost(&self) -> f64 {
        let width = self.bytes as f64 / self.records as f64;
        width * self.bytes as f64 / (self.new_bytes + self.records * 4) as f64
    }
}

impl<'a, 'r> Table<'a, 'r> {
    fn read(records: &'r Records<'a>) -> Self {
        let mut fields: IndexMap<Cow<str>, Field> = IndexMap::new();
        let mut has_untracked_fields = false;
        for row in 0..records.count() {
            for (name, value) in records.fields(row) {
                if fields.len() < MOST_FIELDS || fields.contains_key(&name) {
                    fields.entry(name.clone()).or_default().add(&name, value, row);
                } else {
                    has_untracked_fields = true;
                }
            }
        }
        let [columns, sparse, constants, dropped] = Default::default();
        Table { records, fields, columns, sparse, constants, dropped, has_untracked_fields }
    }

    /// Drops the costliest fields until all rows fit in `room`, or are narrow.
    fn choose_fields(&mut self, room: usize) {
        let rows = self.records.count();
        let mut kept = Vec::new();
        for (index, field) in self.fields.values().enumerate() {
            if field.records == rows && !field.varies && field.latest.len() <= CONSTANT_BYTES {
                self.constants.push(index);
            } else {
                kept.push(index);
            }
        }
        let is_sparse = |index: usize| self.fields[index].records * 2 < rows;
        let bytes = |index: usize| {
            let (name, field) = self.fields.get_index(index).expect("the index is one of this map's");
            let labels = if is_sparse(index) {
                field.records * (name.len() + 1 + SEPARATOR.len())
            } else {
                rows * SEPARATOR.len()
            };
            field.bytes + labels
        };
        // The first short field is mostly what names a record, so it stays.
        let is_short = |index: &usize| self.fields[*index].bytes <= self.fields[*index].records * NARROW_ROW_BYTES;
        let naming = kept.iter().copied().find(is_short).or(kept.first().copied());
        let mut by_cost: Vec<_> = kept.iter().copied().filter(|&index| Some(index) != naming).collect();
        by_cost.sort_by(|&first, &second| {
            let rank = |index| (is_sparse(index), self.fields[index].cost());
            rank(first).partial_cmp(&rank(second)).unwrap_or(std::cmp::Ordering::Equal)
        });
        let mut total: usize = kept.iter().copied().map(bytes).sum();
        while total > room.max(rows * NARROW_ROW_BYTES)
            && let Some(costliest) = by_cost.pop()
        {
            total -= bytes(costliest);
            self.dropped.push(costliest);
        }
        self.dropped.sort_unstable();
        kept.retain(|index| !self.dropped.contains(index));
        (self.sparse, self.columns) = kept.into_iter().partition(|&index| is_sparse(index));
    }

    /// The rows that matter most, each with the fields that make it so. The weightiest comes first.
    fn notable_rows(&self) -> IndexMap<usize, BTreeSet<usize>> {
        let mut ranked = Vec::new();
        for (index, field) in self.fields.values().enumerate() {
            if field.failures < self.records.count() {
                ranked.extend(field.failing_rows.iter().map(|&row| (f64::MAX / field.failures as f64, row, index)));
            }
            ranked.extend(field.values.outliers().iter().map(|outlier| (outlier.surprise, outlier.row, index)));
            for Extreme { row, rank } in field.values.extremes() {
                ranked.push((if rank == 0 { f64::MAX } else { 1.0 / rank as f64 }, row, index));
            }
        }
        ranked.sort_by(|first, second| second.0.total_cmp(&first.0));
        let mut rows: IndexMap<usize, BTreeSet<usize>> = IndexMap::new();
        for (_, row, field) in ranked {
            rows.entry(row).or_default().insert(field);
        }
        rows
    }

    /// The notable rows, in up to half of `room`. The first rows fill the rest.
    fn choose_rows(&self, room: usize, options: &DigestOptions) -> BTreeMap<usize, String> {
        let notable = if options.ranks { self.notable_rows() } else { IndexMap::new() };
        let mut rows = BTreeMap::new();
        let mut used = 0;
        // What is added to the notable rows must not cost an ordinary one its place.
        let mut remark_bytes = 0;
        for (&index, fields) in &notable {
            let record = self.records.fields(index);
            let row = self.row(&record, fields);
            used += row.len() + 1;
            if used > room / 2 {
                used -= row.len() + 1;
                break;
            }
            remark_bytes += row.len() - self.row(&record, &BTreeSet::new()).len();
            rows.insert(index, row);
        }
        let limit = room + remark_bytes.min(room / 4);
        for index in (0..self.records.count()).rev().take(1).chain(0..self.records.count()) {
            let Entry::Vacant(place) = rows.entry(index) else { continue };
            let row = self.row(&self.records.fields(index), &BTreeSet::new());
            used += row.len() + 1;
            if used > limit {
                break;
            }
            place.insert(row);
        }
        rows
    }

    /// `notable` are the fields in which the record stands out.
    fn row(&self, record: &Fields, notable: &BTreeSet<usize>) -> String {
        let known = record.iter().filter_map(|(name, value)| Some((self.fields.get_index_of(name)?, (name, value))));
        let known: BTreeMap<_, _> = known.collect();
        let mut cells = Vec::new();
        for index in &self.columns {
            cells.push(known.get(index).map_or(String::new(), |(_, value)| value.to_string()));
        }
        for (name, value) in self.sparse.iter().filter_map(|index| known.get(index)) {
            cells.push(format!("{name}={value}"));
        }
        let remarkable = notable.iter().filter(|index| self.dropped.contains(index));
        for (name, value) in remarkable.filter_map(|index| known.get(index)) {
            cells.push(format!("{name}={}", shorten(value, REMARK_CHARACTERS)));
        }
        cells.join(SEPARATOR)
    }

    fn heading(&self, rows: &BTreeMap<usize, String>, room: usize) -> String {
        let name = |index: &usize| self.fields.get_index(*index).map_or("", |(name, _)| name);
        let listed = |mut items: Vec<String>| {
            let rest = items.split_off(fitting_lines(items.iter(), room)).len();
            items.join(", ") + &if rest > 0 { format!(" and {rest} more") } else { String::new() }
        };
        let columns: Vec<_> = self.columns.iter().map(name).collect();
        let total = self.records.count();
        let mut heading = format!("{total} {} as {}", self.records.noun(), columns.join(SEPARATOR));
        if !self.constants.is_empty() {
            let constant = |index: &usize| format!("{}={}", name(index), self.fields[*index].latest);
            write!(heading, ". All have {}", listed(self.constants.iter().map(constant).collect())).ok();
        }
        let mut losses: Vec<_> = self.dropped.iter().map(|index| name(index).to_owned()).collect();
        losses.extend(self.has_untracked_fields.then(|| "other fields".to_owned()));
        losses.extend(self.records.losses().iter().map(|&loss| loss.to_owned()));
        if !losses.is_empty() {
            write!(heading, ". Left out: {}", listed(losses)).ok();
        }
        if rows.len() < total {
            write!(heading, ". Only {} rows follow: the first, the last and some that stand out", rows.len()).ok();
        }
        heading
    }
}
