//! Plain types for messages, events and usage.

mod event;
mod message;
pub mod text;

pub use event::{Answer, Approval, Event, Events, Failover, Progress, Question, Retry, USER_SAID_NO};
pub use message::{
    Block, Cut, Detail, Image, Input, Issuer, Message, Role, Todo, TodoStatus, ToolCall, ToolDefinition, ToolResult,
    Usage,
};

/// Locks a mutex. A panic elsewhere costs one call, so what it left behind is still used.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
