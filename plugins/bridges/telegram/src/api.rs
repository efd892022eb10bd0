//! One call to the Bot API.

use context_sdk::bridge::{Trouble, post_json};
use serde_json::Value;

/// The host puts the token in place of the manifest's placeholder.
const BOT: &str = "botTOKEN";

#[derive(Clone)]
pub struct Api {
    address: String,
}

pub struct Refusal {
    /// 0 if no answer came.
    pub status: u16,
    pub reason: String,
    pub retry_after_ms: Option<u64>,
}

impl Api {
    pub fn at(address: &str) -> Self {
        Api { address: address.into() }
    }

    /// Where to fetch the file whose path `getFile` has given.
    pub fn file_url(&self, path: &str) -> String {
        format!("{}/file/{BOT}/{path}", self.address)
    }

    pub async fn call(&self, method: &str, parameters: Value) -> Result<Value, Refusal> {
        let reply = post_json(format!("{}/{BOT}/{method}", self.address), &parameters).await;
        let reply =
            reply.map_err(|failure| Refusal { status: 0, reason: failure.words().into(), retry_after_ms: None })?;
        let mut body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        if body["ok"] == true {
            return Ok(body["result"].take());
        }
        let status = body["error_code"].as_u64().map_or(reply.status, |code| code as u16);
        let seconds = body["parameters"]["retry_after"].as_u64();
        Err(Refusal {
            status,
            reason: body["description"].as_str().map_or(format!("the server answered HTTP {status}"), Into::into),
            retry_after_ms: seconds.map(|seconds| seconds.saturating_mul(1000)).or(reply.retry_after_ms),
        })
    }
}

impl From<Refusal> for Trouble {
    fn from(Refusal { status, reason, .. }: Refusal) -> Self {
        match status {
            // A token of the wrong shape gets 404.
            401 | 404 => {
                Trouble::Lasting(format!("Telegram does not know this token ({reason}). @BotFather gives a new one"))
            }
            _ => Trouble::Passing(reason),
        }
    }
}
