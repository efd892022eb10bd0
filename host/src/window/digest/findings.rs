//! Failures and warnings: finds each with its place, and shows as many as there is room for.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;

use indexmap::IndexMap;

use super::fields;
use super::forms::{Form, Forms};
use super::lines::{Line, Lines};
use super::selection::{LINE_BYTES, Selection, WIDE_LINE_BYTES};
use super::signs::{self, is_indented, is_success};
use crate::conversation::text::count;

/// Beyond these, findings are only counted.
const MOST_KINDS: usize = 3000;
const MOST_FINDINGS: usize = 5000;
/// Failures that differ only in their names and numbers are all shown, if they are this few.
const FEW_FAILURES: usize = 25;
const FEW_WARNINGS: usize = 3;
/// How many lines a context can have, and how many of its first and last are shown.
const CONTEXT_REACH: usize = 60;
const CONTEXT_START: usize = 12;
const CONTEXT_END: usize = 4;
const PARAGRAPH_LINES: usize = 12;
/// How far above a finding its heading may be.
const HEADING_REACH: usize = 300;
/// How much a note about a kind takes, without its list of places.
const NOTE_BYTES: usize = 60;

pub struct Findings<'a, 'f> {
    lines: Lines<'a>,
    forms: &'f Forms<'a>,
    /// The rarest comes first.
    kinds: Vec<Kind<'a>>,
    /// How many there were of kinds that could not be kept.
    untracked: usize,
}

/// Findings that differ at most in their places, quoted names and numbers.
#[derive(Default)]
struct Kind<'a> {
    findings: Vec<Finding<'a>>,
    total: usize,
}

struct Finding<'a> {
    line: Line<'a>,
    /// A file and a position in it, as the output spells them.
    place: Option<String>,
    /// The lines that give its place and its particulars, where it does not do so itself.
    companions: Vec<Line<'a>>,
    /// The hash of what it says, without its place and its time.
    message: u64,
    /// The numbers of its lines, from its place to the last one that is indented under it.
    extent: RangeInclusive<usize>,
}

impl<'a, 'f> Findings<'a, 'f> {
    pub fn collect(lines: Lines<'a>, forms: &'f Forms<'a>, found: impl Iterator<Item = Line<'a>>) -> Self {
        let mut kinds: IndexMap<u32, Kind> = IndexMap::new();
        let mut kept = 0;
        let mut untracked = 0;
        for line in found {
            let key = fields::shape(&signs::without_names(line.text));
            if kinds.len() == MOST_KINDS && !kinds.contains_key(&key) {
                untracked += 1;
                continue;
            }
            let kind = kinds.entry(key).or_default();
            kind.total += 1;
            if kept < MOST_FINDINGS || kind.findings.is_empty() {
                kind.findings.push(Finding::at(line, lines));
                kept += 1;
            }
        }
        // When they cannot all fit, one of each form goes first, and the least repeated before the others.
        // A cause is most often near the start or the end.
        let mut seen = HashSet::new();
        let mut kinds: Vec<_> = kinds.into_values().collect();
        kinds.sort_by_cached_key(|kind| {
            let form = forms.of(kind.findings[0].line.text);
            let is_repeat = form.is_some_and(|form| !seen.insert(form.first.number));
            let number = kind.findings[0].line.number;
            (is_repeat, kind.total, number.min(lines.count - number))
        });
        Findings { lines, forms, kinds, untracked }
    }

    /// The numbers of the lines that belong to these findings, and say nothing alone.
    pub fn extents(&self) -> impl Iterator<Item = RangeInclusive<usize>> {
        self.kinds.iter().flat_map(|kind| &kind.findings).map(|finding| finding.extent.clone())
    }

    /// One of each kind comes first, so that none crowds out another. Then come the other messages, the places of
    /// whatever is left, and more of each context.
    pub fn show_failures(&self, selection: &mut Selection<'a>, limit: usize) {
        let room = limit.saturating_sub(selection.used);
        let all = || self.kinds.iter().flat_map(|kind| &kind.findings);
        let places: HashSet<_> = all().filter_map(|finding| finding.place.as_deref()).collect();
        let list_bytes: usize = places.iter().map(|place| place.len() + 2).sum();
        let before_lists = limit - list_bytes.min(room * 3 / 5);
        let firsts = self.show_firsts(selection, before_lists);
        for finding in &firsts {
            selection.take_context(self.context(finding.line).into_iter().take(3), limit - room / 2);
        }
        let mut others = Vec::new();
        let mut messages: HashSet<_> = firsts.iter().map(|finding| finding.message).collect();
        for kind in &self.kinds {
            for finding in &kind.findings[1..] {
                let is_wanted = messages.insert(finding.message) || kind.total <= FEW_FAILURES;
                if is_wanted && finding.show(selection, before_lists) {
                    others.push(finding);
                }
            }
        }
        self.account_for_rest(selection, "failure", usize::MAX, limit);
        for finding in firsts {
            self.show_context(finding, selection, limit - room / 4);
        }
        for finding in others {
            self.show_context(finding, selection, limit - room / 2);
        }
    }

    /// One of each kind, or all of a rare kind. The files of the others are named.
    pub fn show_warnings(&self, selection: &mut Selection<'a>, limit: usize) {
        let before_lists = limit - limit.saturating_sub(selection.used) / 3;
        self.show_firsts(selection, before_lists);
        for kind in self.kinds.iter().filter(|kind| kind.total <= FEW_WARNINGS) {
            for finding in &kind.findings {
                finding.show(selection, before_lists);
            }
        }
        self.account_for_rest(selection, "warning", FEW_FAILURES, limit);
    }

    fn show_firsts(&self, selection: &mut Selection<'a>, limit: usize) -> Vec<&Finding<'a>> {
        let mut shown = Vec::new();
        for finding in self.kinds.iter().map(|kind| &kind.findings[0]) {
            if finding.show(selection, limit) {
                shown.push(finding);
            }
        }
        shown
    }

    /// Says how many are not shown, and where they are. More than `most_places` of a kind are told by their files.
    fn account_for_rest(&self, selection: &mut Selection<'a>, noun: &str, most_places: usize, limit: usize) {
        let mut unlisted = Vec::new();
        let mut unlisted_count = self.untracked;
        let mut described = HashSet::new();
        for kind in &self.kinds {
            let hidden: Vec<_> = kind.findings.iter().filter(|finding| !selection.has(finding.line)).collect();
            let hidden_count = hidden.len() + kind.total - kind.findings.len();
            let first = &kind.findings[0];
            let room = limit.saturating_sub(selection.used + NOTE_BYTES);
            if hidden_count > 0 && selection.has(first.line) && room > 0 {
                let last_shown = first.companions.iter().copied().chain([first.line]).max_by_key(|line| line.number);
                let places = whereabouts(&hidden, most_places, room);
                // Timed lines are taken for one message whatever their numbers, so those are told here.
                let form = self
                    .forms
                    .of(first.line.text)
                    .filter(|form| signs::has_clock(first.line.text) && !form.columns.is_empty());
                let note = form.filter(|form| described.insert(form.first.number)).map(Form::note);
                selection.note(last_shown, format!("Left out: {hidden_count} more of this kind{places}"));
                if let Some(note) = note.filter(|note| selection.used + note.len() <= limit) {
                    selection.note(last_shown, note);
                }
            } else {
                unlisted_count += hidden_count;
                unlisted.extend(hidden);
            }
        }
        if unlisted_count > 0 {
            let places = whereabouts(&unlisted, most_places, limit.saturating_sub(selection.used + NOTE_BYTES));
            let what = count(unlisted_count, "further line");
            selection.note(None, format!("Left out: {what} that may each report a {noun}{places}"));
        }
    }

    /// The lines after a finding that explain it, up to the next routine one.
    fn context(&self, line: Line<'a>) -> Vec<Line<'a>> {
        let is_routine = |line: &Line| self.forms.of(line.text).is_some_and(|form| form.count > FEW_FAILURES);
        let belongs = |line: &Line| !is_success(line.text) && (is_indented(line.text) || !is_routine(line));
        self.lines.after(line).take(CONTEXT_REACH).take_while(belongs).filter(|line| !line.is_blank()).collect()
    }

    fn show_context(&self, finding: &Finding<'a>, selection: &mut Selection<'a>, limit: usize) {
        let context = self.context(finding.line);
        selection.take_context(context.iter().copied().take(CONTEXT_START), limit);
        selection.take_context(context.iter().copied().rev().take(CONTEXT_END), limit);
        // A traceback and an assertion's own source come before their message.
        let leads_up = |line: &Line| is_indented(line.text) && !is_success(line.text) || line.text.starts_with('>');
        selection.take_context(self.lines.before(finding.line).take(CONTEXT_END).take_while(leads_up), limit);
    }
}

impl<'a> Finding<'a> {
    fn at(line: Line<'a>, lines: Lines<'a>) -> Self {
        let is_under = |other: &Line| is_indented(other.text) || other.text.is_empty();
        let under: Vec<_> = lines.after(line).take(CONTEXT_REACH).take_while(is_under).collect();
        let indented_above = lines.before(line).take(CONTEXT_END).take_while(|other| is_indented(other.text));
        // Some programs give each finding a short paragraph, which opens with its place.
        let paragraph: Vec<_> =
            lines.before(line).take(PARAGRAPH_LINES).take_while(|other| !other.is_blank()).collect();
        let opening = paragraph.last().copied().filter(|_| paragraph.len() < PARAGRAPH_LINES);
        let above = indented_above.chain(opening.filter(|opening| !signs::is_failure(opening.text)));
        // What is under an indented finding may be its siblings.
        let own = under.iter().copied().take_while(|other| !is_indented(line.text) || !signs::is_failure(other.text));
        let mut companions = Vec::new();
        let mut place = None;
        if let Some(position) = signs::bare_position(line.text) {
            let heading = lines.before(line).take(HEADING_REACH).find(|other| !is_indented(other.text));
            place = heading.map(|heading| format!("{}:{position}", heading.text.trim()));
            companions.extend(heading);
        } else if let Some((holder, text)) = [line]
            .into_iter()
            .chain(own.clone())
            .chain(above)
            .find_map(|other| Some((other, signs::place(other.text)?)))
        {
            place = Some(text.to_owned());
            companions.extend((holder.number != line.number).then_some(holder));
        }
        let label = own.take(CONTEXT_START).find_map(|other| Some((other, signs::label(other.text)?)));
        companions.extend(label.map(|(holder, _)| holder));
        let mut hasher = DefaultHasher::new();
        if signs::has_clock(line.text) {
            fields::shape(line.text).hash(&mut hasher);
        } else {
            (signs::without_place(line.text), label.map(|(_, words)| words)).hash(&mut hasher);
        }
        let last = under.last().map_or(line.number, |other| other.number);
        let first =
            opening.filter(|opening| companions.iter().any(|other| other.number == opening.number)).unwrap_or(line);
        Finding { line, place, companions, message: hasher.finish(), extent: first.number..=last }
    }

    /// Shows it with its companions, or not at all.
    fn show(&self, selection: &mut Selection<'a>, limit: usize) -> bool {
        let missing = self.companions.iter().filter(|line| !selection.has(**line));
        let companion_bytes: usize = missing.map(|line| line.text.len().min(LINE_BYTES) + 1).sum();
        let fits = selection.take(self.line, WIDE_LINE_BYTES, limit.saturating_sub(companion_bytes));
        for &companion in self.companions.iter().filter(|_| fits) {
            selection.take(companion, LINE_BYTES, usize::MAX);
        }
        fits
    }
}

/// Words for where some findings are, in at most about `room` bytes: their places, or else their files, or else the
/// first of their lines.
fn whereabouts(findings: &[&Finding], most_places: usize, room: usize) -> String {
    let mut places: IndexMap<&str, usize> = IndexMap::new();
    let mut files: IndexMap<&str, usize> = IndexMap::new();
    for place in findings.iter().filter_map(|finding| finding.place.as_deref()) {
        *places.entry(place).or_default() += 1;
        *files.entry(signs::file_of(place)).or_default() += 1;
    }
    if places.is_empty() {
        let numbers = findings.iter().map(|finding| finding.line.number.to_string()).collect();
        return listed(", on lines ", numbers, room.min(NOTE_BYTES));
    }
    let counted = |(name, times): (&str, usize)| if times == 1 { name.to_owned() } else { format!("{name} ×{times}") };
    let place_bytes: usize = places.keys().map(|place| place.len() + 2).sum();
    let is_shorter_by_file = files.len() * 2 <= places.len();
    if places.len() > most_places || place_bytes > room && is_shorter_by_file {
        return listed(", in ", files.into_iter().map(counted).collect(), room);
    }
    listed(", at ", places.into_iter().map(counted).collect(), room)
}

fn listed(introduction: &str, mut items: Vec<String>, room: usize) -> String {
    let mut used = 0;
    let fitting = items.iter().take_while(|item| {
        used += item.len() + 2;
        used <= room
    });
    let fitting = fitting.count();
    let rest = items.split_off(fitting).len();
    match (fitting, rest) {
        (0, _) => String::new(),
        (_, 0) => format!("{introduction}{}", items.join(", ")),
        _ => format!("{introduction}{} and {rest} more", items.join(", ")),
    }
}
