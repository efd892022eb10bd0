//! The widgets behind every question: picker, confirmation and text input, hidden or not.
//! Tables are in `render`, and progress is here.

mod list;
pub mod progress;

use context_language::tr;
use crossterm::event::{KeyCode, KeyModifiers};
pub use list::List;

use super::input::{Buffer, KeyPress, fuzzy};
use super::render::Line;
use super::render::style::{ACCENT, BOLD, DIM};
use super::screen::Live;
use crate::commands::{Choice, Form, Response};

pub struct Widget {
    title: String,
    kind: Kind,
}

enum Kind {
    /// A long list that typing narrows.
    Picker {
        all: Vec<Choice>,
        matching: Vec<usize>,
        list: List,
        query: Buffer,
        can_delete: bool,
    },
    /// A few options, each with a key of its own.
    Options {
        list: List,
        keys: Vec<char>,
    },
    Proceed,
    Text {
        buffer: Buffer,
        hidden: bool,
    },
}

impl From<Form> for Widget {
    fn from(form: Form) -> Self {
        match form {
            Form::Pick { title, choices, can_delete } => {
                let matching = (0..choices.len()).collect();
                let list = List::new(choices.clone());
                Widget {
                    title,
                    kind: Kind::Picker { all: choices, matching, list, query: Buffer::new(""), can_delete },
                }
            }
            Form::Options { question, options } => Widget::options(question, &options),
            Form::Proceed { keys } => Widget { title: keys, kind: Kind::Proceed },
            Form::Confirm { question } => Widget::options(question, &[('n', tr!("No")), ('y', tr!("Yes"))]),
            Form::Text { question, initial, hidden } => {
                Widget { title: question, kind: Kind::Text { buffer: Buffer::new(&initial), hidden } }
            }
        }
    }
}

impl Widget {
    fn options(title: String, options: &[(char, String)]) -> Self {
        let choices =
            options.iter().map(|(key, label)| Choice { label: format!("{key}  {label}"), note: String::new() });
        Widget {
            title,
            kind: Kind::Options {
                list: List::new(choices.collect()),
                keys: options.iter().map(|&(key, _)| key).collect(),
            },
        }
    }

    /// Gives the response if the key completes one. Backing out is the caller's business.
    pub fn press(&mut self, key: KeyPress) -> Option<Response> {
        match (&mut self.kind, key) {
            (Kind::Proceed, (_, code)) => return (code == KeyCode::Enter).then_some(Response::Key('y')),
            (Kind::Text { buffer, .. }, (_, KeyCode::Enter)) => return Some(Response::Text(buffer.text().into())),
            (Kind::Text { buffer, .. }, _) => buffer.press(key),
            (Kind::Options { list, keys }, (_, KeyCode::Enter)) => return Some(Response::Key(keys[list.position()])),
            (Kind::Options { keys, .. }, (KeyModifiers::NONE, KeyCode::Char(c))) => {
                let offered = |c: char| keys.iter().copied().find(|key| key.eq_ignore_ascii_case(&c));
                // "Sí" starts with an s.
                return offered(c).or(offered('y').filter(|_| c.eq_ignore_ascii_case(&'s'))).map(Response::Key);
            }
            (Kind::Options { list, .. }, _) => drop(list.press(key)),
            (Kind::Picker { list, matching, .. }, (_, KeyCode::Enter)) => {
                return matching.get(list.position()).map(|&index| Response::Chosen(index));
            }
            (Kind::Picker { list, matching, can_delete: true, .. }, (KeyModifiers::CONTROL, KeyCode::Char('d'))) => {
                return matching.get(list.position()).map(|&index| Response::Delete(index));
            }
            (Kind::Picker { list, query, .. }, _) => {
                if !list.press(key) {
                    query.press(key);
                    self.search();
                }
            }
        }
        None
    }

    pub fn paste(&mut self, text: &str) {
        if let Kind::Text { buffer, .. } | Kind::Picker { query: buffer, .. } = &mut self.kind {
            buffer.insert(&text.trim().replace(['\r', '\n'], " "));
            self.search();
        }
    }

    fn search(&mut self) {
        if let Kind::Picker { all, matching, list, query, .. } = &mut self.kind {
            *matching = fuzzy(query.text(), all.iter().map(|choice| format!("{} {}", choice.label, choice.note)));
            *list = List::new(matching.iter().map(|&index| all[index].clone()).collect());
        }
    }

    pub fn view(&self, width: usize, height: usize) -> Live {
        let mut live = Live { lines: Line::new(BOLD, &self.title).wrapped(width, &Line::default()), cursor: None };
        let room = height.saturating_sub(live.lines.len() + 2).max(1);
        let hint = match &self.kind {
            Kind::Proceed => return live,
            Kind::Picker { list, query, can_delete, matching, .. } => {
                live.append(query.view(Line::new(DIM, tr!("Search: ")), width, 1, None));
                live.lines.extend(list.lines(width, room.min(10)));
                live.lines.extend(matching.is_empty().then(|| Line::new(DIM, tr!("  Nothing matches"))));
                if *can_delete {
                    tr!("Enter chooses · Ctrl-D deletes · Esc cancels")
                } else {
                    tr!("Enter chooses · Esc cancels")
                }
            }
            Kind::Options { list, .. } => {
                live.lines.extend(list.lines(width, room));
                tr!("Press a letter or Enter · Esc cancels")
            }
            Kind::Text { buffer, hidden } => {
                live.append(buffer.view(Line::new(ACCENT, "❯ "), width, room, hidden.then_some("•")));
                tr!("Enter accepts · Esc cancels")
            }
        };
        live.lines.push(Line::new(
            DIM,
            if hint.chars().count() > width { hint.split_once(" · ").unwrap_or_default().1 } else { &hint },
        ));
        live
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_input_shows_none_of_what_it_gives() {
        let mut widget = Widget::from(Form::Text { question: "Key".into(), initial: String::new(), hidden: true });
        widget.paste("sk-sécret\n");
        widget.press((KeyModifiers::NONE, KeyCode::Backspace));
        let view = widget.view(40, 10);
        assert_eq!((view.lines[1].text().as_str(), view.cursor), ("❯ ••••••••", Some((1, 10))));
        assert_eq!(widget.press((KeyModifiers::NONE, KeyCode::Enter)), Some(Response::Text("sk-sécre".into())));
    }
}
