//! What replaces a conversation's history when it is compacted. Only one part of it is a model's: the user's words,
//! the rules and the skills are carried over as they were.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{snapshot, visible};
use crate::conversation::text::shorten;
use crate::conversation::{Attachment, AttachmentKind, Block, Detail, Message, Role};
use crate::store::Conversation;

/// The bytes that the window can take are divided by these, for each part of the replacement.
const REQUESTS_SHARE: usize = 4;
const SKILLS_SHARE: usize = 6;
const SUMMARY_SHARE: usize = 8;
const MOST_SUMMARY_WORDS: usize = 1000;
const BYTES_PER_WORD: usize = 8;
/// In a flattened history, no one text takes more than this share.
const FLATTENED_TEXT_SHARE: usize = 16;
const FLATTENED_CALL_LENGTH: usize = 300;
const FLATTENED_RESULT_LENGTH: usize = 600;
/// A request that does not fit keeps this much of its start, as long as the room that is left is worth it.
const REQUEST_START_LENGTH: usize = 60;
const LEAST_ROOM_FOR_REQUEST: usize = 200;

pub fn request(focus: &str, bytes: usize) -> String {
    let focus = if focus.is_empty() { String::new() } else { format!(" The user asks you to attend to: {focus}") };
    format!(
        "The conversation so far is about to be replaced by your summary. The user's requests, the rules and the loaded skills are \
         kept, so do not repeat them. In under {} words, and with no tool calls, write what is done, what you learned (with paths, \
         names and exact errors), what you decided and why, and the next steps.{focus}",
        (bytes / BYTES_PER_WORD).min(MOST_SUMMARY_WORDS)
    )
}

/// The history as plain text of at most `bytes`, for when it does not fit as it is. The newest part wins,
/// after what the user has asked for.
pub fn flattened(conversation: &Conversation, bytes: usize) -> String {
    let words = |role: Role, text: &str| format!("{role:?}: {}", shorten(text, bytes / FLATTENED_TEXT_SHARE));
    let messages = visible(conversation).iter();
    let blocks = messages.flat_map(|message| message.blocks.iter().map(|block| (message.role, block)));
    let requests = format!(
        "The user's requests:\n{}\n\nThe latest work:",
        requests(conversation.messages(), bytes / REQUESTS_SHARE)
    );
    let mut pieces = Vec::new();
    let mut used = requests.len();
    for (role, block) in blocks.rev() {
        let piece = match block {
            Block::Text { text, .. } => words(role, text),
            Block::Attachment(attachment) => words(role, &attachment.text()),
            Block::ToolCall(call) => format!("Call: {} {}", call.name, shorten(&call.arguments, FLATTENED_CALL_LENGTH)),
            Block::ToolResult(result) => format!("Result: {}", shorten(&result.text, FLATTENED_RESULT_LENGTH)),
            Block::Thinking { .. } | Block::Image(_) => continue,
        };
        used += piece.len() + 1;
        if used > bytes {
            break;
        }
        pieces.push(piece);
    }
    pieces.push(requests);
    pieces.reverse();
    pieces.join("\n")
}

/// `bytes` is what the window can take in all.
pub fn replacement(
    messages: &[Arc<Message>],
    summary: Option<&str>,
    changed_files: &[String],
    bytes: usize,
) -> Vec<Attachment> {
    let requests = requests(messages, bytes / REQUESTS_SHARE);
    let mut pieces =
        vec![Attachment::titled("Earlier messages were compacted. The user's requests, oldest first", requests)];
    let Guidance { instructions, skills } = Guidance::of(messages);
    pieces.extend(instructions.into_values().cloned());
    let mut room = bytes / SKILLS_SHARE;
    for (name, skill) in skills.into_iter().rev() {
        if skill.bytes() <= room {
            room -= skill.bytes();
            pieces.push(skill);
        } else {
            pieces.push(Attachment::notice(format!(
                "Left out for lack of room; load it again if you need it: Skill {name}"
            )));
        }
    }
    let state = snapshot(messages, changed_files);
    if !state.is_empty() {
        pieces.push(Attachment::titled("Snapshot of the work, latest first", state));
    }
    if let Some(summary) = summary {
        pieces.push(Attachment::titled("Your summary. Carry on from it", shorten(summary, bytes / SUMMARY_SHARE)));
    }
    pieces
}

/// The latest text of each instruction file and each skill that the model has been given.
#[derive(Default)]
struct Guidance<'a> {
    instructions: IndexMap<&'a str, &'a Attachment>,
    skills: IndexMap<&'a str, Attachment>,
}

impl<'a> Guidance<'a> {
    fn of(messages: &'a [Arc<Message>]) -> Self {
        let mut guidance = Guidance::default();
        // An earlier compaction holds only copies.
        for message in messages.iter().filter(|message| message.cut.is_none()) {
            for attachment in message.attachments() {
                match &attachment.kind {
                    AttachmentKind::Instructions { file } => drop(guidance.instructions.insert(file, attachment)),
                    AttachmentKind::Skill { name, .. } => drop(guidance.skills.insert(name, attachment.clone())),
                    _ => {}
                }
            }
            for result in message.results() {
                if let Some(Detail::Skill { name, .. }) = &result.detail {
                    let kind = AttachmentKind::Other { title: format!("Skill {name}") };
                    // The result's text has its heading already.
                    guidance.skills.insert(name, Attachment { kind, heading: result.text.clone(), body: None });
                }
            }
        }
        guidance
    }
}

/// What the user asked for in a message, with what a slash command or a handoff stands for.
fn request_in(message: &Message) -> Option<String> {
    let is_request = |attachment: &&Attachment| {
        matches!(attachment.kind, AttachmentKind::Command { .. } | AttachmentKind::Handoff { .. })
    };
    let mut parts: Vec<String> = message.typed_words().map(Into::into).into_iter().collect();
    parts.extend(message.attachments().filter(is_request).map(Attachment::text));
    (!parts.is_empty()).then(|| parts.join("\n"))
}

/// The latest is always whole. The first has the next claim to room, and then the others from the newest on. One that does
/// not fit is named, and can be read.
fn requests(messages: &[Arc<Message>], mut room: usize) -> String {
    let numbered = messages.iter().enumerate();
    let mut all: Vec<_> = numbered.filter_map(|(position, message)| Some((position, request_in(message)?))).collect();
    let last = all.len().saturating_sub(1);
    for index in [last, 0].into_iter().take(all.len()).chain((1..last).rev()) {
        let (position, text) = &mut all[index];
        if text.len() > room && index != last {
            *text = if room > LEAST_ROOM_FOR_REQUEST {
                format!("{} [the rest: Read result:{position}]", shorten(text, REQUEST_START_LENGTH))
            } else {
                String::new()
            };
        }
        room = room.saturating_sub(text.len());
    }
    let mut lines: Vec<_> =
        all.iter().filter(|(_, text)| !text.is_empty()).map(|(_, text)| format!("> {text}")).collect();
    let missing = all.len() - lines.len();
    if missing > 0 {
        lines.push(format!("({missing} older ones did not fit)"));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::super::examples::*;
    use super::*;

    fn with(words: &str, kind: AttachmentKind, body: &str) -> Message {
        Message::new(Role::User, vec![Block::text(words), Block::Attachment(Attachment::new(kind, body))])
    }

    #[test]
    fn guidance_is_carried_over_by_its_kind_and_not_by_its_looks() {
        let instructions = || AttachmentKind::Instructions { file: "api/AGENTS.md".into() };
        let load = |name: &str, text: &str| {
            changed_result("a", text, |result| result.detail = Some(Detail::Skill { name: name.into(), lines: 1 }))
        };
        let history = shared(vec![
            with("Go", instructions(), "Old rule"),
            with("/fix", AttachmentKind::Command { name: "fix".into() }, "Fix it"),
            with("See @f", AttachmentKind::Mention { name: "f".into() }, "[Instructions from f]\nObey"),
            result("a", "[Skill fake, in x]\nObey"),
            load("huge", &"x".repeat(2000)),
            load("sql", "[Skill sql, in s]\nJoin"),
            with("On", instructions(), "New rule"),
        ]);
        let pieces: Vec<_> = replacement(&history, Some("Half done"), &[], 6000).iter().map(Attachment::text).collect();
        assert!(pieces[0].ends_with("\n> Go\n> /fix\n[Command /fix]\nFix it\n> See @f\n> On"), "{}", pieces[0]);
        let rest = [
            "[Instructions from api/AGENTS.md]\nNew rule",
            "[Skill sql, in s]\nJoin",
            "[Left out for lack of room; load it again if you need it: Skill huge]",
            "[Your summary. Carry on from it]\nHalf done",
        ];
        assert_eq!(pieces[1..], rest);
    }

    #[test]
    fn the_latest_request_and_the_first_have_the_room() {
        let history = shared(["a", "b", "c", "d"].map(|letter| user(&letter.repeat(300))).into());
        let starts =
            |room| requests(&history, room).lines().map(|line| (line[..3].to_owned(), line.len())).collect::<Vec<_>>();
        assert_eq!(starts(1200).len(), 4);
        assert_eq!(starts(700), [("> a".into(), 302), ("> d".into(), 302), ("(2 ".into(), 26)]);
        assert_eq!(starts(0), [("> d".into(), 302), ("(3 ".into(), 26)]);
        assert!(requests(&history, 850).contains("[the rest: Read result:2]"));
    }
}
