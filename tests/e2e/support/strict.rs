//! Rejects what the real services reject.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::Wire;
use super::wire::{seal, signature};

pub fn check(wire: Wire, issuer: u16, body: &Value) -> Result<()> {
    ensure!(body["model"].is_string() && body["stream"] == true, "model and stream are required");
    ensure!(["temperature", "top_p", "top_k"].iter().all(|name| body[name].is_null()), "sampling is not supported");
    match wire {
        Wire::Messages => messages(issuer, body),
        Wire::Responses => responses(issuer, body),
        Wire::Ollama => ollama(body),
        Wire::Chat => chat(issuer, body),
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn name(value: &Value, limit: usize) -> Result<&str> {
    let text = value.as_str().unwrap_or_default();
    let fits = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    ensure!(fits && (1..=limit).contains(&text.len()), "{value} does not match ^[a-zA-Z0-9_-]{{1,{limit}}}$");
    Ok(text)
}

fn messages(issuer: u16, body: &Value) -> Result<()> {
    ensure!(
        body["max_tokens"].as_u64() > body["thinking"]["budget_tokens"].as_u64().or(Some(0)),
        "max_tokens is too low"
    );
    ensure!(body.to_string().matches(r#""cache_control":{"#).count() <= 4, "at most 4 blocks may have cache_control");
    for tool in list(&body["tools"]) {
        name(&tool["name"], 128)?;
        ensure!(tool["input_schema"]["type"] == "object", "input_schema must be an object");
    }
    let messages = list(&body["messages"]);
    let mut ids = HashSet::new();
    let mut open = Vec::new();
    ensure!(messages.len() % 2 == 1, "the conversation must end with a user message");
    for (position, message) in messages.iter().enumerate() {
        ensure!(message["role"] == ["user", "assistant"][position % 2], "roles must alternate");
        let blocks = list(&message["content"]);
        ensure!(blocks.last().is_some_and(|last| last["type"] != "thinking"), "a message is empty or ends in thinking");
        let answered: Vec<_> = blocks.iter().map_while(|block| block["tool_use_id"].as_str()).collect();
        ensure!(
            answered == std::mem::take(&mut open),
            "tool_use ids were found without tool_result blocks immediately after"
        );
        for block in &blocks[answered.len()..] {
            match block["type"].as_str().unwrap_or_default() {
                "text" => ensure!(
                    block["text"].as_str().is_some_and(|text| !text.trim().is_empty()),
                    "text must not be blank"
                ),
                "image" => ensure!(block["source"]["type"] == "base64", "bad image source"),
                "tool_use" => {
                    name(&block["name"], 128)?;
                    ensure!(block["input"].is_object(), "input must be an object");
                    ensure!(ids.insert(name(&block["id"], 64)?), "tool_use ids must be unique");
                    open.push(name(&block["id"], 64)?);
                }
                "thinking" => {
                    let due =
                        signature(issuer, body, &messages[..position], block["thinking"].as_str().unwrap_or_default());
                    let given = block["signature"].as_str().unwrap_or_default();
                    ensure!(
                        given.split('.').next() == due.split('.').next(),
                        "Invalid `signature` in `thinking` block"
                    );
                    ensure!(given == due, "this thinking block is bound to a different conversation");
                }
                other => bail!("unexpected block '{other}'"),
            }
        }
    }
    Ok(())
}

fn responses(issuer: u16, body: &Value) -> Result<()> {
    ensure!(body["store"] == false, "store must be false");
    for tool in list(&body["tools"])
        .iter()
        .flat_map(|tool| if tool["type"] == "namespace" { list(&tool["tools"]) } else { std::slice::from_ref(tool) })
    {
        name(&tool["name"], 64)?;
        ensure!(tool["type"] == "function" && tool["parameters"]["type"] == "object", "bad tool");
    }
    let items = list(&body["input"]);
    let mut ids = HashSet::new();
    let mut open = HashSet::new();
    for (position, item) in items.iter().enumerate() {
        match item["type"].as_str().unwrap_or_default() {
            "message" => {
                let prefix = if item["role"] == "user" { "input_" } else { "output_" };
                let fits = |part: &Value| part["type"].as_str().is_some_and(|kind| kind.starts_with(prefix));
                ensure!(list(&item["content"]).iter().all(fits), "a part does not fit its role");
                ensure!(item["role"] != "user" || open.is_empty(), "No tool output found for function call");
            }
            "reasoning" => {
                let id = item["id"].as_str().unwrap_or_default().to_owned();
                ensure!(
                    item["encrypted_content"] == seal((issuer, &id)),
                    "The encrypted content could not be verified"
                );
                ensure!(item["summary"].is_array(), "summary is required");
                let follows = items.get(position + 1).is_some_and(|next| next["id"].is_string());
                ensure!(follows, "Item '{id}' of type 'reasoning' was provided without its required following item");
            }
            "function_call" => {
                name(&item["name"], 64)?;
                ensure!(item["arguments"].is_string(), "arguments must be a string");
                ensure!(ids.insert(name(&item["call_id"], 64)?), "duplicate call_id");
                open.insert(&item["call_id"]);
            }
            "function_call_output" => {
                ensure!(open.remove(&item["call_id"]), "No tool call found for function call output")
            }
            other => bail!("unexpected item '{other}'"),
        }
    }
    ensure!(open.is_empty(), "No tool output found for function call");
    Ok(())
}

fn ollama(body: &Value) -> Result<()> {
    // The real server accepts this and loses messages, which is worse.
    let may_cut = body["truncate"] != false || body["shift"] != false || !body["options"]["num_ctx"].is_u64();
    ensure!(!may_cut, "the prompt could be cut in silence");
    let mut open = Vec::new();
    for message in list(&body["messages"]) {
        ensure!(message["content"].is_string(), "content must be a string");
        if message["role"] == "tool" {
            ensure!(open.pop() == Some((&message["tool_call_id"], &message["tool_name"])), "a result has no call");
            continue;
        }
        ensure!(open.is_empty(), "a call has no result");
        for call in list(&message["tool_calls"]).iter().rev() {
            ensure!(call["function"]["arguments"].is_object(), "arguments must be an object");
            open.push((&call["id"], &call["function"]["name"]));
        }
    }
    ensure!(open.is_empty(), "a call has no result");
    Ok(())
}

fn chat(issuer: u16, body: &Value) -> Result<()> {
    for tool in list(&body["tools"]) {
        name(&tool["function"]["name"], 64)?;
        ensure!(tool["type"] == "function" && tool["function"]["parameters"]["type"] == "object", "bad tool");
    }
    let mut open = HashSet::new();
    let mut ids = HashSet::new();
    for message in list(&body["messages"]) {
        if message["role"] == "tool" {
            ensure!(
                open.remove(&message["tool_call_id"]) && message["content"].is_string(),
                "a tool message must be text that answers a call"
            );
            continue;
        }
        ensure!(open.is_empty(), "tool_calls must be followed by tool messages");
        for detail in list(&message["reasoning_details"]) {
            ensure!(
                detail["signature"] == seal((issuer, detail["text"].as_str().unwrap_or_default())),
                "Invalid signature in reasoning"
            );
        }
        for call in list(&message["tool_calls"]) {
            ensure!(call["function"]["arguments"].is_string() && ids.insert(name(&call["id"], 40)?), "bad call");
            open.insert(&call["id"]);
        }
    }
    ensure!(open.is_empty(), "tool_calls must be followed by tool messages");
    Ok(())
}
