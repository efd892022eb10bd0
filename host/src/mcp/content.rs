//! What a tool, a resource or a prompt gives, as text and pictures.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::conversation::Image;
use crate::project::image;

#[derive(Default)]
pub struct ServerContent {
    pub text: String,
    pub images: Vec<Image>,
    pub is_error: bool,
}

impl ServerContent {
    pub(super) fn of(result: &Value) -> ServerContent {
        let mut content = ServerContent { is_error: result["isError"] == true, ..ServerContent::default() };
        let list = |key: &str| result[key].as_array().into_iter().flatten();
        let blocks = list("content").chain(list("contents")).chain(list("messages").map(|message| &message["content"]));
        let texts: Vec<_> = blocks.filter_map(|block| content.take(block.get("resource").unwrap_or(block))).collect();
        content.text = match result.get("structuredContent") {
            Some(structured) if texts.is_empty() => structured.to_string(),
            _ => texts.join("\n"),
        };
        content
    }

    /// Keeps a picture, or gives the text that stands for a block.
    fn take(&mut self, block: &Value) -> Option<String> {
        let text = |key: &str| block[key].as_str();
        let Some(data) = text("data").or(text("blob")) else {
            return text("text").map(Into::into).or_else(|| Some(format!("[Resource {}]", text("uri")?)));
        };
        let bytes = BASE64_STANDARD.decode(data).unwrap_or_default();
        if let Some((picture, _)) = image::format_of(&bytes).and_then(|format| image::prepare(&bytes, format).ok()) {
            self.images.push(picture);
            return None;
        }
        let left_out =
            format!("[{} bytes of {}, which cannot be shown]", bytes.len(), text("mimeType").unwrap_or("binary data"));
        Some(String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).unwrap_or(left_out))
    }
}
