//! Plain types for messages, events and usage.

mod attachment;
mod check;
mod event;
mod mentions;
mod message;
mod output;
mod question;
pub mod text;
mod tool_result;

pub use attachment::{Attachment, AttachmentKind};
pub use check::Check;
pub use event::{AgentEvent, Approval, Events, Failover, Progress, Retry};
pub use mentions::mentions;
pub use message::{Block, Cut, Image, Input, Issuer, Message, Role, Source, ToolCall, ToolDefinition, Upload, Usage};
pub use output::Output;
pub use question::{Answer, ConsentQuestion, Inquiry, InquiryOption, Question};
pub use tool_result::{CommandEnding, Detail, Failure, SKILL_TOOL, Todo, TodoStatus, ToolResult};

/// Locks a mutex. A panic elsewhere costs one call, so what it left behind is still used.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
