//! Plain types for messages, events and usage.

mod event;
mod message;
pub mod text;

pub use event::{Answer, Approval, Event, Events, Question, Retry};
pub use message::{
    Block, Detail, Image, Input, Issuer, Message, Role, Todo, TodoStatus, ToolCall, ToolDefinition, ToolResult, Usage,
};
