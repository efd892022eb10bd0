//! The digest of a log or a report: its failures in context, its rare lines, one of each repeated line, and its end.

use std::collections::HashMap;
use std::fmt::Write;

use regex::bytes::Regex;

use super::clusters::{self, Clusters, masked};
use super::signs::{FAILURE, WARNING, is_indented, is_rule, is_success};
use super::{DigestOptions, FAILURE_LINE_BYTES, LINE_BYTES, Writer};
use crate::conversation::text::is_filler;

/// What a gap's marker costs, roughly.
const MARKER_BYTES: usize = 16;
/// Failures that differ only in their numbers are all shown, up to this many of a kind.
const MOST_ALIKE: usize = 25;
/// How far a failure's context reaches, and how much of its start and end is kept.
const CONTEXT: (usize, usize, usize) = (60, 12, 3);

struct Selection<'a> {
    lines: &'a [&'a str],
    clusters: Clusters,
    /// A cluster of more lines than this is routine.
    most_rare: u32,
    /// How much of each line to show. 0 leaves it out.
    widths: Vec<u16>,
    /// Lines that are part of a failure or a warning, and say nothing alone.
    claimed: Vec<bool>,
    /// How many lines a chosen one stands for.
    counts: HashMap<usize, usize>,
    used: usize,
}

/// `None` if the text is not known for a report, and does not repeat itself either.
pub fn digest(text: &str, lines: &[&str], is_report: bool, options: &DigestOptions) -> Option<String> {
    let clusters = match options.collapses {
        true => clusters::find(lines),
        false => Clusters { of: (0..lines.len() as u32).collect(), sizes: vec![1; lines.len()] },
    };
    let most_rare =
        ((lines.len() as f64 * options.rare_share) as u32).clamp(1, 1 + (options.rare_share * 1000.0) as u32);
    let widths = vec![0; lines.len()];
    let claimed = vec![false; lines.len()];
    let mut selection = Selection { lines, clusters, most_rare, widths, claimed, counts: HashMap::new(), used: 0 };
    let repeated: usize =
        (0..lines.len()).filter(|&index| selection.size(index) > 3).map(|index| lines[index].len()).sum();
    if !is_report && repeated * 10 < text.len() * 6 {
        return None;
    }
    let failures = selection.matching(text, &FAILURE);
    selection.end(options.page_bytes / 4);
    selection.failures(&failures, options.page_bytes * 2 / 3);
    let limit = (selection.used + options.budget_bytes).min(options.page_bytes * 9 / 10);
    selection.intent(text, options.intent, selection.used + options.budget_bytes / 2);
    let warnings = selection.matching(text, &WARNING);
    selection.warnings(&warnings, limit.min(selection.used + options.budget_bytes / 2));
    selection.others(options.ranks, limit);
    Some(selection.write())
}

impl Selection<'_> {
    fn size(&self, index: usize) -> u32 {
        self.clusters.sizes[self.clusters.of[index] as usize]
    }

    fn is_routine(&self, index: usize) -> bool {
        self.size(index) > self.most_rare.max(3) || is_success(self.lines[index])
    }

    /// The lines that have a sign, found in one pass over the text.
    fn matching(&self, text: &str, sign: &Regex) -> Vec<usize> {
        let offset = |line: &str| line.as_ptr() as usize - text.as_ptr() as usize;
        let mut found = Vec::new();
        let mut from = 0;
        while let Some(end) = sign.shortest_match_at(text.as_bytes(), from) {
            let index = self.lines.partition_point(|line| offset(line) < end).max(1) - 1;
            found.extend((!is_success(self.lines[index])).then_some(index));
            let Some(next) = self.lines.get(index + 1) else { break };
            from = offset(next).max(end);
        }
        found
    }

    /// Says whether the line is in, which it is unless that would take the digest past `limit`.
    fn take(&mut self, index: usize, width: usize, limit: usize) -> bool {
        if self.widths[index] == 0 && !is_rule(self.lines[index]) {
            let joins = index > 0 && self.widths[index - 1] > 0;
            let cost = self.lines[index].len().min(width) + 1 + if joins { 0 } else { MARKER_BYTES };
            if self.used + cost > limit {
                return false;
            }
            self.used += cost;
            self.widths[index] = width as u16;
        }
        true
    }

    /// The last line, and the summary that leads up to it.
    fn end(&mut self, last_bytes: usize) {
        self.take(self.lines.len() - 1, last_bytes.min(4000), usize::MAX);
        let last = (0..self.lines.len()).rev().take(15).enumerate();
        let summary: Vec<_> = last
            .take_while(|&(back, index)| back == 0 || self.lines[index].is_empty() || !self.is_routine(index))
            .collect();
        for (_, index) in summary {
            _ = self.take(index, FAILURE_LINE_BYTES, 2000);
        }
    }

    /// The lines that belong to the one at `index`: those after it, up to the next routine one.
    fn context_after(&self, index: usize, also_plain: bool) -> Vec<usize> {
        let belongs = |other: &usize| {
            let line = self.lines[*other];
            !is_success(line)
                && (is_indented(line) || also_plain && (line.is_empty() || is_rule(line) || !self.is_routine(*other)))
        };
        (index + 1..self.lines.len()).take(CONTEXT.0).take_while(belongs).collect()
    }

    /// First one line of each distinct failure, so that none crowds out another; then their contexts; then their likes.
    fn failures(&mut self, found: &[usize], limit: usize) {
        let mut kinds: indexmap::IndexMap<u32, Vec<usize>> = indexmap::IndexMap::new();
        for &index in found {
            kinds.entry(masked(self.lines[index].trim().as_bytes())).or_default().push(index);
        }
        // When they cannot all fit, one of each cluster goes first, and the least repeated before the others.
        let mut firsts: Vec<usize> = kinds.values().map(|alike| alike[0]).collect();
        let mut seen = std::collections::HashSet::new();
        firsts.sort_by_cached_key(|&index| (!seen.insert(self.clusters.of[index]), self.size(index)));
        firsts.retain(|&index| self.take(index, FAILURE_LINE_BYTES, limit));
        let mut likes = Vec::new();
        for alike in kinds.values().filter(|alike| alike.len() > 1) {
            let mut texts = std::collections::HashSet::from([self.lines[alike[0]]]);
            let differing = alike.iter().copied().filter(|&index| texts.insert(self.lines[index]));
            likes.extend(differing.take(if alike.len() <= MOST_ALIKE { MOST_ALIKE } else { 2 }));
            self.counts
                .extend((alike.len() > MOST_ALIKE || texts.len() < alike.len()).then_some((alike[0], alike.len())));
        }
        likes.retain(|&index| self.take(index, FAILURE_LINE_BYTES, limit));
        // A little of every context comes before the whole of any.
        for (head, tail, limit) in [(3, 0, limit), (CONTEXT.1, CONTEXT.2, limit / 2)] {
            for &index in &firsts {
                let after = self.context_after(index, true);
                let leads_up = |&(back, other): &(usize, usize)| {
                    back == 0
                        || is_indented(self.lines[other]) && !self.is_routine(other)
                        || self.lines[other].starts_with('>')
                };
                let before = (0..index).rev().take(tail + 1).enumerate().take_while(leads_up).map(|(_, other)| other);
                let before: Vec<_> =
                    before.filter(|&other| !self.lines[other].is_empty() && !is_success(self.lines[other])).collect();
                let kept = after
                    .iter()
                    .filter(|&&other| !self.lines[other].trim().is_empty())
                    .take(head)
                    .chain(after.iter().rev().take(tail));
                for other in kept.chain(&before).copied().collect::<Vec<_>>() {
                    self.take(other, LINE_BYTES, limit);
                }
            }
        }
        for &index in &likes {
            for other in self.context_after(index, false).into_iter().take(3) {
                _ = self.take(other, LINE_BYTES, limit / 3);
            }
        }
        for &index in found {
            self.claim(index);
        }
    }

    fn claim(&mut self, index: usize) {
        if !std::mem::replace(&mut self.claimed[index], true) {
            for other in self.context_after(index, false) {
                self.claimed[other] = true;
            }
        }
    }

    /// The lines with the intent's words, those with the rarest words first.
    fn intent(&mut self, text: &str, intent: &str, limit: usize) {
        let intent = intent.to_lowercase();
        let words =
            intent.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.len() > 2 && !is_filler(word));
        let signs = words.take(8).filter_map(|word| Regex::new(&format!("(?i){}", regex::escape(word))).ok());
        let mut found: Vec<_> =
            signs.map(|sign| self.matching(text, &sign)).filter(|lines| lines.len() <= 100).collect();
        found.sort_by_key(Vec::len);
        for index in found.into_iter().flatten() {
            _ = self.take(index, FAILURE_LINE_BYTES, limit);
        }
    }

    /// One of each kind, with its place.
    fn warnings(&mut self, found: &[usize], limit: usize) {
        let mut seen = std::collections::HashSet::new();
        let mut firsts: Vec<_> = found.iter().copied().filter(|&index| seen.insert(self.clusters.of[index])).collect();
        firsts.sort_by_key(|&index| self.size(index));
        for index in firsts {
            if self.take(index, LINE_BYTES, limit) {
                self.counts.entry(index).or_insert(self.clusters.sizes[self.clusters.of[index] as usize] as usize);
                for other in self.context_after(index, false).into_iter().take(1) {
                    _ = self.take(other, LINE_BYTES, limit);
                }
            }
        }
        for &index in found {
            self.claim(index);
        }
    }

    /// Rare lines, and one example of each routine.
    fn others(&mut self, ranks: bool, limit: usize) {
        let mut shown = vec![false; self.lines.len()];
        let is_free = |index: &usize| !self.claimed[*index] && !self.lines[*index].trim().is_empty();
        let is_new = |index: &usize| {
            self.size(*index) <= self.most_rare
                || !std::mem::replace(&mut shown[self.clusters.of[*index] as usize], true)
        };
        let mut candidates: Vec<_> = (0..self.lines.len()).filter(is_free).filter(is_new).collect();
        if ranks {
            // The few largest routines say what the output is. After those, the rarer the better.
            candidates.sort_by_key(|&index| self.size(index));
            let largest = candidates.iter().rev().take(3).take_while(|&&index| self.is_routine(index)).count();
            candidates.rotate_right(largest);
        }
        for index in candidates {
            if self.take(index, LINE_BYTES, limit) && self.size(index) > self.most_rare {
                self.counts.entry(index).or_insert(self.clusters.sizes[self.clusters.of[index] as usize] as usize);
                self.used += MARKER_BYTES;
            }
        }
    }

    fn write(self) -> String {
        let mut writer = Writer::new(self.lines);
        for (index, &width) in self.widths.iter().enumerate().filter(|(_, width)| **width > 0) {
            writer.line(index, width.into());
            if let Some(count @ 2..) = self.counts.get(&index) {
                writeln!(writer.text, "[{count} such lines]").ok();
            }
        }
        writer.finish()
    }
}
