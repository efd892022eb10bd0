//! Turns the stored history into a request. The request is valid for its provider whoever wrote the earlier messages,
//! and the same history always gives the same request.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::measure::Bounds;
use super::repair::transcribed;
use crate::conversation::{Block, Image, Issuer, Message, Role, ToolCall, ToolDefinition, ToolResult};
use crate::plugins::chat;
use crate::providers::Model;
use crate::store::{Conversation, Repair};

/// These are the strictest limits among the services, so that history can move between them.
const MAX_ID: usize = 40;
const MAX_NAME: usize = 64;
const MAX_IMAGES: usize = 100;
const MAX_IMAGE_BYTES: usize = 20_000_000;
const TOO_MANY_IMAGES: &str = "[An image is left out here, to make room for later ones.]";
const REPEATED: &str = "[Unchanged: the same as an earlier result above]";
const REJECTED_IMAGE: &str = "[An image is left out here, because the service would not take it.]";
const NO_VISION: &str = "[An image is left out here, because this model cannot see images.]";

/// The model that a history is sent to.
struct Recipient<'a> {
    issuer: &'a Issuer,
    accepts_images: bool,
    /// The service has rejected the opaque data of the messages before this position.
    replay_from: usize,
    repair: Repair,
}

/// What converting one message needs to know of those before it.
struct Converter<'a> {
    recipient: Recipient<'a>,
    bounds: Bounds,
    /// The position of the oldest message whose images still fit.
    images_from: usize,
    /// The new id of each call whose own id this service might reject.
    renamed_calls: HashMap<&'a str, String>,
    /// The results that are in the request in full.
    sent_results: Vec<&'a str>,
}

/// What decides how the messages of a history are sent. While it stays the same, so does each one that is not the last.
#[derive(PartialEq)]
pub(super) struct Shape {
    bounds: Bounds,
    images_from: usize,
    replay_from: usize,
    repair: Repair,
}

impl Shape {
    pub fn of(conversation: &Conversation) -> Shape {
        let history = conversation.messages();
        Shape {
            bounds: Bounds::of(history),
            images_from: first_with_images(history),
            replay_from: conversation.replay_from(),
            repair: conversation.repair,
        }
    }
}

/// A request for the whole window.
pub fn request(conversation: &Conversation, model: &Model, model_info: chat::ModelInfo) -> chat::Request {
    request_from(0, conversation, model, model_info).0
}

/// A request without the messages before `first`, and the position in the history at which each of its own begins.
pub(super) fn request_from(
    first: usize,
    conversation: &Conversation,
    model: &Model,
    model_info: chat::ModelInfo,
) -> (chat::Request, Vec<usize>) {
    let history = conversation.messages();
    let recipient = Recipient {
        issuer: &model.issuer,
        accepts_images: model_info.accepts_images,
        replay_from: conversation.replay_from(),
        repair: conversation.repair,
    };
    let (messages, positions) = convert(history, first, recipient);
    let unchanged = &history[Bounds::of(history).unchanged_from..];
    let last_usage = unchanged.iter().rev().find_map(|message| message.own_usage());
    let tools = tools_for(model, &conversation.heading.tools).into_iter();
    let request = chat::Request {
        account: model.account.for_plugin(),
        effort: model.effort().map(Into::into),
        model: model.issuer.model.clone(),
        model_info,
        known_tokens: last_usage.map_or(0, |usage| usage.input),
        conversation_id: conversation.id.clone(),
        system: conversation.heading.system_prompt.clone(),
        tools: tools
            .map(|tool| chat::Tool { name: tool.name, description: tool.description, schema: tool.schema })
            .collect(),
        messages,
    };
    (request, positions)
}

/// The list is the same at each step for one model, which is all that a cache or a signature needs.
fn tools_for(model: &Model, listed: &[ToolDefinition]) -> Vec<ToolDefinition> {
    let mut tools = listed.to_vec();
    if let Some(edit) = tools.iter_mut().find(|tool| tool.name == "Edit" && model.takes_patches()) {
        *edit = ToolDefinition::patch();
        tools.retain(|tool| tool.name != "Write");
    }
    tools
}

/// Neighbouring messages of one role become one, as services want the roles to alternate.
fn convert(history: &[Arc<Message>], first: usize, recipient: Recipient) -> (Vec<chat::Message>, Vec<usize>) {
    let mut converter = Converter {
        recipient,
        bounds: Bounds::of(history),
        images_from: first_with_images(history),
        renamed_calls: HashMap::new(),
        sent_results: Vec::new(),
    };
    let mut messages: Vec<chat::Message> = Vec::new();
    let mut positions = Vec::new();
    for (position, message) in history.iter().enumerate().skip(converter.bounds.start) {
        if position < first {
            converter.pass_over(message, position);
            continue;
        }
        let mut blocks = converter.blocks_of(message, position);
        let is_transcribed = position < converter.recipient.repair.transcribed_before;
        if is_transcribed {
            blocks = blocks.into_iter().filter_map(|block| transcribed(block, message.role)).collect();
        }
        let role =
            if message.role == Role::Assistant && !is_transcribed { chat::Role::Assistant } else { chat::Role::User };
        match messages.last_mut() {
            Some(last) if last.role == role => last.blocks.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => {
                messages.push(chat::Message { role, blocks });
                positions.push(position);
            }
        }
    }
    (messages, positions)
}

impl<'a> Converter<'a> {
    /// Takes note of a message that the service gets from an earlier encoding.
    fn pass_over(&mut self, message: &'a Message, position: usize) {
        for result in message.results() {
            if !self.bounds.clears(position, result) {
                self.sent_results.push(&result.text);
            }
        }
    }

    fn blocks_of(&mut self, message: &'a Message, position: usize) -> Vec<chat::Block> {
        let is_own = message.issuer.as_ref() == Some(self.recipient.issuer);
        if !is_own {
            for (index, call) in message.calls().enumerate() {
                if portable(&call.id, MAX_ID) != call.id {
                    self.renamed_calls.insert(&call.id, format!("moved_{position}_{index}"));
                }
            }
        }
        let may_replay = is_own && position >= self.recipient.replay_from.max(self.bounds.unchanged_from);
        // Services reject reasoning that led to nothing, as after a cut or a cancel.
        let is_idle = |block: &Block| {
            matches!(block, Block::Thinking { .. }) || block.as_text().is_some_and(|text| text.trim().is_empty())
        };
        let end = message.blocks.iter().rposition(|block| !is_idle(block)).map_or(0, |last| last + 1);
        message.blocks[..end].iter().filter_map(|block| self.block(block, position, may_replay)).collect()
    }

    fn block(&mut self, block: &'a Block, position: usize, may_replay: bool) -> Option<chat::Block> {
        let replayed = |replay: &Option<String>| if may_replay { replay.clone() } else { None };
        Some(match block {
            Block::Text { text, .. } if text.trim().is_empty() => return None,
            Block::Text { text, replay } => {
                chat::Block::Text(chat::Text { text: text.clone(), replay: replayed(replay) })
            }
            Block::Attachment(attachment) => plain_text(attachment.text())?,
            Block::Thinking { .. } if !may_replay => return None,
            Block::Thinking { text, replay } => {
                chat::Block::Thinking(chat::Text { text: text.clone(), replay: replay.clone() })
            }
            Block::Image(image) => match self.image_placeholder(position) {
                Some(placeholder) => plain_text(placeholder.into())?,
                None => chat::Block::Image(outgoing_image(image)),
            },
            Block::ToolCall(call) => chat::Block::ToolCall(chat::ToolCall {
                id: self.call_id(&call.id),
                name: portable(&call.name, MAX_NAME),
                arguments: call.valid_arguments().unwrap_or("{}").into(),
                replay: replayed(&call.replay),
            }),
            Block::ToolResult(result) => chat::Block::ToolResult(self.result(result, position)),
        })
    }

    fn result(&mut self, result: &'a ToolResult, position: usize) -> chat::ToolResult {
        let mut images = Vec::new();
        let placeholder = self.image_placeholder(position);
        let mut text = if self.bounds.clears(position, result) {
            format!("[Cleared to make room. Read result:{position} to see it again]")
        } else if result.is_repeat && self.sent_results.contains(&result.text.as_str()) {
            REPEATED.into()
        } else {
            self.sent_results.push(&result.text);
            if placeholder.is_none() {
                images.extend(result.images.iter().map(outgoing_image));
            }
            result.text.clone()
        };
        for note in &result.notes {
            text += "\n\n";
            text += &note.text();
        }
        if let Some(placeholder) = placeholder
            && !result.images.is_empty()
        {
            text += "\n\n";
            text += placeholder;
        }
        chat::ToolResult { call_id: self.call_id(&result.call_id), text, images, is_error: result.is_error() }
    }

    fn call_id(&self, id: &str) -> String {
        self.renamed_calls.get(id).map_or(id, String::as_str).into()
    }

    /// What is sent in place of a message's images, if they cannot be.
    fn image_placeholder(&self, position: usize) -> Option<&'static str> {
        if position < self.recipient.repair.images_from {
            Some(REJECTED_IMAGE)
        } else if self.recipient.accepts_images {
            (position < self.images_from).then_some(TOO_MANY_IMAGES)
        } else {
            Some(NO_VISION)
        }
    }
}

/// Services reject a blank text.
fn plain_text(text: String) -> Option<chat::Block> {
    (!text.trim().is_empty()).then_some(chat::Block::Text(chat::Text { text, replay: None }))
}

fn outgoing_image(image: &Image) -> chat::Image {
    chat::Image { media_type: image.media_type.clone(), base64: image.base64.clone() }
}

/// The position from which images fit in one request. Older ones are left out.
fn first_with_images(history: &[Arc<Message>]) -> usize {
    let mut count = 0;
    let mut bytes = 0;
    for (position, message) in history.iter().enumerate().rev() {
        for image in message.images() {
            count += 1;
            bytes += image.base64.len();
        }
        if count > MAX_IMAGES || bytes > MAX_IMAGE_BYTES {
            return position + 1;
        }
    }
    0
}

/// A form of a name or an id that every service accepts.
fn portable(name: &str, limit: usize) -> String {
    let name = if name.is_empty() { "_" } else { name };
    name.chars().take(limit).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

/// A reply as it is stored. Calls get ids that are unique in the conversation, as some servers send none and some repeat
/// theirs.
pub fn message_from(reply: chat::Reply, issuer: &Issuer, history: &[Arc<Message>]) -> Message {
    let usage = Model::usage_of(&reply);
    let is_earlier = |id: &str| history.iter().flat_map(|message| message.calls()).any(|call| call.id == id);
    let mut seen = HashSet::new();
    let count = reply.blocks.len();
    let mut blocks = Vec::new();
    for (index, block) in reply.blocks.into_iter().enumerate() {
        blocks.push(match block {
            chat::Block::Text(chat::Text { text, replay }) => Block::Text { text, replay },
            chat::Block::Thinking(chat::Text { text, replay }) => Block::Thinking { text, replay },
            chat::Block::ToolCall(chat::ToolCall { mut id, name, mut arguments, replay }) => {
                if id.is_empty() || is_earlier(&id) || !seen.insert(id.clone()) {
                    id = format!("call_{}_{index}_{:04x}", history.len(), fastrand::u16(..));
                }
                // No arguments mean an empty object, unless the reply was cut before they began.
                let was_cut = reply.stop == chat::Stop::Cut && index + 1 == count;
                if matches!(arguments.trim(), "" | "null") && !was_cut {
                    arguments = "{}".into();
                }
                Block::ToolCall(ToolCall { id, name, arguments, replay })
            }
            chat::Block::Image(_) | chat::Block::ToolResult(_) => continue,
        });
    }
    Message { issuer: Some(issuer.clone()), usage: Some(usage), ..Message::new(Role::Assistant, blocks) }
}

#[cfg(test)]
mod tests {
    use super::super::examples::*;
    use super::*;
    use crate::conversation::{Attachment, Cut};

    /// One line for each message that is sent, with its blocks.
    fn sent(history: Vec<Message>, accepts_images: bool, replay_from: usize) -> Vec<String> {
        let replay = |replay: &Option<String>| replay.as_ref().map(|data| format!("#{data}")).unwrap_or_default();
        let block = |block: &chat::Block| match block {
            chat::Block::Text(text) => format!("{}{}", text.text, replay(&text.replay)),
            chat::Block::Thinking(text) => format!("thinks{}", replay(&text.replay)),
            chat::Block::Image(_) => "image".into(),
            chat::Block::ToolCall(call) => format!("{} {} {}", call.id, call.name, call.arguments),
            chat::Block::ToolResult(result) => format!("{} gave {}", result.call_id, result.text),
        };
        let (messages, _) = convert(
            &shared(history),
            0,
            Recipient { issuer: &issuer("ours"), accepts_images, replay_from, repair: Repair::default() },
        );
        messages.iter().map(|message| message.blocks.iter().map(block).collect::<Vec<_>>().join(" | ")).collect()
    }

    fn thinking() -> Block {
        Block::Thinking { text: "hm".into(), replay: Some("signed".into()) }
    }

    fn image() -> Block {
        Block::Image(Image { media_type: "image/png".into(), base64: "AAAA".into() })
    }

    #[test]
    fn a_history_is_made_valid_for_whoever_gets_it() {
        let repeat = |id| changed_result(id, "same", |result| result.is_repeat = true);
        let noted = changed_result("a", "ok", |result| result.notes.push(Attachment::titled("Hook", "words")));
        let cases: [(&str, Vec<Message>, &[&str]); 9] = [
            (
                "own reasoning",
                vec![user("Go"), reply("ours", [thinking(), Block::text("Hi")])],
                &["Go", "thinks#signed | Hi"],
            ),
            ("another's reasoning", vec![user("Go"), reply("theirs", [thinking(), Block::text("Hi")])], &["Go", "Hi"]),
            (
                "reasoning alone",
                vec![user("Go"), reply("ours", [thinking(), Block::text(" ")]), user("On")],
                &["Go | On"],
            ),
            (
                "another's odd id",
                vec![user("Go"), reply("theirs", [call("a.b:1", "mcp.find", "{}")]), result("a.b:1", "ok")],
                &["Go", "moved_1_0 mcp_find {}", "moved_1_0 gave ok"],
            ),
            (
                "own odd id",
                vec![reply("ours", [call("a.b", "Read", "{}")]), result("a.b", "ok")],
                &["a.b Read {}", "a.b gave ok"],
            ),
            ("broken arguments", vec![reply("ours", [call("a", "", "{\"cut")])], &["a _ {}"]),
            (
                "a repeat",
                vec![result("a", "same"), repeat("b")],
                &["a gave same | b gave [Unchanged: the same as an earlier result above]"],
            ),
            (
                "a repeat whose original is gone",
                vec![result("a", "same"), cut(Cut::Everything), repeat("b")],
                &["b gave same"],
            ),
            ("a note", vec![noted], &["a gave ok\n\n[Hook]\nwords"]),
        ];
        for (name, history, expected) in cases {
            assert_eq!(sent(history, true, 0), expected, "{name}");
        }
    }

    #[test]
    fn signatures_from_before_a_change_to_the_history_are_not_sent() {
        let answer = || reply("ours", [thinking(), Block::text("Hi")]);
        assert_eq!(sent(vec![answer(), user("On"), answer()], true, 1), ["Hi", "On", "thinks#signed | Hi"]);
        let cleared = vec![answer(), result("a", &"long ".repeat(100)), cut(Cut::ResultsBefore(2)), answer()];
        let marker = "a gave [Cleared to make room. Read result:1 to see it again]";
        assert_eq!(sent(cleared, true, 0), ["Hi", marker, "thinks#signed | Hi"]);
    }

    #[test]
    fn images_that_cannot_be_sent_leave_a_word() {
        let with_images = |count| Message::new(Role::User, (0..count).map(|_| image()).collect());
        assert_eq!(sent(vec![with_images(1)], false, 0), [NO_VISION]);
        let lines = sent(vec![with_images(1), reply("ours", [Block::text("Seen")]), with_images(MAX_IMAGES)], true, 0);
        assert!(lines[0] == TOO_MANY_IMAGES && lines[2].matches("image").count() == MAX_IMAGES);
    }
}
