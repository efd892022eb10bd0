//! The tools through which a team's agents give their results.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::agent::ResultTool;
use crate::store::runs::Finding;

const MOST_RESULT_BYTES: usize = 200_000;
const MOST_OPTIONS: usize = 9;
const MOST_QUESTION_BYTES: usize = 3000;

/// A tool whose arguments are a `T` that passes `check`.
pub fn tool<T: DeserializeOwned>(
    name: &str,
    description: &str,
    schema: &Value,
    check: impl Fn(T) -> Result<()> + Send + Sync + 'static,
) -> ResultTool {
    ResultTool::new(name, description, schema, move |arguments| {
        ensure!(arguments.to_string().len() <= MOST_RESULT_BYTES, "Keep it within {MOST_RESULT_BYTES} bytes.");
        check(T::deserialize(arguments)?)
    })
}

pub fn object(properties: Value, required: &[&str]) -> Value {
    json!({ "type": "object", "properties": properties, "required": required })
}

pub fn text(description: &str) -> Value {
    json!({ "type": "string", "description": description })
}

pub fn list(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

pub fn one_of(names: &[String]) -> Value {
    json!({ "type": "string", "enum": names })
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    Done,
    Failed,
    NeedsDecision,
}

#[derive(Deserialize)]
pub struct TaskResult {
    pub status: TaskStatus,
    pub summary: String,
    #[serde(default)]
    pub options: Vec<String>,
}

pub fn finish_task() -> ResultTool {
    let status = json!({
        "type": "string",
        "enum": ["done", "failed", "needs_decision"],
        "description": "done only if the whole task works. Otherwise failed, and your changes are not applied",
    });
    let properties = json!({
        "status": status,
        "summary": text("what changed and how you checked it, or why it failed, or your question for the user"),
        "options": list(text("an answer that the user can pick")),
    });
    let schema = object(properties, &["status", "summary"]);
    tool(
        "FinishTask",
        "End your task, or ask the user for a decision. Call it alone.",
        &schema,
        |result: TaskResult| {
            ensure!(!result.summary.trim().is_empty(), "The summary is empty.");
            let bytes = result.summary.len() + result.options.concat().len();
            ensure!(
                result.status != TaskStatus::NeedsDecision
                    || result.options.len() <= MOST_OPTIONS && bytes <= MOST_QUESTION_BYTES,
                "Keep a question within {MOST_QUESTION_BYTES} bytes and {MOST_OPTIONS} options."
            );
            Ok(())
        },
    )
}

#[derive(Deserialize)]
pub struct Review {
    pub findings: Vec<Finding>,
}

pub fn submit_review() -> ResultTool {
    let finding = json!({ "place": text("path:line"), "problem": text("when it goes wrong, and how to fix it") });
    let schema = object(json!({ "findings": list(object(finding, &["place", "problem"])) }), &["findings"]);
    tool("SubmitReview", "End your review. Give no findings if the change is sound.", &schema, |_: Review| Ok(()))
}

#[derive(Deserialize)]
pub struct Ranking {
    pub ranking: Vec<Placing>,
}

#[derive(Deserialize)]
pub struct Placing {
    pub candidate: String,
    pub reason: String,
}

pub fn submit_ranking(labels: Vec<String>) -> ResultTool {
    let placing =
        json!({ "candidate": one_of(&labels), "reason": text("one sentence, with any fault that you found") });
    let schema = object(json!({ "ranking": list(object(placing, &["candidate", "reason"])) }), &["ranking"]);
    tool("SubmitRanking", "End your review with every candidate, the best first.", &schema, move |given: Ranking| {
        let is_ranked = |label: &String| given.ranking.iter().any(|placing| placing.candidate == *label);
        ensure!(
            given.ranking.len() == labels.len() && labels.iter().all(is_ranked),
            "Name each of these once: {}.",
            labels.join(", ")
        );
        Ok(())
    })
}

#[derive(Deserialize)]
pub struct Relay {
    pub reply: String,
    #[serde(default)]
    pub messages: Vec<Instruction>,
}

#[derive(Deserialize)]
pub struct Instruction {
    pub to: String,
    pub text: String,
}

pub fn relay_message(addresses: Vec<String>) -> ResultTool {
    let message = object(json!({ "to": one_of(&addresses), "text": text("what it must now do") }), &["to", "text"]);
    let properties = json!({ "reply": text("a short answer for the user"), "messages": list(message) });
    let schema = object(properties, &["reply", "messages"]);
    tool("RelayMessage", "Answer the user, and instruct the agents that it concerns.", &schema, move |relay: Relay| {
        for Instruction { to, .. } in &relay.messages {
            ensure!(addresses.contains(to), "'{to}' is not one of: {}.", addresses.join(", "));
        }
        Ok(())
    })
}
