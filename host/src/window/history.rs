//! Between the stored history and a provider. A request is valid for its provider whoever wrote the
//! earlier messages, and the same history always gives the same request.

use std::collections::{HashMap, HashSet};

use super::measure::Bounds;
use crate::conversation::{Block, Image, Issuer, Message, Role, ToolCall};
use crate::plugins::chat;
use crate::providers::Model;
use crate::store::Conversation;

/// The strictest limits among the services, so that history can move between them.
const MAX_ID: usize = 40;
const MAX_NAME: usize = 64;
const MAX_IMAGES: usize = 100;
const MAX_IMAGE_BYTES: usize = 20_000_000;
const TOO_MANY_IMAGES: &str = "[An image is left out here, to make room for later ones.]";
const REPEATED: &str = "[Unchanged: the same as an earlier result above]";
const NO_VISION: &str = "[An image is left out here, because this model cannot see images.]";

pub fn request(conversation: &Conversation, model: &Model, model_info: chat::ModelInfo) -> chat::Request {
    let mut messages: Vec<chat::Message> = Vec::new();
    let (mut renamed, images_from) = (HashMap::new(), first_with_images(conversation));
    let (bounds, mut shown) = (Bounds::of(conversation.messages()), Vec::new());
    for (position, message) in conversation.messages().iter().enumerate().skip(bounds.start) {
        let is_own = message.issuer.as_ref() == Some(&model.issuer);
        let replays = is_own && position >= conversation.replay_from().max(bounds.unchanged_from);
        if !is_own {
            let misfits = message.calls().enumerate().filter(|(_, call)| portable(&call.id, MAX_ID) != call.id);
            renamed.extend(misfits.map(|(index, call)| (call.id.as_str(), format!("moved_{position}_{index}"))));
        }
        // Services reject reasoning that led to nothing, as after a cut or a cancel.
        let is_idle = |block: &Block| {
            matches!(block, Block::Thinking { .. }) || block.as_text().is_some_and(|text| text.trim().is_empty())
        };
        let end = message.blocks.iter().rposition(|block| !is_idle(block)).map_or(0, |last| last + 1);
        let blindness = if !model_info.accepts_images {
            Some(NO_VISION)
        } else {
            (position < images_from).then_some(TOO_MANY_IMAGES)
        };
        let stand_in = message.results().next().and_then(|result| match () {
            () if bounds.clears(position, result) => {
                Some(format!("[Cleared to make room. Read result:{position} to see it again]"))
            }
            () if result.is_repeat && shown.contains(&&result.text) => Some(REPEATED.into()),
            () => {
                shown.push(&result.text);
                None
            }
        });
        let blocks = message.blocks[..end]
            .iter()
            .filter_map(|block| outgoing(block, replays, &renamed, blindness, stand_in.as_ref()));
        let role = if message.role == Role::Assistant { chat::Role::Assistant } else { chat::Role::User };
        match messages.last_mut() {
            Some(last) if last.role == role => last.blocks.extend(blocks),
            _ => messages
                .extend(Some(chat::Message { role, blocks: blocks.collect() }).filter(|new| !new.blocks.is_empty())),
        }
    }
    let tools = conversation.heading.tools.iter().cloned();
    chat::Request {
        account: model.account.for_plugin(),
        effort: model.effort().map(Into::into),
        model: model.issuer.model.clone(),
        model_info,
        known_tokens: conversation.messages()[bounds.unchanged_from..]
            .iter()
            .rev()
            .find_map(|message| message.own_usage())
            .map_or(0, |usage| usage.input),
        conversation_id: conversation.id.clone(),
        system: conversation.heading.system_prompt.clone(),
        tools: tools
            .map(|tool| chat::Tool { name: tool.name, description: tool.description, schema: tool.schema })
            .collect(),
        messages,
    }
}

/// The position from which images fit in one request. Older ones are left out.
fn first_with_images(conversation: &Conversation) -> usize {
    let (mut count, mut bytes) = (0, 0);
    let overflows = conversation.messages().iter().rposition(|message| {
        let attached =
            message.blocks.iter().filter_map(|block| if let Block::Image(image) = block { Some(image) } else { None });
        for image in attached.chain(message.results().flat_map(|result| &result.images)) {
            (count, bytes) = (count + 1, bytes + image.base64.len());
        }
        count > MAX_IMAGES || bytes > MAX_IMAGE_BYTES
    });
    overflows.map_or(0, |position| position + 1)
}

/// `blindness` is what stands in for images, if they cannot be sent, and `stand_in` for a result.
fn outgoing(
    block: &Block,
    replays: bool,
    renamed: &HashMap<&str, String>,
    blindness: Option<&str>,
    stand_in: Option<&String>,
) -> Option<chat::Block> {
    let kept = |replay: &Option<String>| replay.as_ref().filter(|_| replays).cloned();
    let id = |id: &String| renamed.get(id.as_str()).unwrap_or(id).clone();
    let image = |image: &Image| chat::Image { media_type: image.media_type.clone(), base64: image.base64.clone() };
    Some(match block {
        Block::Text { text, .. } if text.trim().is_empty() => return None,
        Block::Text { text, replay } => chat::Block::Text(chat::Text { text: text.clone(), replay: kept(replay) }),
        Block::Thinking { .. } if !replays => return None,
        Block::Thinking { text, replay } => {
            chat::Block::Thinking(chat::Text { text: text.clone(), replay: replay.clone() })
        }
        Block::Image(picture) => match blindness {
            Some(note) => chat::Block::Text(chat::Text { text: note.into(), replay: None }),
            None => chat::Block::Image(image(picture)),
        },
        Block::ToolCall(call) => chat::Block::ToolCall(chat::ToolCall {
            id: id(&call.id),
            name: portable(&call.name, MAX_NAME),
            arguments: call.valid_arguments().unwrap_or("{}").into(),
            replay: kept(&call.replay),
        }),
        Block::ToolResult(result) => {
            let note = blindness.filter(|_| !result.images.is_empty());
            chat::Block::ToolResult(chat::ToolResult {
                call_id: id(&result.call_id),
                text: [stand_in.unwrap_or(&result.text)]
                    .into_iter()
                    .chain(&result.notes)
                    .map(String::as_str)
                    .chain(note)
                    .collect::<Vec<_>>()
                    .join("\n\n"),
                images: result.images.iter().filter(|_| note.is_none() && stand_in.is_none()).map(image).collect(),
                is_error: result.is_error,
            })
        }
    })
}

fn portable(name: &str, limit: usize) -> String {
    let name = if name.is_empty() { "_" } else { name };
    name.chars().take(limit).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

/// A reply as it is stored. Calls get ids that are unique in the conversation, as some servers
/// send none and some repeat theirs.
pub fn message_from(reply: chat::Reply, issuer: &Issuer, conversation: &Conversation) -> Message {
    let earlier = conversation.messages().iter().flat_map(|message| message.calls());
    let earlier: HashSet<&str> = earlier.map(|call| call.id.as_str()).collect();
    let (mut seen, usage) = (HashSet::new(), Some(Model::usage_of(&reply)));
    let (position, count) = (conversation.messages().len(), reply.blocks.len());
    let blocks = reply.blocks.into_iter().enumerate().filter_map(|(index, block)| match block {
        chat::Block::Text(chat::Text { text, replay }) => Some(Block::Text { text, replay }),
        chat::Block::Thinking(chat::Text { text, replay }) => Some(Block::Thinking { text, replay }),
        chat::Block::ToolCall(chat::ToolCall { mut id, name, mut arguments, replay }) => {
            if id.is_empty() || earlier.contains(id.as_str()) || !seen.insert(id.clone()) {
                id = format!("call_{position}_{index}_{:04x}", fastrand::u16(..));
            }
            // No arguments mean an empty object, unless the reply was cut before they began.
            let was_cut = reply.stop == chat::Stop::Cut && index + 1 == count;
            if matches!(arguments.trim(), "" | "null") && !was_cut {
                arguments = "{}".into();
            }
            Some(Block::ToolCall(ToolCall { id, name, arguments, replay }))
        }
        chat::Block::Image(_) | chat::Block::ToolResult(_) => None,
    });
    Message { issuer: Some(issuer.clone()), usage, ..Message::new(Role::Assistant, blocks.collect()) }
}
