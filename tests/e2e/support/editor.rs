//! An editor that speaks the Agent Client Protocol, and checks every message against the published schema.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use jsonschema::Validator;
use serde_json::{Value, json};

use super::{PATIENCE, peer};

pub struct Editor {
    child: Child,
    incoming: Receiver<String>,
    /// The method of each of our requests, by its id.
    methods: Vec<String>,
    /// Each `session/update` so far.
    pub updates: Vec<Value>,
    /// Without it, messages are not checked.
    schema: Option<Schema>,
}

struct Schema {
    definitions: Value,
    validators: HashMap<String, Validator>,
}

impl Schema {
    fn check(&mut self, name: &str, value: &Value) {
        let validator = self.validators.entry(name.into()).or_insert_with(|| {
            jsonschema::validator_for(&json!({ "$defs": self.definitions, "$ref": format!("#/$defs/{name}") })).unwrap()
        });
        assert!(validator.is_valid(value), "this is no {name}: {value:#}");
    }

    /// The definition that the schema marks as belonging to this method.
    fn name_for(&self, method: &str, is_response: bool) -> String {
        let fits = |(name, definition): &(&String, &Value)| {
            definition["x-method"] == method && name.ends_with("Response") == is_response
        };
        self.definitions
            .as_object()
            .unwrap()
            .iter()
            .find(fits)
            .unwrap_or_else(|| panic!("{method} is not in the schema"))
            .0
            .clone()
    }
}

impl Editor {
    pub fn start(command: &mut Command, capabilities: Value) -> Editor {
        let text = std::fs::read(peer("node_modules/@agentclientprotocol/sdk/schema/v1/schema.json")).unwrap();
        let definitions = serde_json::from_slice::<Value>(&text).unwrap()["$defs"].take();
        let mut editor = Editor::unchecked(command);
        editor.schema = Some(Schema { definitions, validators: HashMap::new() });
        let greeting = editor.call("initialize", json!({ "protocolVersion": 1, "clientCapabilities": capabilities }));
        assert_eq!(greeting["protocolVersion"], 1);
        editor
    }

    pub fn unchecked(command: &mut Command) -> Editor {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, incoming) = channel();
        std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Editor { child, incoming, methods: Vec::new(), updates: Vec::new(), schema: None }
    }

    pub fn write(&mut self, line: impl std::fmt::Display) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) -> &mut Self {
        self.write(json!({ "jsonrpc": "2.0", "id": self.methods.len(), "method": method, "params": params }));
        self.methods.push(method.into());
        self
    }

    pub fn respond(&mut self, request: &Value, result: Value) -> &mut Self {
        self.write(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }));
        self
    }

    /// Answers a permission question with its option of this kind or name.
    pub fn choose(&mut self, question: &Value, wanted: &str) -> &mut Self {
        let options = question["params"]["options"].as_array().unwrap_or_else(|| panic!("no question: {question:#}"));
        let option = options.iter().find(|option| option["kind"] == wanted || option["name"] == wanted).unwrap();
        self.respond(question, json!({ "outcome": { "outcome": "selected", "optionId": option["optionId"] } }))
    }

    /// The next message that is not an update.
    #[track_caller]
    pub fn next_message(&mut self) -> Value {
        loop {
            let line =
                self.incoming.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("no message after {:#?}", self.updates));
            let mut message: Value = serde_json::from_str(&line).unwrap();
            self.check(&message);
            if message["method"] != "session/update" {
                return message;
            }
            self.updates.push(message["params"]["update"].take());
        }
    }

    fn check(&mut self, message: &Value) {
        assert_eq!(message["jsonrpc"], "2.0");
        let Some(schema) = &mut self.schema else { return };
        match (message["method"].as_str(), message.get("error")) {
            (Some(method), _) => schema.check(&schema.name_for(method, false), &message["params"]),
            (None, Some(error)) => schema.check("Error", error),
            (None, None) => {
                let method = &self.methods[message["id"].as_u64().unwrap() as usize];
                schema.check(&schema.name_for(method, true), &message["result"]);
            }
        }
    }

    /// Gives the result of a request that asks nothing back.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.request(method, params).next_message();
        assert!(response.get("result").is_some(), "{response:#}");
        response["result"].take()
    }

    pub fn open(&mut self, folder: &Path) -> Value {
        self.call("session/new", json!({ "cwd": folder, "mcpServers": [] }))["sessionId"].take()
    }

    pub fn prompt(&mut self, session: &Value, text: &str) -> &mut Self {
        self.request("session/prompt", json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] }))
    }

    #[track_caller]
    pub fn ends_with(&mut self, reason: &str) -> &mut Self {
        let response = self.next_message();
        assert_eq!(response["result"]["stopReason"], reason, "{response:#}");
        self
    }

    pub fn updates_of(&self, kind: &str) -> Vec<Value> {
        self.updates.iter().filter(|update| update["sessionUpdate"] == kind).cloned().collect()
    }

    /// The text of all the chunks of this kind.
    pub fn text_of(&self, kind: &str) -> String {
        self.updates_of(kind).iter().map(|update| update["content"]["text"].as_str().unwrap()).collect()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.child.stdin.take();
        if std::thread::panicking() {
            self.child.kill().ok();
        }
        self.child.wait().ok();
    }
}
