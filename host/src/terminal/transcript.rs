//! The conversation as lines: what is finished, for the scrollback, and what is still being written.

use std::collections::VecDeque;
use std::sync::Arc;

use anstyle::Style;
use context_language::{counted, tr};

use super::render::attachment;
use super::render::style::{ACCENT, BAD, BOLD, DIM, PLAIN};
use super::render::{Line, Markdown, tool};
use crate::conversation::AttachmentKind;
use crate::conversation::text::shorten;
use crate::conversation::{ConsentQuestion, Detail, Message, Role, ToolResult};

/// How much of a long prompt is echoed.
const ECHOED_LINES: usize = 20;
const EXPANDABLE_RESULTS: usize = 100;
/// How much of a resumed conversation is shown again.
const REPLAYED_BYTES: usize = 40_000;
/// How much of that has its code highlighted, which takes most of the time. This is about one screen.
const HIGHLIGHTED_BYTES: usize = 3000;

/// Things of one kind stand together, and a blank line parts them from the next.
#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Start,
    Calls,
    Other,
}

#[derive(Default)]
pub struct Transcript {
    pub width: usize,
    finished: Vec<Line>,
    section: Section,
    stream: Option<Stream>,
    /// The diff in the latest question, which its result need not repeat.
    approved_diff: Option<String>,
    /// The messages that hold tool results, latest first, and how many of them have been expanded since the last one.
    results: VecDeque<Arc<Message>>,
    expanded: usize,
}

struct Stream {
    markdown: Markdown,
    style: Style,
    /// Whether any of its lines are out.
    begun: bool,
}

impl Transcript {
    pub fn take_finished(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.finished)
    }

    /// The end of the answer that is being written.
    pub fn unfinished(&self) -> Vec<Line> {
        let Some(stream) = &self.stream else { return Vec::new() };
        let lines = stream.markdown.unfinished(self.width);
        let gap = (!stream.begun && !lines.is_empty()).then(Line::default);
        gap.into_iter().chain(lines.into_iter().map(|line| line.on(stream.style))).collect()
    }

    pub fn text(&mut self, text: &str) {
        self.stream(text, PLAIN);
    }

    pub fn thinking(&mut self, text: &str) {
        self.stream(text, DIM.italic());
    }

    fn stream(&mut self, text: &str, style: Style) {
        if self.stream.as_ref().is_some_and(|stream| stream.style != style) {
            self.end_stream();
        }
        let mut stream = self.stream.take().unwrap_or(Stream { markdown: Markdown::default(), style, begun: false });
        let lines = stream.markdown.push(text, self.width);
        self.continue_stream(&mut stream, lines);
        self.stream = Some(stream);
    }

    pub fn end_stream(&mut self) {
        if let Some(mut stream) = self.stream.take() {
            let lines = std::mem::take(&mut stream.markdown).finish(self.width);
            self.continue_stream(&mut stream, lines);
        }
    }

    fn continue_stream(&mut self, stream: &mut Stream, lines: Vec<Line>) {
        if !lines.is_empty() && !std::mem::replace(&mut stream.begun, true) {
            self.enter(Section::Other);
        }
        self.finished.extend(lines.into_iter().map(|line| line.on(stream.style)));
    }

    fn enter(&mut self, section: Section) {
        if self.section != Section::Start && (section != self.section || section == Section::Other) {
            self.finished.push(Line::default());
        }
        self.section = section;
    }

    /// Adds lines as a section of their own. An answer that is being written carries on after it.
    pub fn add(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.enter(Section::Other);
        self.finished.extend(lines);
        if let Some(stream) = &mut self.stream {
            stream.begun = false;
        }
    }

    pub fn note(&mut self, style: Style, text: &str) {
        self.add(self.hanging(Line::default(), Line::each_of(style, text)));
    }

    pub fn error(&mut self, text: &str) {
        self.add(self.hanging(Line::new(BAD, "✗ "), Line::each_of(BAD, text)));
    }

    /// Wraps lines under the text of the first, which follows `marker`.
    fn hanging(&self, mut marker: Line, lines: impl Iterator<Item = Line>) -> Vec<Line> {
        let indent = Line::default().padded(marker.width());
        lines
            .flat_map(|line| std::mem::replace(&mut marker, indent.clone()).join(line).wrapped(self.width, &indent))
            .collect()
    }

    pub fn echo(&mut self, text: &str) {
        let lines = text.lines().take(ECHOED_LINES).map(|line| Line::new(BOLD, shorten(line, 2000)));
        let hidden = text.lines().count().saturating_sub(ECHOED_LINES);
        let rest = (hidden > 0).then(|| Line::new(DIM, tr!("… {}", counted(hidden, "more line"))));
        self.add(self.hanging(Line::new(ACCENT, "❯ "), lines.chain(rest)));
    }

    /// Shows exactly what is being asked about, however long it is.
    pub fn question(&mut self, question: &ConsentQuestion) {
        let mut subject = Line::each_of(PLAIN, &question.subject);
        let heading =
            Line::new(ACCENT, "? ").add(BOLD, &question.tool).add(PLAIN, " ").join(subject.next().unwrap_or_default());
        let subject = subject.map(|line| Line::new(PLAIN, "  ").join(line));
        self.add([heading].into_iter().chain(subject).chain(question.diff.iter().flat_map(|diff| tool::diff(diff))));
        self.section = Section::Calls;
        self.approved_diff.clone_from(&question.diff);
    }

    /// Adds a stored message. An assistant's text has been streamed already.
    pub fn message(&mut self, message: &Arc<Message>) {
        self.end_stream();
        if let Some(words) = message.typed_words() {
            self.echo(words);
            for attachment in message.attachments() {
                if attachment.kind == AttachmentKind::OwnCommandOutput {
                    self.finished.extend(Line::each_of(PLAIN, attachment.body.as_deref().unwrap_or_default()));
                } else {
                    let label = attachment::label(&attachment.kind);
                    self.finished.extend(self.hanging(Line::new(PLAIN, "  "), Line::each_of(DIM, &label)));
                }
            }
        }
        if message.role == Role::Note && message.cut.is_none() {
            let labels: Vec<_> = message.attachments().map(|attachment| attachment::label(&attachment.kind)).collect();
            self.note(DIM, &labels.join("\n"));
        }
        for result in message.results() {
            self.result(result);
            self.results.push_front(message.clone());
            self.results.truncate(EXPANDABLE_RESULTS);
            self.expanded = 0;
        }
    }

    fn result(&mut self, result: &ToolResult) {
        self.enter(Section::Calls);
        self.finished.push(tool::headline(result, self.width));
        if self.approved_diff.take().is_none_or(|shown| result.detail != Some(Detail::Diff(shown))) {
            self.finished.extend(tool::body(result, self.width));
        }
        for note in &result.notes {
            self.finished.push(Line::new(DIM, format!("  {}", attachment::label(&note.kind))));
        }
    }

    /// Shows in full the latest result that has not been. Says whether there was one.
    pub fn expand(&mut self) -> bool {
        let Some(message) = self.results.get(self.expanded).cloned() else { return false };
        self.expanded += 1;
        self.add(message.results().flat_map(tool::expanded));
        true
    }

    /// Shows the end of a conversation that is being taken up.
    pub fn replay(&mut self, messages: &[Arc<Message>], length: usize) {
        self.results.clear();
        self.end_stream();
        let recent = latest(messages, REPLAYED_BYTES);
        let first_highlighted = recent.len() - latest(recent, HIGHLIGHTED_BYTES).len();
        if length > recent.len() {
            self.note(
                DIM,
                &tr!("… {}. /export writes them all to a file", counted(length - recent.len(), "earlier message")),
            );
        }
        for (index, message) in recent.iter().enumerate() {
            if message.role == Role::Assistant {
                if index < first_highlighted {
                    self.stream = Some(Stream { markdown: Markdown::with_plain_code(), style: PLAIN, begun: false });
                }
                self.text(&message.text());
            }
            self.message(message);
        }
    }
}

/// The fewest last messages whose text comes to `bytes`.
fn latest(messages: &[Arc<Message>], bytes: usize) -> &[Arc<Message>] {
    let mut start = messages.len();
    let mut taken = 0;
    while start > 0 && taken < bytes {
        start -= 1;
        taken += messages[start].text().len();
    }
    &messages[start..]
}
