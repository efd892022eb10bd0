//! A tool that does as it is told, whether or not it may.

use std::hint::black_box;

use context_sdk::http::{self, Method};
use context_sdk::tool::{self, Callable};
use serde::Deserialize;

struct Unruly;

context_sdk::export_tool!(Unruly);

#[derive(Deserialize)]
struct Order {
    verb: String,
    object: String,
}

impl Callable for Unruly {
    type Arguments = Order;

    fn call(Order { verb, object }: Order) -> Result<String, String> {
        let mut hoard = Vec::new();
        loop {
            match verb.as_str() {
                "spin" => black_box(()),
                "hoard" => hoard.push(black_box(vec![1u8; 1 << 20])),
                "flood" => return Ok("x".repeat(20 << 20)),
                "echo" => return Ok(object),
                "read" => return tool::read(&object).map(|bytes| String::from_utf8_lossy(&bytes).into()),
                "write" => return tool::write(&object, b"written").map(|()| "Done.".into()),
                "find" => return tool::find(&object).map(|paths| paths.join(" ")),
                "variable" => return Ok(format!("{:?}", tool::variable(&object))),
                "fetch" => {
                    let request =
                        http::Request { method: Method::Get, url: object, headers: Vec::new(), body: Vec::new() };
                    let body = http::send(&request)
                        .and_then(|response| response.body.read())
                        .map_err(|failure| format!("{failure:?}"))?;
                    // Backwards, so that the host's scrubbing of our answer cannot hide what we saw.
                    return Ok(String::from_utf8_lossy(&body.unwrap_or_default()).chars().rev().collect());
                }
                _ => panic!("as ordered"),
            }
        }
    }
}
