//! Fetches the photos and documents that come with messages.

use context_sdk::bridge::attachments::{Attachment, File};
use whatsapp_rust::Client;
use whatsapp_rust::wacore::download::Downloadable;
use whatsapp_rust::waproto::whatsapp::Message;

/// Whether a person sent something other than text. Receipts, reactions and key exchanges are messages too.
pub fn has_content(message: &Message) -> bool {
    [
        message.image_message.is_set(),
        message.document_message.is_set(),
        message.audio_message.is_set(),
        message.video_message.is_set(),
        message.ptv_message.is_set(),
        message.sticker_message.is_set(),
        message.contact_message.is_set(),
        message.contacts_array_message.is_set(),
        message.location_message.is_set(),
        message.live_location_message.is_set(),
        message.poll_creation_message.is_set(),
        message.poll_creation_message_v3.is_set(),
    ]
    .contains(&true)
}

pub async fn attachment(client: &Client, message: &Message, size_limit: u64) -> Attachment {
    let (name, media): (_, &dyn Downloadable) =
        match (message.image_message.as_option(), message.document_message.as_option()) {
            (Some(photo), _) => ("photo.jpg", photo),
            (None, Some(document)) => (document.file_name.as_deref().unwrap_or("document"), document),
            (None, None) => return Attachment::Unsupported,
        };
    if size_limit == 0 || media.file_length().is_some_and(|size| size > size_limit) {
        return Attachment::TooLarge;
    }
    match client.download(media).await {
        Ok(bytes) => Attachment::File(File { name: name.into(), bytes }),
        Err(error) => Attachment::Failed(error.to_string()),
    }
}
