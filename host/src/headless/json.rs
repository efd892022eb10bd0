//! The objects of `--output-format json` and `stream-json`, as `docs/headless.md` describes them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::conversation::{Block, ConsentQuestion, Failover, Message, Retry, Role, ToolCall, Usage};
use crate::session::{Event, FailureCause, TurnEnding, TurnResult};
use crate::store::Route;

pub fn start(id: &str, route: &Route) -> Value {
    json!({ "type": "start", "session_id": id, "provider": route.provider, "profile": route.profile, "model": route.model })
}

pub fn event(event: &Event) -> Option<Value> {
    match event {
        Event::TextDelta(text) => Some(json!({ "type": "text_delta", "text": text })),
        Event::ThinkingDelta(text) => Some(json!({ "type": "thinking_delta", "text": text })),
        Event::Retrying(Retry { reason, attempt, of, delay }) => {
            Some(json!({ "type": "retry", "reason": reason, "attempt": attempt, "of": of, "delay_ms": delay.as_millis() }))
        }
        Event::Failover(Failover { reason, from, to, model }) => {
            Some(json!({ "type": "failover", "reason": reason, "from": from, "to": to, "model": model }))
        }
        Event::Subagent(agent) => Some(json!({
            "type": "subagent", "session_id": agent.id, "task": agent.label(), "activity": agent.activity, "num_turns": agent.steps,
            "usage": usage(agent.usage), "total_cost_usd": agent.usage.cost, "done": agent.is_done,
        })),
        Event::Stored { message, .. } if message.role == Role::Assistant => Some(assistant(message)),
        Event::Stored { message, .. } => message.results().next().map(|result| {
            json!({ "type": "tool_result", "id": result.call_id, "name": result.tool, "text": result.text, "is_error": result.is_error() })
        }),
        _ => None,
    }
}

pub fn result(outcome: &TurnResult, id: Option<&str>, took: Duration, refused: &[ConsentQuestion]) -> Value {
    let (subtype, error) = match &outcome.ending {
        TurnEnding::Done | TurnEnding::HandedOff(_) => ("success", None),
        TurnEnding::Interrupted => ("interrupted", None),
        TurnEnding::OutOfSteps => ("error_max_turns", None),
        TurnEnding::Failed(error) if outcome.cause == Some(FailureCause::OverBudget) => {
            ("error_max_budget_usd", Some(error))
        }
        TurnEnding::Failed(error) => ("error", Some(error)),
    };
    let refused =
        refused.iter().map(|question| json!({ "name": question.tool, "subject": question.subject, "rule": question.rule.as_deref().unwrap_or_default() }));
    let mut object = json!({
        "type": "result",
        "subtype": subtype,
        "is_error": subtype != "success",
        "error": error,
        "result": outcome.answer,
        "stop_reason": outcome.stop_word,
        "session_id": id,
        "num_turns": outcome.steps,
        "duration_ms": took.as_millis(),
        "usage": usage(outcome.usage),
        "total_cost_usd": outcome.usage.cost,
        "permission_denials": refused.collect::<Value>(),
    });
    if let Some(answer) = &outcome.result {
        object["structured_output"] = answer.clone();
    }
    object
}

fn assistant(message: &Message) -> Value {
    let thinking = message.blocks.iter().filter_map(|block| match block {
        Block::Thinking { text, .. } if !text.is_empty() => Some(text.as_str()),
        _ => None,
    });
    json!({
        "type": "assistant",
        "text": message.text(),
        "thinking": thinking.collect::<Vec<_>>().join("\n\n"),
        "tool_calls": message.calls().map(call).collect::<Value>(),
        "usage": usage(message.usage.unwrap_or_default()),
    })
}

fn call(call: &ToolCall) -> Value {
    match serde_json::from_str::<Value>(&call.arguments) {
        Ok(arguments) => json!({ "id": call.id, "name": call.name, "arguments": arguments }),
        Err(_) => json!({ "id": call.id, "name": call.name, "arguments": null, "raw_arguments": call.arguments }),
    }
}

fn usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read_tokens": usage.cache_read,
        "cache_write_tokens": usage.cache_write,
    })
}
