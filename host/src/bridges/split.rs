//! Cuts a text into messages: between lines where it can, and with a code block closed in one part and opened again in the next.

/// A longer line is not taken for a fence, so that repeating one always leaves room for text.
const LONGEST_FENCE: usize = 60;

pub fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// `size` counts UTF-16 units, and is at least 200.
pub fn split(text: &str, size: usize, is_markdown: bool) -> Vec<String> {
    let room = size - LONGEST_FENCE - 1;
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut used = 0;
    // The line that opened the present code block, and its run of marks.
    let mut fence: Option<(&str, &str)> = None;
    for line in text.split_inclusive('\n') {
        let bare = line.trim();
        let closes = fence.is_some_and(|(_, marks)| marks_of(bare) == Some(bare) && bare.starts_with(marks));
        for piece in pieces(line, room - LONGEST_FENCE - 1) {
            if used + units(piece) > room && !closes {
                parts.push(closed(std::mem::take(&mut part), fence));
                part.extend(fence.map(|(opener, _)| format!("{opener}\n")));
                used = units(&part);
            }
            let piece = if closes { bare } else { piece };
            part.extend([piece, if closes { "\n" } else { "" }]);
            used += units(piece) + usize::from(closes);
            if closes {
                break;
            }
        }
        fence = if closes { None } else { fence.or(marks_of(bare).filter(|_| is_markdown).map(|marks| (bare, marks))) };
    }
    parts.push(closed(part, fence));
    parts.retain(|part| !part.trim().is_empty());
    parts
}

fn marks_of(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|mark| "`~".contains(*mark) && line.len() <= LONGEST_FENCE)?;
    let (marks, rest) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (marks.len() >= 3 && !rest.contains('`')).then_some(marks)
}

fn closed(part: String, fence: Option<(&str, &str)>) -> String {
    let part = part.trim_end_matches('\n');
    fence.map_or(part.into(), |(_, marks)| format!("{part}\n{marks}"))
}

/// A long line's pieces, which end at spaces where there are any.
fn pieces(mut line: &str, size: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut used = 0;
        let past = line.char_indices().find(|(_, character)| {
            used += character.len_utf16();
            used > size
        });
        let end = past.map_or(line.len(), |(past, _)| line[..past].rfind(' ').map_or(past, |space| space + 1));
        let piece;
        (piece, line) = line.split_at(end);
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_fit_keep_every_word_and_close_their_fences() {
        let pieces = ["\n```rust\n", "\n```\n", "\n", "word ", "😀", &"x".repeat(300), "é <&> "];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..80)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let parts = split(&text, 200, true);
            let content = |text: &str| text.replace("```rust", "").replace(['`', '\n', ' '], "");
            assert_eq!(content(&parts.concat()), content(&text));
            for part in parts {
                let is_open = part
                    .lines()
                    .fold(false, |is_open, line| if is_open { line != "```" } else { line.starts_with("```") });
                assert!(units(&part) <= 200 && !is_open, "{part:?}");
            }
        }
    }
}
