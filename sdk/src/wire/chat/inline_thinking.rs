//! Some servers leave a model's reasoning at the start of its text, between `<think>` tags.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Inside,
    JustAfter,
    Text,
}

/// Holds back whatever may yet turn out to be a tag.
#[derive(Default)]
pub(super) struct Splitter {
    place: Place,
    held: String,
}

impl Splitter {
    /// Gives the reasoning and the text that are now certain.
    pub(super) fn feed(&mut self, piece: &str) -> (String, String) {
        self.held.push_str(piece);
        let mut thinking = String::new();
        if self.place == Place::Start {
            match self.held.trim_start().strip_prefix(OPEN) {
                Some(rest) => (self.held, self.place) = (rest.into(), Place::Inside),
                None if OPEN.starts_with(self.held.trim_start()) && self.held.len() < 100 => {}
                None => self.place = Place::Text,
            }
        }
        if self.place == Place::Inside {
            if let Some((before, after)) = self.held.split_once(CLOSE) {
                thinking = before.into();
                self.held = after.into();
                self.place = Place::JustAfter;
            } else {
                let doubtful = (1..CLOSE.len()).rfind(|&length| self.held.ends_with(&CLOSE[..length])).unwrap_or(0);
                thinking = self.held.drain(..self.held.len() - doubtful).collect();
            }
        }
        if self.place == Place::JustAfter {
            self.held = self.held.trim_start().into();
            self.place = if self.held.is_empty() { Place::JustAfter } else { Place::Text };
        }
        (thinking, if self.place == Place::Text { std::mem::take(&mut self.held) } else { String::new() })
    }

    pub(super) fn finish(&mut self) -> (String, String) {
        let held = std::mem::take(&mut self.held);
        if self.place == Place::Inside { (held, String::new()) } else { (String::new(), held) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_leading_tags_count_wherever_the_pieces_end() {
        let mut random = fastrand::Rng::with_seed(3);
        for (whole, thinking, text) in [
            ("\n<think>a < b</think>\n\nSo <think> it is", "a < b", "So <think> it is"),
            ("<thin air>", "", "<thin air>"),
            ("<think>cut </thi", "cut </thi", ""),
            ("<th", "", "<th"),
        ] {
            for _ in 0..100 {
                let mut splitter = Splitter::default();
                let mut rest = whole;
                let mut parts = Vec::new();
                while !rest.is_empty() {
                    let (piece, tail) = rest.split_at(random.usize(1..6).min(rest.len()));
                    parts.push(splitter.feed(piece));
                    rest = tail;
                }
                parts.push(splitter.finish());
                assert_eq!(parts.into_iter().unzip(), (thinking.to_owned(), text.to_owned()));
            }
        }
    }
}
