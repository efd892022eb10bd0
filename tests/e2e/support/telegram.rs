//! A Bot API server that is as strict as Telegram's about tokens, lengths and markup.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{ChatLog, Ending, Incoming, Response, Service, Terminal, World, serve};

pub const TOKEN: &str = "123456789:ABC-the_bots_token";
pub const OWNER: i64 = 5_000_000_001;

#[derive(Default)]
struct State {
    updates: Vec<Value>,
    last_id: i64,
    /// Each answers one call of its method.
    faults: VecDeque<(&'static str, Response)>,
    is_held: bool,
    /// By their ids, which also serve as their paths.
    files: HashMap<String, Vec<u8>>,
}

#[derive(Clone)]
pub struct Bot {
    pub url: String,
    pub sent: ChatLog,
    /// The new texts of messages that were changed.
    pub edited: ChatLog,
    /// The names of the methods that were called.
    pub calls: ChatLog,
    state: Arc<(Mutex<State>, Condvar)>,
}

pub fn refusal(status: u16, description: &str, parameters: Value) -> Response {
    Response::new(
        status,
        json!({ "ok": false, "error_code": status, "description": description, "parameters": parameters }),
    )
}

pub fn dropped() -> Response {
    Response { ending: Ending::Dropped, ..Response::new(200, "{\"ok\":") }
}

/// The text that a phone shows for some HTML, if that is valid.
fn shown(html: &str) -> Option<String> {
    let mut pieces = html.split('<');
    let mut open = Vec::new();
    let mut text = pieces.next()?.to_owned();
    for (tag, rest) in pieces.map(|piece| piece.split_once('>')).collect::<Option<Vec<_>>>()? {
        match tag.strip_prefix('/') {
            Some(name) => open.pop().filter(|opened| *opened == name).map(drop)?,
            None => ["b", "i", "s", "code", "pre"].contains(&tag).then(|| open.push(tag))?,
        }
        text += rest;
    }
    open.is_empty().then(|| text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
}

impl Bot {
    pub fn start() -> Bot {
        let bot = Bot {
            url: String::new(),
            sent: ChatLog::default(),
            edited: ChatLog::default(),
            calls: ChatLog::default(),
            state: Arc::default(),
        };
        let server = bot.clone();
        Bot { url: format!("http://{}", serve(None, move |request| server.answer(&request)).0), ..bot }
    }

    fn answer(&self, request: &Incoming) -> Response {
        if let Some(path) = request.path.strip_prefix(&format!("/file/bot{TOKEN}/")) {
            return Response {
                chunks: vec![self.state.0.lock().unwrap().files[path].clone()],
                ..Response::new(200, "")
            };
        }
        let Some(method) = request.path.strip_prefix(&format!("/bot{TOKEN}/")) else {
            return refusal(401, &format!("Unauthorized: {}", request.path), Value::Null);
        };
        let body = serde_json::from_slice::<Value>(&request.body).unwrap();
        let (state, changed) = &*self.state;
        self.calls.add("", method, body.clone());
        let mut state = state.lock().unwrap();
        let fault = |state: &State| state.faults.iter().position(|(name, _)| *name == method);
        if method == "getUpdates" {
            state.updates.retain(|update| update["update_id"].as_i64() >= body["offset"].as_i64());
            let timeout = Duration::from_secs(body["timeout"].as_u64().unwrap());
            state = changed
                .wait_timeout_while(state, timeout, |state| state.updates.is_empty() && fault(state).is_none())
                .unwrap()
                .0;
        }
        state = changed.wait_while(state, |state| state.is_held && method == "sendMessage").unwrap();
        if let Some(index) = fault(&state) {
            return state.faults.remove(index).unwrap().1;
        }
        let result = match method {
            "getMe" => json!({ "id": 123_456_789, "is_bot": true, "username": "coder_bot" }),
            "getUpdates" => json!(state.updates),
            "sendMessage" => {
                let text = body["text"].as_str().unwrap();
                let text = if body["parse_mode"] == "HTML" { shown(text) } else { Some(text.into()) };
                let Some(text) = text.filter(|text| (1..=4096).contains(&text.encode_utf16().count())) else {
                    return refusal(400, "Bad Request: can't parse entities", Value::Null);
                };
                self.sent.add(&body["chat_id"], &text, body.clone());
                json!({ "message_id": self.sent.all().len() })
            }
            "editMessageText" => {
                assert!(body["message_id"].is_u64());
                self.edited.add(&body["chat_id"], body["text"].as_str().unwrap(), body.clone());
                json!({ "message_id": body["message_id"] })
            }
            "getFile" if state.files.contains_key(body["file_id"].as_str().unwrap()) => {
                json!({ "file_path": body["file_id"] })
            }
            "getFile" => return refusal(400, "Bad Request: invalid file_id", Value::Null),
            _ => json!(true),
        };
        Response::new(200, json!({ "ok": true, "result": result }))
    }

    fn change(&self, change: impl FnOnce(&mut State)) -> &Self {
        change(&mut self.state.0.lock().unwrap());
        self.state.1.notify_all();
        self
    }

    pub fn fail(&self, method: &'static str, response: Response) -> &Self {
        self.change(|state| state.faults.push_back((method, response)))
    }

    /// While held, no message is taken.
    pub fn hold(&self, is_held: bool) {
        self.change(|state| state.is_held = is_held);
    }

    fn update(&self, kind: &str, content: Value) -> &Self {
        self.change(|state| {
            state.last_id += 1;
            state.updates.push(json!({ "update_id": state.last_id, kind: content }));
        })
    }

    pub fn write_in(&self, kind: &str, user: i64, text: &str) -> &Self {
        let date = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let chat = json!({ "id": if kind == "private" { user } else { -100 }, "type": kind });
        self.update(
            "message",
            json!({ "message_id": 1, "date": date, "from": { "id": user }, "chat": chat, "text": text }),
        )
    }

    pub fn write(&self, user: i64, text: &str) -> &Self {
        self.write_in("private", user, text)
    }

    pub fn keep_file(&self, id: &str, bytes: Vec<u8>) -> &Self {
        self.change(|state| drop(state.files.insert(id.into(), bytes)))
    }

    /// `message` has the fields that say what was sent.
    pub fn send_media(&self, user: i64, mut message: Value) -> &Self {
        message["from"] = json!({ "id": user });
        message["chat"] = json!({ "id": user, "type": "private" });
        self.update("message", message)
    }

    pub fn press(&self, user: i64, data: &Value) -> &Self {
        let message = json!({ "message_id": 1, "chat": { "id": user, "type": "private" } });
        self.update(
            "callback_query",
            json!({ "id": "press", "from": { "id": user }, "message": message, "data": data }),
        )
    }
}

impl World {
    /// Gives the pairing code.
    pub fn set_up_telegram(&self, url: &str) -> String {
        let done =
            self.cli_with_input(&format!("telegram setup --key-stdin --api-url {url} --json"), &format!("{TOKEN}\r\n"));
        done.document()["code"].as_str().unwrap().into()
    }

    /// The REPL, with its owner's phone paired and that phone's log empty.
    pub fn paired(&self, service: &Service, arguments: &[&str]) -> (Terminal, Bot) {
        let bot = Bot::start();
        bot.write(OWNER, &format!("/start {}", self.set_up_telegram(&bot.url)));
        let repl = self.repl(service, arguments);
        bot.sent.wait_for("Paired.");
        bot.sent.clear();
        (repl, bot)
    }
}
