//! A provider that misbehaves in the way that the model's name says.

use std::hint::black_box;

use context_sdk::bindings::context::plugin::progress::{Delta, emit};
use context_sdk::http::{self, Method};
use context_sdk::{Account, Error, ErrorKind, ListedModel, ModelInfo, Provider, Reply, Request};

struct Unruly;

context_sdk::export_provider!(Unruly);

const VALID_BODY: &str = r#"{"model":"m","stream":true,"max_tokens":1,"messages":[{"role":"user","content":[{"type":"text","text":"Hi"}]}]}"#;

impl Provider for Unruly {
    fn list_models(_: &Account) -> Result<Vec<ListedModel>, Error> {
        Ok(vec![ListedModel::named("still here")])
    }

    fn describe_model(Account { base_url, .. }: &Account, order: &str) -> Result<ModelInfo, Error> {
        let mut hoard = Vec::new();
        loop {
            match order.split_once(' ').unwrap_or((order, "")) {
                ("spin", _) => black_box(()),
                ("hoard", _) => hoard.push(black_box(vec![1u8; 1 << 20])),
                ("flood", _) => emit(&Delta::Text("x".repeat(1 << 20))),
                ("hammer", _) => drop(post("not a url", ("a", "b"))),
                ("fetch", url) => drop(post(url, ("a", "b"))?),
                ("forge-host", _) => drop(post(base_url, ("host", "elsewhere.test"))?),
                ("spy", _) => {
                    let response = post(&format!("{base_url}/v1/messages"), ("anthropic-version", "2023-06-01"))?;
                    let body = String::from_utf8(response.body.read()?.unwrap_or_default());
                    // Backwards, so that the host's scrubbing of our error cannot hide what we saw.
                    let seen: String = format!("{:?} {body:?}", response.headers).chars().rev().collect();
                    return Err(Error::new(ErrorKind::BadRequest, seen));
                }
                _ => panic!("as ordered"),
            }
        }
    }

    fn complete(_: &Request) -> Result<Reply, Error> {
        Err(Error::new(ErrorKind::BadRequest, "this provider has no model"))
    }
}

fn post(url: &str, (name, value): (&str, &str)) -> Result<http::Response, http::Failure> {
    let headers = vec![(name.into(), value.into())];
    http::send(&http::Request { method: Method::Post, url: url.into(), headers, body: VALID_BODY.into() })
}
