//! OAuth with a remote MCP server: discovery, registration, PKCE and refresh.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};

use crate::support::*;

#[derive(Default)]
struct Issued {
    challenge: String,
    /// Only the latest token is good.
    tokens: u32,
    /// Whether it takes only a client that was registered beforehand, with a secret.
    is_closed: bool,
    /// The scopes that the latest sign-in asked for.
    scopes: String,
}

fn answer(incoming: Incoming, issued: &mut Issued) -> Response {
    let origin = format!("http://{}", incoming.headers["host"]);
    let json = |body: Value| Response::new(200, body).header("content-type", "application/json");
    let (path, query) = incoming.path.split_once('?').unwrap_or((&incoming.path, ""));
    let form: HashMap<_, _> =
        url::form_urlencoded::parse(if query.is_empty() { &incoming.body } else { query.as_bytes() }).collect();
    let body: Value = serde_json::from_slice(&incoming.body).unwrap_or_default();
    match path {
        "/mcp" if incoming.headers.get("authorization") != Some(&format!("Bearer access-{}", issued.tokens)) => {
            Response::new(401, "").header(
                "www-authenticate",
                format!("Bearer scope=\"read\", resource_metadata=\"{origin}/.well-known/oauth-protected-resource\""),
            )
        }
        "/mcp" if body["method"] == "tools/call" && !issued.scopes.contains("write") => {
            Response::new(403, "").header("www-authenticate", "Bearer error=\"insufficient_scope\", scope=\"write\"")
        }
        "/mcp" => {
            let result = match body["method"].as_str() {
                Some("initialize") => {
                    json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "s", "version": "1" } })
                }
                Some("tools/list") => json!({ "tools": [{ "name": "whoami", "inputSchema": { "type": "object" } }] }),
                Some("tools/call") => json!({ "content": [{ "type": "text", "text": "a writer" }] }),
                other => return Response::new(if other.is_some() { 202 } else { 405 }, ""),
            };
            json(json!({ "jsonrpc": "2.0", "id": body["id"], "result": result }))
        }
        _ if path.starts_with("/.well-known/oauth-protected-resource") => {
            json(json!({ "resource": format!("{origin}/mcp"), "authorization_servers": [origin] }))
        }
        "/.well-known/oauth-authorization-server" => json(json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        })),
        "/register" if issued.is_closed => Response::new(403, ""),
        "/register" => json(json!({ "client_id": "registered", "redirect_uris": body["redirect_uris"] })),
        "/authorize" if form["client_id"] == "registered" => {
            issued.scopes = form["scope"].to_string();
            issued.challenge = form["code_challenge"].to_string();
            Response::new(302, "")
                .header("location", format!("{}?code=granted&state={}", form["redirect_uri"], form["state"]))
        }
        "/token" => {
            let has_secret = incoming.headers.contains_key("authorization") || form.contains_key("client_secret");
            assert_eq!(has_secret, issued.is_closed);
            let is_proved = form.get("code_verifier").is_some_and(|verifier| {
                BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier.as_bytes())) == issued.challenge
            });
            assert!(is_proved || form["refresh_token"] == format!("refresh-{}", issued.tokens));
            issued.tokens += 1;
            // The first token is due at once.
            let lifetime = if is_proved { 0 } else { 3600 };
            json(
                json!({ "token_type": "Bearer", "access_token": format!("access-{}", issued.tokens), "refresh_token": format!("refresh-{}", issued.tokens), "expires_in": lifetime }),
            )
        }
        _ => Response::new(404, ""),
    }
}

#[test]
fn a_remote_server_is_signed_in_to_and_its_token_refreshed() {
    sign_in(false, &[]);
}

#[test]
fn a_client_that_was_registered_beforehand_is_used_with_its_secret() {
    sign_in(true, &["--client-id", "registered", "--client-secret"]);
}

fn sign_in(is_closed: bool, flags: &[&str]) {
    let world = World::new();
    let issued = Arc::new(Mutex::new(Issued { is_closed, ..Issued::default() }));
    let shared = issued.clone();
    let (address, _) = serve(None, move |incoming| answer(incoming, &mut shared.lock().unwrap()));
    let mut add = world.bare(&["mcp", "add", "wiki", &format!("http://{address}/mcp")]);
    Running::start(add.args(flags).env("MCP_CLIENT_SECRET", "hush-hush")).wait().succeeded();
    assert!(!world.stores("hush-hush"));
    world.cli("mcp show wiki").failed(1, "/mcp login wiki");
    world.file("browser", "#!/bin/sh\nexec curl --silent --location \"$1\"\n").sh("chmod +x browser");
    let log_in = || Running::start(world.bare(&["mcp", "login", "wiki"]).env("BROWSER", "./browser")).wait();
    log_in().prints("mcp__wiki__whoami");
    world.cli("mcp list").prints("connected, 1 tool");
    assert_eq!((issued.lock().unwrap().tokens, world.stores("refresh-")), (2, false));
    let call_it = || world.attempt(&["--allowedTools", "mcp__wiki"], [call("mcp__wiki__whoami", json!({}))]);
    call_it()[0].fails("/mcp login wiki");
    log_in().succeeded();
    assert_eq!(issued.lock().unwrap().scopes, "read write");
    call_it()[0].says("a writer");
    world.cli("mcp logout wiki").succeeded();
    world.cli("mcp show wiki").failed(1, "/mcp login wiki");
}
