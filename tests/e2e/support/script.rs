//! What a scripted model does next, in no particular wire format.

use std::sync::mpsc::{Sender, channel};

use serde_json::{Value, json};

use super::{Ending, Response};

pub enum Part {
    /// One string for each delta.
    Text(Vec<String>),
    Thinking(String),
    Call {
        id: Option<String>,
        name: String,
        arguments: String,
    },
}

pub enum Step {
    Reply {
        parts: Vec<Part>,
        /// The service's word for why it stopped, if not the usual one.
        stop: Option<&'static str>,
        /// Alters the rendered stream, whose chunks are its events.
        alter: Box<dyn FnOnce(&mut Response) + Send>,
    },
    Raw(Response),
}

pub fn reply(parts: impl IntoIterator<Item = Part>) -> Step {
    Step::Reply { parts: parts.into_iter().collect(), stop: None, alter: Box::new(|_| {}) }
}

pub fn say(words: &str) -> Step {
    reply([text(words)])
}

pub fn text(words: &str) -> Part {
    Part::Text(words.split_inclusive([' ', '\n']).map(Into::into).collect())
}

pub fn thinking(words: &str) -> Part {
    Part::Thinking(words.into())
}

pub fn call(name: &str, arguments: Value) -> Part {
    Part::Call { id: None, name: name.into(), arguments: arguments.to_string() }
}

pub fn bash(command: &str) -> Part {
    call("Bash", json!({ "command": command }))
}

pub fn outside(command: &str) -> Part {
    call("Bash", json!({ "command": command, "outside_sandbox": true }))
}

pub fn read(path: &str) -> Part {
    call("Read", json!({ "file_path": path }))
}

pub fn edit(path: &str, old: &str, new: &str) -> Part {
    call("Edit", json!({ "file_path": path, "old_string": old, "new_string": new }))
}

pub fn write(path: &str, content: &str) -> Part {
    call("Write", json!({ "file_path": path, "content": content }))
}

/// `body` is what stands between a patch's first and last lines.
pub fn patch(body: &str) -> Part {
    call("apply_patch", json!({ "input": format!("*** Begin Patch\n{body}\n*** End Patch") }))
}

impl Part {
    pub fn with_id(mut self, chosen: &str) -> Self {
        if let Part::Call { id, .. } = &mut self {
            *id = Some(chosen.into());
        }
        self
    }
}

impl Step {
    pub fn stopping(mut self, word: &'static str) -> Self {
        if let Step::Reply { stop, .. } = &mut self {
            *stop = Some(word);
        }
        self
    }

    pub fn altered(mut self, change: impl FnOnce(&mut Response) + Send + 'static) -> Self {
        if let Step::Reply { alter, .. } = &mut self {
            *alter = Box::new(change);
        }
        self
    }

    /// Sends events up to the first one that holds `marker`, and then ends as told.
    pub fn broken_after(self, marker: &'static str, ending: Ending) -> Self {
        self.altered(move |response| {
            let last = response.chunks.iter().position(|chunk| String::from_utf8_lossy(chunk).contains(marker));
            response.chunks.truncate(last.expect("an event with the marker") + 1);
            response.ending = ending;
        })
    }

    /// Each message on the sender lets one event out. Dropping it lets out the rest.
    pub fn paced(self) -> (Self, Sender<()>) {
        let (sender, receiver) = channel();
        (self.altered(|response| response.pace = Some(receiver)), sender)
    }
}

/// The bytes of a PNG file.
pub fn small_picture() -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(8, 8).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}
