//! Short ways to write the histories that this part's tests use.

use std::sync::Arc;

use crate::conversation::{Block, Cut, Issuer, Message, Role, ToolCall, ToolResult};

pub fn shared(history: Vec<Message>) -> Vec<Arc<Message>> {
    history.into_iter().map(Arc::new).collect()
}

pub fn issuer(provider: &str) -> Issuer {
    Issuer { provider: provider.into(), account: "account".into(), model: "model".into() }
}

pub fn user(words: &str) -> Message {
    Message::new(Role::User, vec![Block::text(words)])
}

pub fn reply(provider: &str, blocks: impl Into<Vec<Block>>) -> Message {
    Message { issuer: Some(issuer(provider)), ..Message::new(Role::Assistant, blocks.into()) }
}

pub fn call(id: &str, name: &str, arguments: &str) -> Block {
    Block::ToolCall(ToolCall { id: id.into(), name: name.into(), arguments: arguments.into(), replay: None })
}

pub fn result(id: &str, text: &str) -> Message {
    changed_result(id, text, |_| {})
}

pub fn changed_result(id: &str, text: &str, change: impl FnOnce(&mut ToolResult)) -> Message {
    let mut result = ToolResult { call_id: id.into(), text: text.into(), ..ToolResult::default() };
    change(&mut result);
    Message::new(Role::Tool, vec![Block::ToolResult(result)])
}

pub fn cut(cut: Cut) -> Message {
    Message { cut: Some(cut), ..Message::new(Role::Note, Vec::new()) }
}
