use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::{Action, Builtin, ToolOutput, Workspace};
use crate::access::Access;
use crate::conversation::{Detail, Todo};

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "TodoWrite",
    description: "Show your plan for work of 3 or more steps. Send the whole list.",
    schema: r#"{"type":"object","properties":{"todos":{"type":"array","items":{"type":"object","properties":{
        "content":{"type":"string"},
        "status":{"type":"string","enum":["pending","in_progress","completed"]}
    },"required":["content","status"]}}},"required":["todos"]}"#,
    unlisted: "{}",
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    todos: Vec<Todo>,
}

/// The list needs no state of its own: the latest result in the history holds it.
fn prepare(Arguments { todos }: Arguments, _: Arc<Workspace>) -> Result<Action> {
    let done = todos.iter().filter(|todo| todo.is_done()).count();
    let progress = format!("{done} of {} done", todos.len());
    Ok(Action::new(String::new(), Access::Internal, async |_| Ok(ToolOutput::new(progress, Detail::Todos(todos)))))
}
