//! Requests for the tests of the encoders.

use crate::{Account, Block, Image, Message, ModelInfo, Request, Role, Text, ToolCall, ToolResult, Value};

/// Each case has a name, messages, and what the body's field `key` must hold for them.
pub fn check_encodings<'a>(
    cases: impl IntoIterator<Item = (&'a str, Vec<Message>, Value)>,
    key: &str,
    encode: impl Fn(&Request) -> Vec<u8>,
) {
    for (name, messages, expected) in cases {
        let body: Value = serde_json::from_slice(&encode(&request(messages))).unwrap();
        assert_eq!(body[key], expected, "{name}");
    }
}

pub fn request(messages: Vec<Message>) -> Request {
    Request {
        account: Account { base_url: "http://localhost".into(), signed_in: false },
        model: "model".into(),
        effort: None,
        model_info: ModelInfo { context_window: 1000, max_output: 100, accepts_images: true },
        conversation_id: "conversation".into(),
        known_tokens: 0,
        system: "Rules".into(),
        tools: Vec::new(),
        messages,
    }
}

pub fn user(blocks: impl Into<Vec<Block>>) -> Message {
    Message { role: Role::User, blocks: blocks.into() }
}

pub fn assistant(blocks: impl Into<Vec<Block>>) -> Message {
    Message { role: Role::Assistant, blocks: blocks.into() }
}

pub fn text(text: &str) -> Block {
    Block::Text(Text { text: text.into(), replay: None })
}

pub fn thinking(replay: Option<&str>) -> Block {
    Block::Thinking(Text { text: "Hm".into(), replay: replay.map(Into::into) })
}

pub fn call(replay: Option<&str>) -> Block {
    let arguments = r#"{"path":"a"}"#.into();
    Block::ToolCall(ToolCall { id: "c1".into(), name: "Read".into(), arguments, replay: replay.map(Into::into) })
}

pub fn failure() -> Block {
    Block::ToolResult(ToolResult { call_id: "c1".into(), text: "No".into(), images: Vec::new(), is_error: true })
}

pub fn result_with_image() -> Block {
    let images = vec![Image { media_type: "image/png".into(), base64: "AAAA".into() }];
    Block::ToolResult(ToolResult { call_id: "c1".into(), text: "See".into(), images, is_error: false })
}
