//! Finds the text that a model means, and replaces it without touching any other byte.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use similar::{Algorithm, DiffTag};

use crate::config::text_file::{line_ending, with_line_ending};
use crate::conversation::text::shorten;

/// Widths that a model may have taken a tab for, likeliest first.
const TAB_WIDTHS: [usize; 4] = [4, 2, 8, 3];

pub struct Replaced {
    pub text: String,
    pub count: usize,
    pub first_line: usize,
}

/// Where `old` occurs in the file's text as seen with LF endings, and what to put there.
struct Match {
    starts: Vec<usize>,
    old: String,
    new: String,
}

/// Line endings never affect a match, and added lines get those of their neighbours.
pub fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<Replaced> {
    let [seen, old, new] = [text, old, new].map(|text| text.replace("\r\n", "\n"));
    ensure!(old != new, "old_string and new_string are the same, so there is nothing to change");
    let found = find(&seen, old, new, all)?;
    let line_of = |start: usize| seen[..start].matches('\n').count() + 1;

    // Where each dropped CR would be in `seen`, to turn its offsets back into the file's.
    let returns: Vec<usize> = text.match_indices("\r\n").enumerate().map(|(before, (at, _))| at - before).collect();
    let in_file = |offset: usize| offset + returns.partition_point(|&at| at < offset);
    let usual = line_ending(text).unwrap_or("\n");
    let mut result = String::with_capacity(text.len() + found.new.len());
    let mut copied = 0;
    let mut ending_ahead = None;
    for &start in &found.starts {
        let range = in_file(start)..in_file(start + found.old.len());
        let line_end = match ending_ahead {
            Some(at) if at >= range.start => at,
            _ => text[range.start..].find('\n').map_or(text.len(), |distance| range.start + distance),
        };
        ending_ahead = Some(line_end);
        let ending = if line_end == text.len() {
            usual
        } else if text[..line_end].ends_with('\r') {
            "\r\n"
        } else {
            "\n"
        };
        result.push_str(&text[copied..range.start]);
        splice(&mut result, &text[range.clone()], &found, ending);
        copied = range.end;
    }
    result.push_str(&text[copied..]);
    Ok(Replaced { text: result, count: found.starts.len(), first_line: line_of(found.starts[0]) })
}

fn find(seen: &str, old: String, new: String, all: bool) -> Result<Match> {
    let mut found = Match { starts: occurrences(seen, &old, all).collect(), old, new };
    if found.starts.is_empty() {
        let Some(reindented) = find_reindented(seen, &found.old, &found.new, all) else {
            bail!("old_string was not found. {}", nearest_lines(seen, &found.old));
        };
        found = reindented;
    }
    if let [_, _, ..] = found.starts[..]
        && !all
    {
        let lines: Vec<_> =
            found.starts.iter().map(|&start| (seen[..start].matches('\n').count() + 1).to_string()).collect();
        bail!(
            "old_string occurs more than once (lines {}). Add surrounding lines to make it unique, or set replace_all",
            lines.join(", ")
        );
    }
    Ok(found)
}

/// To prove a match unique, overlapping ones count too, and the first few are enough.
fn occurrences(text: &str, needle: &str, all: bool) -> impl Iterator<Item = usize> {
    let step = if all { needle.len() } else { needle.chars().next().map_or(1, char::len_utf8) };
    let next = move |from: usize| Some(from + text.get(from..)?.find(needle)?);
    std::iter::successors(next(0), move |start| next(start + step)).take(if all { usize::MAX } else { 10 })
}

/// Tries spaces as tabs and tabs as spaces. Readings that lead to different places are no match.
fn find_reindented(seen: &str, old: &str, new: &str, all: bool) -> Option<Match> {
    // If the model's own levels are further apart than a width, that width would misplace new ones.
    let depths = old.lines().chain(new.lines()).map(|line| line.len() - line.trim_start_matches(' ').len());
    let depths: Vec<_> = depths.filter(|&depth| depth > 0).collect::<BTreeSet<_>>().into_iter().collect();
    let level = depths.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap_or(0);
    let units: Vec<_> = TAB_WIDTHS.iter().filter(|&&width| width >= level).map(|&width| " ".repeat(width)).collect();
    let readings = units.iter().flat_map(|spaces| [(spaces.as_str(), "\t"), ("\t", spaces.as_str())]);
    let mut matches = readings.filter_map(|(from, to)| {
        let old = reindent(old, from, to);
        let new = reindent(new, from, to);
        let whole_indent =
            |&start: &usize| !old.starts_with([' ', '\t']) || start == 0 || seen[..start].ends_with('\n');
        let starts: Vec<_> = occurrences(seen, &old, true).filter(whole_indent).collect();
        (!starts.is_empty()).then_some(Match { starts, old, new })
    });
    let first = matches.next()?;
    (matches.all(|other| other.starts == first.starts) && (all || first.starts.len() == 1)).then_some(first)
}

fn reindent(text: &str, from: &str, to: &str) -> String {
    let reindented = text.split_inclusive('\n').map(|line| {
        let rest = line.trim_start_matches(from);
        to.repeat((line.len() - rest.len()) / from.len()) + rest
    });
    reindented.collect()
}

/// Appends the new text. In a file of mixed endings, a line that stays keeps the ending it had.
fn splice(result: &mut String, original: &str, found: &Match, ending: &str) {
    if with_line_ending(&found.old, ending) == original {
        return result.push_str(&with_line_ending(&found.new, ending));
    }
    let [original, old, new] =
        [original, &found.old, &found.new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let deadline = Some(Instant::now() + Duration::from_secs(1));
    for change in similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
        match change.tag() {
            DiffTag::Equal => result.push_str(&original[change.old_range()].concat()),
            _ => {
                let ending = line_ending(&original[change.old_range()].concat()).unwrap_or(ending);
                result.push_str(&with_line_ending(&new[change.new_range()].concat(), ending));
            }
        }
    }
}

/// Shows the run of lines that shares the most words with `old`, rare words counting most.
fn nearest_lines(seen: &str, old: &str) -> String {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
    }
    let mut frequency: HashMap<&str, u64> = words(old).map(|word| (word, 0)).collect();
    for word in words(seen) {
        if let Some(count) = frequency.get_mut(word) {
            *count += 1;
        }
    }
    let lines: Vec<&str> = seen.lines().collect();
    let weigh = |line| words(line).filter_map(|word| frequency.get(word)).map(|count| (1 << 30) / count).sum::<u64>();
    let mut totals = vec![0];
    for line in &lines {
        totals.push(totals[totals.len() - 1] + weigh(line));
    }
    let length = old.lines().count().clamp(1, lines.len().max(1));
    let scores = totals.windows(length + 1).map(|window| window[length] - window[0]).enumerate();
    let Some((start, 1..)) = scores.rev().max_by_key(|&(_, score)| score) else {
        return "Nothing in the file resembles it. Read the file again".into();
    };
    let mut shown = String::from("Copy it exactly, without line numbers, from the nearest lines:");
    for (index, line) in lines.iter().enumerate().skip(start.saturating_sub(1)).take(length.min(60) + 2) {
        write!(shown, "\n{}\t{}", index + 1, shorten(line, 400)).ok();
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_matched_bytes_change_whatever_the_line_endings() {
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..2000 {
            let lines: Vec<_> = (0..8).map(|n| format!("é{n};{}", if random.bool() { "\r\n" } else { "\n" })).collect();
            let start = random.usize(0..7);
            let changed = random.usize(start..7);
            let end = 7;
            let old = lines[start..end].concat().replace('\r', "");
            let new = old.replace(&format!("é{changed}"), "new");
            let replaced = replace(&lines.concat(), &old, &new, false).unwrap();
            assert_eq!(replaced.text, lines.concat().replace(&format!("é{changed}"), "new"));
            assert_eq!(replaced.first_line, start + 1);
        }
    }

    #[test]
    fn any_request_is_answered_without_a_panic() {
        let mut random = fastrand::Rng::with_seed(12);
        let mut text = |most| {
            (0..random.usize(1..most))
                .map(|_| ["a", "é", "\r", "\n", "\t", "  "][random.usize(..6)])
                .collect::<String>()
        };
        for round in 0..20_000 {
            let file = text(14);
            let old = text(4);
            let new = text(4);
            if let Ok(replaced) = replace(&file, &old, &new, round % 2 == 0) {
                let letters = |text: &str| text.matches(['a', 'é']).count();
                assert_eq!(
                    letters(&replaced.text) + replaced.count * letters(&old),
                    letters(&file) + replaced.count * letters(&new)
                );
            }
        }
    }
}
