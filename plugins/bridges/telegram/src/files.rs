//! Fetches the photos and documents that come with messages.

use context_sdk::bridge::attachments::{Attachment, File};
use context_sdk::bridge::fetch;
use context_sdk::http::{Method, Request};
use serde_json::{Value, json};

use crate::api::Api;

/// What a message without text has brought.
pub async fn attachment(api: &Api, message: &Value, size_limit: u64) -> Attachment {
    // A photo comes in several sizes, and the largest is last. An animation also passes for a document.
    let photo = message["photo"].as_array().and_then(|sizes| sizes.last());
    let document = message.get("document").filter(|_| message.get("animation").is_none());
    let Some(file) = photo.or(document) else { return Attachment::Unsupported };
    if size_limit == 0 || file["file_size"].as_u64().is_some_and(|size| size > size_limit) {
        return Attachment::TooLarge;
    }
    let name = file["file_name"].as_str().unwrap_or(if photo.is_some() { "photo.jpg" } else { "document" });
    match download(api, &file["file_id"]).await {
        Ok(bytes) => Attachment::File(File { name: name.into(), bytes }),
        Err(reason) => Attachment::Failed(reason),
    }
}

async fn download(api: &Api, id: &Value) -> Result<Vec<u8>, String> {
    let file = api.call("getFile", json!({ "file_id": id })).await.map_err(|refusal| refusal.reason)?;
    let url = api.file_url(file["file_path"].as_str().ok_or("Telegram gave no path for it")?);
    let request = Request { method: Method::Get, url, headers: Vec::new(), body: Vec::new() };
    let reply = fetch(&request).await.map_err(|failure| failure.words().to_owned())?;
    if reply.status == 200 { Ok(reply.body) } else { Err(format!("the server answered HTTP {}", reply.status)) }
}
