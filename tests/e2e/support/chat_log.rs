//! What a phone has received.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use serde_json::Value;

use super::PATIENCE;

#[derive(Clone, Debug)]
pub struct Received {
    pub to: String,
    pub text: String,
    /// The rest of what the service was given.
    pub body: Value,
    pub time: Instant,
}

impl Received {
    /// What pressing one of its buttons sends.
    pub fn button(&self, index: usize) -> Value {
        self.body["reply_markup"]["inline_keyboard"][0][index]["callback_data"].clone()
    }
}

#[derive(Clone, Default)]
pub struct ChatLog(Arc<(Mutex<Vec<Received>>, Condvar)>);

impl ChatLog {
    pub fn add(&self, to: impl ToString, text: &str, body: Value) {
        self.0.0.lock().unwrap().push(Received { to: to.to_string(), text: text.into(), body, time: Instant::now() });
        self.0.1.notify_all();
    }

    pub fn all(&self) -> Vec<Received> {
        self.0.0.lock().unwrap().clone()
    }

    pub fn texts(&self) -> Vec<String> {
        self.all().into_iter().map(|message| message.text).collect()
    }

    /// Gives the latest message with these words.
    #[track_caller]
    pub fn wait_for(&self, words: &str) -> Received {
        let find = |log: &Vec<Received>| log.iter().rfind(|message| message.text.contains(words)).cloned();
        let found = find(
            &self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE, |log| find(log).is_none()).unwrap().0,
        );
        found.unwrap_or_else(|| panic!("waited for {words:?}, and the phone has {:#?}", self.texts()))
    }

    pub fn clear(&self) {
        self.0.0.lock().unwrap().clear();
    }
}
