//! A JSON body that ends in a list of the conversation's messages, written so that the host can keep the older ones.

use serde::Serialize;

use crate::http::Splice;
use crate::{Message, Role};

/// The encoders mark the user's last two messages for the service's cache, so the last two exchanges may yet change.
const UNSETTLED_MESSAGES: usize = 4;

pub struct HistoryBody {
    pub bytes: Vec<u8>,
    pub splice: Splice,
}

impl HistoryBody {
    /// `fields` is an object with at least one field, to which a list named `key` is added. The list starts with
    /// `opening`, and `items` has what stands for each of the `messages`.
    pub(super) fn new<Item: Serialize>(
        fields: &impl Serialize,
        key: &str,
        opening: &[Item],
        messages: &[Message],
        items: &[Vec<Item>],
    ) -> serde_json::Result<HistoryBody> {
        let mut bytes = serde_json::to_vec(fields)?;
        // The object's closing brace makes way for one more field.
        bytes.pop();
        bytes.extend_from_slice(format!(",\"{key}\":[").as_bytes());
        write_items(opening, &mut bytes)?;
        let at = bytes.len();
        let settled = settled_count(messages);
        let mut settled_bytes = 0;
        for (index, items) in items.iter().enumerate() {
            if index == settled {
                settled_bytes = bytes.len() - at;
            }
            write_items(items, &mut bytes)?;
        }
        bytes.pop_if(|last| *last == b',');
        bytes.extend_from_slice(b"]}");
        let splice = Splice { at: at as u32, settled_messages: settled as u32, settled_bytes: settled_bytes as u32 };
        Ok(HistoryBody { bytes, splice })
    }
}

fn write_items(items: &[impl Serialize], bytes: &mut Vec<u8>) -> serde_json::Result<()> {
    for item in items {
        serde_json::to_writer(&mut *bytes, item)?;
        bytes.push(b',');
    }
    Ok(())
}

/// What is left starts with a message of the assistant, so that a call is never parted from its result.
fn settled_count(messages: &[Message]) -> usize {
    let Some(latest_start) = messages.len().checked_sub(UNSETTLED_MESSAGES) else { return 0 };
    messages[..=latest_start].iter().rposition(|message| message.role == Role::Assistant).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::HistoryBody;
    use crate::Request;
    use crate::wire::examples::*;
    use crate::wire::{chat, converse, gemini, messages, responses};

    #[test]
    fn a_body_that_is_put_together_from_kept_bytes_is_the_same_as_a_whole_one() {
        let encoders: [fn(&Request) -> HistoryBody; 5] = [
            |request| messages::encode::body(request, &Default::default(), messages::Envelope::Anthropic).unwrap(),
            |request| gemini::encode::body(request, &Default::default()).unwrap(),
            |request| converse::encode::body(request).unwrap(),
            |request| responses::encode::body(request, None, None).unwrap(),
            |request| chat::encode::body(request, json!({})).unwrap(),
        ];
        let exchanges = [
            [assistant([text("Looking"), call(None)]), user([result_with_image()])],
            [assistant([text("Done")]), user([text("On"), text("and on")])],
            [assistant([thinking(None), call(None)]), user([failure(), text("Stop")])],
        ];
        for encode in encoders {
            let mut history = vec![user([text("Go")])];
            let mut kept_bytes = Vec::new();
            let mut kept_messages = 0;
            for exchange in exchanges.iter().cycle().take(8) {
                history.extend(exchange.clone());
                let HistoryBody { bytes, splice } = encode(&request(history[kept_messages..].to_vec()));
                let (head, tail) = bytes.split_at(splice.at as usize);
                let spliced = String::from_utf8([head, &kept_bytes, tail].concat()).unwrap();
                assert_eq!(spliced.as_bytes(), encode(&request(history.clone())).bytes, "{spliced}");
                kept_bytes.extend_from_slice(&tail[..splice.settled_bytes as usize]);
                kept_messages += splice.settled_messages as usize;
            }
            assert_eq!(history.len() - kept_messages, 4);
        }
    }
}
