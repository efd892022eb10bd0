//! Telegram's Bot API, by long polling.

mod api;
mod files;
mod receive;
mod send;

use api::Api;
use context_sdk::bridge::{Bridge, Trouble, race};
use serde_json::json;

struct Telegram;

context_sdk::export_bridge!(Telegram);

impl Bridge for Telegram {
    async fn verify(address: String) -> Result<(), Trouble> {
        Api::at(&address).call("getMe", json!({})).await.map(drop).map_err(Trouble::from)
    }

    async fn run(address: String) -> Result<(), Trouble> {
        let api = Api::at(&address);
        race(receive::poll(&api), send::obey(&api)).await
    }
}
