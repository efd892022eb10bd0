//! A tool through which an agent must end its turn, so that its result is data and not prose.

use std::sync::Arc;

use anyhow::Result;
use context_language::{ensure, message};
use serde_json::Value;

use crate::access::Access;
use crate::conversation::{Attachment, Message, Role, ToolCall, ToolDefinition};
use crate::tools::{Action, ToolOutput};

const MOST_TRIES: u32 = 3;

type Validator = Arc<dyn Fn(&Value) -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub struct ResultTool {
    pub definition: ToolDefinition,
    validate: Validator,
}

/// How the latest reply stands with the tool.
pub(super) enum Delivery {
    Made(Value),
    /// The model is still at work.
    NotYet,
    /// It stopped without the call, or the call was refused for this reason.
    Missed(context_language::Message),
}

impl ResultTool {
    /// The error of `validate` tells the model what to change.
    pub fn new(
        name: &str,
        description: &str,
        schema: &Value,
        validate: impl Fn(&Value) -> Result<()> + Send + Sync + 'static,
    ) -> ResultTool {
        let definition =
            ToolDefinition { name: name.into(), description: description.into(), schema: schema.to_string() };
        ResultTool { definition, validate: Arc::new(validate) }
    }

    pub(super) fn prepare(&self, arguments: &str) -> Result<Action> {
        (self.validate)(&serde_json::from_str(arguments)?)?;
        let recorded = ToolOutput { text: "Recorded.".into(), ..ToolOutput::default() };
        Ok(Action::new(String::new(), Access::Internal, async |_| Ok(recorded)))
    }

    /// It reads only what is stored, so a turn that is taken up again gives the same result. `arguments_of` mends a call.
    pub(super) fn delivery(&self, messages: &[Arc<Message>], arguments_of: impl Fn(&ToolCall) -> String) -> Delivery {
        let answered = messages.iter().rev().take_while(|message| message.role == Role::Tool).count();
        let Some(reply) = messages.iter().nth_back(answered).filter(|message| message.role == Role::Assistant) else {
            return Delivery::NotYet;
        };
        let results: Vec<_> =
            messages[messages.len() - answered..].iter().flat_map(|message| message.results()).collect();
        let Some((call, own)) =
            reply.calls().zip(&results).filter(|(_, result)| result.tool == self.definition.name).last()
        else {
            return if results.is_empty() { Delivery::Missed(message!("it was not called")) } else { Delivery::NotYet };
        };
        if own.is_error() {
            return Delivery::Missed(own.text.clone().into());
        }
        // The model gave its result before it could know that another call would fail.
        if results.iter().any(|result| result.is_error()) {
            return Delivery::Missed(message!("another call in the same reply failed"));
        }
        serde_json::from_str(&arguments_of(call)).map_or(Delivery::NotYet, Delivery::Made)
    }

    /// What the model is told after its `misses`th miss. It fails if that was the last try.
    pub(super) fn reminder(&self, reason: &context_language::Message, misses: u32) -> Result<Attachment> {
        let name = &self.definition.name;
        ensure!(misses < MOST_TRIES, "the model gave no usable result through {name} in {MOST_TRIES} tries: {reason}");
        Ok(self.introduction())
    }

    pub(super) fn introduction(&self) -> Attachment {
        let ToolDefinition { name, schema, .. } = &self.definition;
        Attachment::titled(&format!("Only a valid call to {name} ends this work"), format!("It takes {schema}"))
    }
}
