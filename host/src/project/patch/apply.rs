//! Applies a patch's chunks to a text. Lines that a chunk does not change keep their bytes.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};

use super::{Chunk, LineRole};
use crate::config::text_file::line_ending;
use crate::conversation::text::shorten;

/// The ways to compare lines, from the strictest to the most forgiving.
const COMPARISONS: [fn(&str) -> Cow<'_, str>; 4] =
    [|line| line.into(), |line| line.trim_end().into(), |line| line.trim().into(), in_plain_signs];

fn in_plain_signs(line: &str) -> Cow<'_, str> {
    let plain = |character: char| match character {
        '‐'..='―' | '−' => '-',
        '‘'..='‛' => '\'',
        '“'..='‟' => '"',
        _ if character.is_whitespace() => ' ',
        _ => character,
    };
    line.trim().chars().map(plain).collect::<String>().into()
}

/// Each chunk takes the first match after the one before it.
pub fn apply(text: &str, chunks: &[Chunk]) -> Result<String> {
    let whole_lines: Vec<_> = text.split_inclusive('\n').collect();
    let lines: Vec<_> = text.lines().collect();
    let usual_ending = line_ending(text).unwrap_or("\n");
    let mut patched = String::with_capacity(text.len());
    let mut cursor = 0;
    for chunk in chunks {
        let (start, chunk_lines) = place_of(chunk, &lines, cursor)?;
        patched.extend(whole_lines[cursor..start].iter().copied());
        cursor = start;
        for (role, line) in chunk_lines {
            match role {
                LineRole::Context => patched += whole_lines[cursor],
                LineRole::Removed => {}
                LineRole::Added => {
                    let neighbour = whole_lines.get(cursor.saturating_sub(1)).and_then(|line| line_ending(line));
                    let ending = neighbour.unwrap_or(usual_ending);
                    if !patched.is_empty() && !patched.ends_with('\n') {
                        patched += ending;
                    }
                    patched.extend([line, ending]);
                }
            }
            cursor += usize::from(*role != LineRole::Added);
        }
    }
    patched.extend(whole_lines[cursor..].iter().copied());
    // A file whose last line has no ending stays that way.
    if !text.is_empty()
        && !text.ends_with('\n')
        && let Some(open) = patched.strip_suffix('\n')
    {
        patched.truncate(open.strip_suffix('\r').unwrap_or(open).len());
    }
    Ok(patched)
}

/// Gives the index of a chunk's first line, and the part of the chunk that applies there.
fn place_of<'a>(chunk: &'a Chunk, lines: &[&str], cursor: usize) -> Result<(usize, &'a [(LineRole, String)])> {
    let mut from = cursor;
    let mut has_lost_anchor = false;
    for anchor in &chunk.anchors {
        match matches(&[anchor], &lines[from..], false).first() {
            Some(offset) => from += offset + 1,
            None => has_lost_anchor = true,
        }
    }
    let old: Vec<_> = chunk.lines.iter().filter(|(role, _)| *role != LineRole::Added).map(|(_, line)| line).collect();
    if old.is_empty() {
        ensure!(!has_lost_anchor, "the line after @@ is not there: {}", chunk.anchors.join(" / "));
        return Ok((if from == cursor || chunk.is_at_end { lines.len() } else { from }, &chunk.lines));
    }
    // An empty line at a chunk's end may only part it from the next one.
    let ends_with_gap = chunk.lines.last().is_some_and(|(role, line)| *role == LineRole::Context && line.is_empty());
    // A chunk may also repeat its anchor as its first line.
    for start in [from, from.saturating_sub(1).max(cursor)] {
        for spared in 0..=usize::from(ends_with_gap && old.len() > 1) {
            let found = matches(&old[..old.len() - spared], &lines[start..], chunk.is_at_end);
            ensure!(
                found.len() < 2 || !has_lost_anchor,
                "the line after @@ is not there, and the change fits {} places. Give more context",
                found.len()
            );
            if let Some(offset) = found.first() {
                return Ok((start + offset, &chunk.lines[..chunk.lines.len() - spared]));
            }
        }
    }
    let absent = old.iter().find(|line| matches(&[line], lines, false).is_empty());
    let first = old.first().context("the chunk is empty")?;
    match absent {
        Some(line) => bail!("this line is not in the file: {}\nRead the file again", shorten(line, 200)),
        None => bail!(
            "the lines from `{}` on are not there in that order, after the change before. Read the file again",
            shorten(first, 200)
        ),
    }
}

/// The offsets at which `wanted` stands, under the strictest comparison that finds it at all.
fn matches(wanted: &[&String], lines: &[&str], prefers_end: bool) -> Vec<usize> {
    let fits = |window: &[&str], form: &fn(&str) -> Cow<'_, str>| {
        window.iter().zip(wanted).all(|(line, other)| form(line) == form(other))
    };
    if let Some(last) = lines.len().checked_sub(wanted.len()).filter(|_| prefers_end)
        && COMPARISONS.iter().any(|form| fits(&lines[last..], form))
    {
        return vec![last];
    }
    let under = |form| {
        (0..)
            .zip(lines.windows(wanted.len()))
            .filter(|(_, window)| fits(window, form))
            .map(|(offset, _)| offset)
            .take(9)
            .collect()
    };
    COMPARISONS.iter().map(under).find(|found: &Vec<usize>| !found.is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::super::{Operation, parse};
    use super::*;

    #[test]
    fn a_chunk_changes_its_own_lines_and_no_other_byte() {
        let cases = [
            ("a\r\nb\nc\r\n", "@@\n a\n+x\n b", Some("a\r\nx\r\nb\nc\r\n")),
            ("a\nb", "@@\n b\n+c", Some("a\nb\nc")),
            ("a\nb", "@@\n-b", Some("a")),
            ("  a  \nb\n", "@@\n a\n-b\n+c", Some("  a  \nc\n")),
            ("say “hi” — ok\n", "@@\n-say \"hi\" - ok\n+x", Some("x\n")),
            ("f\n x\ng\n x\n", "@@ g\n- x\n+ y", Some("f\n x\ng\n y\n")),
            ("f\n x\n", "@@ f\n f\n- x\n+ y\n", Some("f\n y\n")),
            ("x\nx\n", "@@\n-x\n+y\n*** End of File", Some("x\ny\n")),
            ("a\n", "@@\n+b", Some("a\nb\n")),
            ("", "@@\n+b", Some("b\n")),
            ("x\nx\n", "@@ gone\n-x", None),
            ("a\nb\n", "@@\n-b\n@@\n-a", None),
        ];
        for (text, chunks, expected) in cases {
            let operations = parse(&format!("*** Begin Patch\n*** Update File: f\n{chunks}\n*** End Patch")).unwrap();
            let [Operation::Update { chunks, .. }] = &operations[..] else { panic!("{operations:?}") };
            assert_eq!(apply(text, chunks).ok().as_deref(), expected, "{text:?}");
        }
    }

    #[test]
    fn no_patch_causes_a_panic() {
        let patch = "*** Begin Patch\n*** Update File: f\n*** Move to: g\n@@ a\n é\n-b\n+c\n\n@@\n+d\n*** End of File\n*** Add File: h\n+i\n*** End Patch";
        crate::mutation::check_spoiled(&[patch], 3000, |patch| {
            for operation in parse(&patch).unwrap_or_default() {
                if let Operation::Update { chunks, .. } = operation {
                    assert!(apply("a\né\nb", &chunks).unwrap_or_default().len() <= patch.len() + 8);
                }
            }
        });
    }
}
