//! Rejects what the real services reject.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::routes::{Cloud, Route};
use super::wire::{seal, signature};
use super::{Request, Wire};

/// What Google accepts in place of a signature.
const FOREIGN_SIGNATURE: &str = "skip_thought_signature_validator";

pub fn check(wire: Wire, issuer: u16, route: &Route, request: &Request) -> Result<()> {
    let body = &*request.body;
    envelope(wire, route, body)?;
    ensure!(["temperature", "top_p", "top_k"].iter().all(|name| body[name].is_null()), "sampling is not supported");
    // The real service accepts this and misses its cache, which is worse.
    ensure!(wire != Wire::Responses || request.headers.contains_key("session-id"), "there is no session-id");
    match wire {
        Wire::Messages => messages(issuer, body),
        Wire::Responses => responses(issuer, body),
        Wire::Ollama => ollama(body),
        Wire::Chat => chat(issuer, body).and_then(|()| makers_demands(issuer, &route.model, body)),
        Wire::Gemini => gemini(issuer, route, body),
        Wire::Converse => converse(issuer, body),
    }
}

fn envelope(wire: Wire, route: &Route, body: &Value) -> Result<()> {
    let fields = json!([body["model"], body["stream"], body["anthropic_version"]]);
    let due = match (wire, route.cloud) {
        (Wire::Gemini | Wire::Converse, _) => json!([null, null, null]),
        (_, Some(Cloud::Vertex)) => json!([null, true, "vertex-2023-10-16"]),
        (_, Some(Cloud::Bedrock)) => json!([null, null, "bedrock-2023-05-31"]),
        _ => json!([route.model, true, null]),
    };
    ensure!(fields == due && !route.model.is_empty(), "model, stream and anthropic_version must be {due}");
    Ok(())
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
        ensure!(
            tool["type"] == "web_search_20250305" || tool["input_schema"]["type"] == "object",
            "input_schema must be an object"
        );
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
        for failure in blocks.iter().filter(|block| block["is_error"] == true) {
            let is_text = list(&failure["content"]).iter().all(|part| part["type"] == "text");
            ensure!(is_text, "all content must be type 'text' if 'is_error' is true");
        }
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

pub fn responses_tools(body: &Value) -> impl Iterator<Item = &Value> {
    let tools = list(&body["tools"]).iter();
    tools.flat_map(|tool| if tool["type"] == "namespace" { list(&tool["tools"]) } else { std::slice::from_ref(tool) })
}

fn responses(issuer: u16, body: &Value) -> Result<()> {
    ensure!(body["store"] == false, "store must be false");
    for tool in responses_tools(body).filter(|tool| tool["type"] != "web_search") {
        name(&tool["name"], 64)?;
        let is_function = tool["type"] == "function" && tool["parameters"]["type"] == "object";
        ensure!(is_function || tool["type"] == "custom" && tool["format"]["definition"].is_string(), "bad tool");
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
                open.insert((&item["call_id"], "function_call_output"));
            }
            "custom_tool_call" => {
                ensure!(item["input"].is_string() && ids.insert(name(&item["call_id"], 64)?), "bad custom call");
                open.insert((&item["call_id"], "custom_tool_call_output"));
            }
            kind @ ("function_call_output" | "custom_tool_call_output") => {
                ensure!(open.remove(&(&item["call_id"], kind)), "No tool call found for function call output")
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

/// What some makers add to the rules of Chat Completions.
fn makers_demands(issuer: u16, model: &str, body: &Value) -> Result<()> {
    let messages = list(&body["messages"]);
    for (previous, message) in messages.iter().zip(&messages[1..]) {
        let calls = list(&message["tool_calls"]);
        if model.contains("deepseek") && !calls.is_empty() {
            ensure!(
                message["reasoning_content"].is_string(),
                "The `reasoning_content` in the thinking mode must be passed back"
            );
        }
        if model.starts_with("gemini")
            && let Some(first) = calls.first()
        {
            let given = &first["extra_content"]["google"]["thought_signature"];
            check_thought_signature(issuer, given, &first["function"]["name"])?;
        }
        if model.contains("mistral") {
            ensure!(
                previous["role"] != "tool" || message["role"] != "user",
                "Unexpected role 'user' after role 'tool'"
            );
            let is_usual = |id: &str| id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
            let all_fit = calls.iter().all(|call| call["id"].as_str().is_some_and(is_usual));
            ensure!(all_fit, "Tool call id must be a-z, A-Z, 0-9, with a length of 9");
        }
    }
    Ok(())
}

fn check_thought_signature(issuer: u16, given: &Value, function: &Value) -> Result<()> {
    ensure!(given.is_string(), "Function call is missing a thought_signature");
    let due = seal((issuer, function.as_str().unwrap_or_default()));
    ensure!(*given == due || given == FOREIGN_SIGNATURE, "Corrupted thought signature");
    Ok(())
}

fn gemini(issuer: u16, route: &Route, body: &Value) -> Result<()> {
    for declaration in list(&body["tools"]).iter().flat_map(|tool| list(&tool["functionDeclarations"])) {
        name(&declaration["name"], 64)?;
        ensure!(declaration["parametersJsonSchema"]["type"] == "object", "bad function declaration");
    }
    let contents = list(&body["contents"]);
    ensure!(contents.len() % 2 == 1, "the conversation must end with a user turn");
    let mut open = Vec::new();
    for (position, content) in contents.iter().enumerate() {
        let parts = list(&content["parts"]);
        ensure!(content["role"] == ["user", "model"][position % 2], "roles must alternate");
        ensure!(!parts.is_empty(), "contents.parts must not be empty");
        let functions = |kind: &'static str| {
            parts.iter().filter_map(move |part| part.get(kind)).map(|function| (&function["name"], &function["id"]))
        };
        ensure!(
            functions("functionResponse").eq(std::mem::take(&mut open)),
            "the function response parts must match the function call parts of the turn before"
        );
        open.extend(functions("functionCall"));
        ensure!(route.cloud.is_none() || open.iter().all(|(_, id)| id.is_null()), "Unknown name \"id\"");
        if let Some(first) = parts.iter().find(|part| part["functionCall"].is_object()) {
            check_thought_signature(issuer, &first["thoughtSignature"], &first["functionCall"]["name"])?;
        }
    }
    Ok(())
}

fn converse(issuer: u16, body: &Value) -> Result<()> {
    let tools = list(&body["toolConfig"]["tools"]);
    for tool in tools {
        name(&tool["toolSpec"]["name"], 64)?;
        ensure!(tool["toolSpec"]["inputSchema"]["json"]["type"] == "object", "bad toolSpec");
    }
    let messages = list(&body["messages"]);
    ensure!(messages.len() % 2 == 1, "the conversation must end with a user message");
    let mut open = Vec::new();
    for (position, message) in messages.iter().enumerate() {
        let blocks = list(&message["content"]);
        ensure!(message["role"] == ["user", "assistant"][position % 2] && !blocks.is_empty(), "roles must alternate");
        let answered = blocks.iter().map_while(|block| block["toolResult"]["toolUseId"].as_str());
        ensure!(answered.eq(std::mem::take(&mut open)), "Expected toolResult blocks for the toolUse ids");
        for block in blocks {
            ensure!(block["text"].as_str().is_none_or(|text| !text.trim().is_empty()), "The text field is blank");
            if let Some(reasoning) = block["reasoningContent"].get("reasoningText") {
                let due = seal((issuer, reasoning["text"].as_str().unwrap_or_default()));
                ensure!(reasoning["signature"] == due, "Invalid signature in reasoning");
            }
            if let Some(call) = block.get("toolUse") {
                ensure!(!tools.is_empty(), "The toolConfig field must be defined when using toolUse blocks");
                ensure!(call["input"].is_object(), "toolUse.input must be an object");
                open.push(name(&call["toolUseId"], 64)?);
            }
        }
    }
    Ok(())
}
