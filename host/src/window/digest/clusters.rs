//! Groups lines that say the same thing with other values.
//!
//! Lines with as many words start as one group. A group is split at a column whose values are few, or mostly one.
//! A column of many values is taken for a variable.

use std::collections::HashMap;

use super::signs::is_success;

const MOST_WORDS: usize = 24;
/// A column with more values than this is not counted further.
const MOST_VALUES: usize = 48;
/// Fewer lines than this are no pattern.
const SMALLEST_GROUP: usize = 4;
/// Independent columns would otherwise multiply into hundreds of groups.
const MOST_EVEN_SPLITS: u32 = 2;
const MOST_SPLITS: u32 = 12;
/// Set in the hash of a word that is a plain number.
const NUMBER: u32 = 1;

pub struct Clusters {
    /// Each line's cluster, which is the index of that cluster's first line.
    pub of: Vec<u32>,
    /// By the same index.
    pub sizes: Vec<u32>,
}

/// The hash of some text with each run of digits taken as one.
pub fn masked(bytes: &[u8]) -> u32 {
    let mut hash = 0x811c_9dc5_u32;
    let mut in_digits = false;
    for &byte in bytes {
        let is_digit = byte.is_ascii_digit();
        if !(is_digit && in_digits) {
            hash = (hash ^ u32::from(if is_digit { b'0' } else { byte })).wrapping_mul(0x0100_0193);
        }
        in_digits = is_digit;
    }
    hash
}

struct Table {
    words: Vec<u32>,
    /// Each word's length, for spotting a number that is far larger than its neighbours.
    lengths: Vec<u8>,
    starts: Vec<u32>,
    clusters: Clusters,
}

pub fn find(lines: &[&str]) -> Clusters {
    let clusters = Clusters { of: (0..lines.len() as u32).collect(), sizes: vec![1; lines.len()] };
    let mut table = Table { words: Vec::new(), lengths: Vec::new(), starts: Vec::with_capacity(lines.len()), clusters };
    let mut groups = vec![Vec::new(); MOST_WORDS + 1];
    let mut successes = Vec::new();
    for (index, line) in (0..).zip(lines) {
        let start = table.words.len();
        table.starts.push(start as u32);
        if is_success(line) {
            successes.push(index);
            continue;
        }
        // A line of JSON has no spaces to part its values.
        let is_json = line.starts_with('{');
        let words = line.as_bytes().split(|&byte| byte <= b' ' || is_json && (byte == b',' || byte == b'"'));
        for word in words.filter(|word| !word.is_empty() && *word != b":").take(MOST_WORDS) {
            let number = word.iter().try_fold(0_u32, |sum, byte| {
                byte.is_ascii_digit().then(|| sum.wrapping_mul(10).wrapping_add((byte - b'0').into()))
            });
            table.words.push(number.map_or_else(|| masked(word) & !NUMBER, |number| number << 1 | NUMBER));
            table.lengths.push(word.len().min(255) as u8);
        }
        groups[table.words.len() - start].push(index);
    }
    table.join(&successes);
    for (columns, group) in groups.into_iter().enumerate() {
        table.split(group, columns, 0, 0);
    }
    table.clusters
}

impl Table {
    fn at(&self, line: u32, column: usize) -> usize {
        self.starts[line as usize] as usize + column
    }

    fn join(&mut self, group: &[u32]) {
        if let Some(&first) = group.first() {
            for &line in group {
                self.clusters.of[line as usize] = first;
            }
            self.clusters.sizes[first as usize] = group.len() as u32;
        }
    }

    /// A column's values with their counts, the commonest first. `None` if they are many and none prevails.
    fn values(&self, group: &[u32], column: usize) -> Option<Vec<(u32, usize)>> {
        let mut values: Vec<(u32, usize)> = Vec::new();
        for (seen, &line) in group.iter().enumerate() {
            let word = self.words[self.at(line, column)];
            match values.iter().position(|(value, _)| *value == word) {
                Some(found) => values[found].1 += 1,
                None if values.len() <= MOST_VALUES => values.push((word, 1)),
                None if values.iter().any(|(_, count)| count * 2 > seen) => {}
                None => return None,
            }
        }
        values.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        Some(values)
    }

    fn split(&mut self, group: Vec<u32>, columns: usize, depth: u32, even_splits: u32) {
        let size = group.len();
        if size < 2 {
            return;
        }
        let all: Vec<_> = (0..columns).map(|column| self.values(&group, column)).collect();
        let varying = || {
            all.iter()
                .enumerate()
                .filter_map(|(column, values)| Some((column, values.as_ref().filter(|values| values.len() > 1)?)))
        };
        let is_number = |values: &[(u32, usize)]| values.iter().all(|(value, _)| value & NUMBER != 0);
        let prevailing =
            varying().filter(|(_, values)| values[0].1 * 10 >= size * 8).max_by_key(|(_, values)| values[0].1);
        let is_few = |values: &[(u32, usize)]| {
            if is_number(values) {
                values.len() <= 6 && size >= values.len() * 20
            } else {
                values.len() <= 12 && size >= values.len() * 3
            }
        };
        let few = varying()
            .filter(|(_, values)| is_few(values) && even_splits < MOST_EVEN_SPLITS)
            .min_by_key(|(_, values)| values.len());
        let is_odd =
            |values: &[(u32, usize)], count: usize| count * values.len() * 12 <= size && values.len() <= MOST_VALUES;
        let with_odd = varying().find(|(_, values)| values.last().is_some_and(|(_, count)| is_odd(values, *count)));

        // Each value that is named here gets a group of its own, and the others share one.
        let (column, named, is_even): (_, Vec<u32>, _) = match (prevailing, few, with_odd) {
            _ if depth >= MOST_SPLITS || size < SMALLEST_GROUP => return self.settle(group, &all),
            (Some((column, values)), ..) => (column, vec![values[0].0], false),
            (_, Some((column, values)), _) => (column, values.iter().map(|(value, _)| *value).collect(), true),
            (.., Some((column, values))) => (
                column,
                values.iter().filter(|(_, count)| is_odd(values, *count)).map(|(value, _)| *value).collect(),
                false,
            ),
            _ => return self.settle(group, &all),
        };
        let mut parts = vec![Vec::new(); named.len() + 1];
        for line in group {
            let word = self.words[self.at(line, column)];
            parts[named.iter().position(|value| *value == word).unwrap_or(named.len())].push(line);
        }
        for part in parts {
            self.split(part, columns, depth + 1, even_splits + u32::from(is_even));
        }
    }

    /// Makes a group one cluster if its lines have enough in common. Otherwise only equal lines are joined.
    fn settle(&mut self, mut group: Vec<u32>, all: &[Option<Vec<(u32, usize)>>]) {
        let is_constant = |column: &usize| all[*column].as_ref().is_some_and(|values| values.len() == 1);
        let is_number = |column: &usize| self.words[self.at(group[0], *column)] & NUMBER != 0;
        let alike: Vec<_> = (0..all.len()).filter(|column| is_constant(column) || is_number(column)).collect();
        if group.len() < SMALLEST_GROUP || alike.len() * 3 < all.len() {
            let mut equal: HashMap<Vec<u32>, Vec<u32>> = HashMap::new();
            for &line in &group {
                equal.entry(self.words[self.at(line, 0)..][..all.len()].into()).or_default().push(line);
            }
            for part in equal.values() {
                self.join(part);
            }
            return;
        }
        // A value that is two digits longer than nearly all the others, such as one very slow request, stands alone.
        for column in alike {
            let mut counts = [0_usize; 256];
            for &line in &group {
                counts[usize::from(self.lengths[self.at(line, column)])] += 1;
            }
            let usual = (0..256).rfind(|&length| counts[length] * 100 > group.len()).unwrap_or(255);
            if counts.iter().skip(usual + 2).any(|&count| count > 0) {
                group.retain(|&line| usize::from(self.lengths[self.at(line, column)]) < usual + 2);
            }
        }
        self.join(&group);
    }
}
