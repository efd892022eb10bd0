//! A tool that counts a file's words.

use context_sdk::tool::{self, Callable};
use serde::Deserialize;

struct WordCount;

context_sdk::export_tool!(WordCount);

#[derive(Deserialize)]
struct Arguments {
    path: String,
}

impl Callable for WordCount {
    type Arguments = Arguments;

    fn call(Arguments { path }: Arguments) -> Result<String, String> {
        let bytes = tool::read(&path)?;
        context_sdk::log!("read {} bytes of {path}", bytes.len());
        Ok(format!("{} words", String::from_utf8_lossy(&bytes).split_whitespace().count()))
    }
}
