//! Sign in with ChatGPT, against a scripted authorisation server written from OpenAI's published description.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::sync::{Arc, LazyLock, Mutex};

use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use sha2::{Digest, Sha256};
use url::Url;

use crate::support::*;

static SIGNER: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());

#[derive(Default)]
struct Records {
    origin: String,
    /// The latest authorisation's parameters.
    asked: HashMap<String, String>,
    /// How many pairs of tokens have been issued. Only the latest refresh token works.
    issued: u32,
    first_lifetime: u32,
    revoked: Vec<String>,
    wrong_claims: Value,
}

struct Authority(Arc<Mutex<Records>>);

impl Records {
    fn answer(&mut self, request: &Incoming) -> Response {
        let form: HashMap<String, String> = url::form_urlencoded::parse(&request.body).into_owned().collect();
        let origin = &self.origin;
        let body = match request.path.as_str() {
            "/.well-known/openid-configuration" => json!({
                "issuer": origin, "authorization_endpoint": format!("{origin}/authorize"), "token_endpoint": format!("{origin}/token"),
                "jwks_uri": format!("{origin}/keys"), "revocation_endpoint": format!("{origin}/revoke"),
            }),
            "/keys" => {
                // In the DER of a 2048-bit key, these are the modulus and the exponent.
                let key = SIGNER.public_key().as_ref();
                json!({ "keys": [{ "kty": "RSA", "n": BASE64.encode(&key[9..265]), "e": BASE64.encode(&key[267..]) }] })
            }
            "/revoke" => json!(self.revoked.push(form["token"].clone())),
            _ => {
                let is_valid = match form["grant_type"].as_str() {
                    "refresh_token" => form["refresh_token"] == format!("refresh-token-{}", self.issued),
                    _ => {
                        BASE64.encode(Sha256::digest(&form["code_verifier"])) == self.asked["code_challenge"]
                            && form["redirect_uri"] == self.asked["redirect_uri"]
                    }
                };
                if !is_valid || form["client_id"] != "issued-id" || form["resource"] != "https://api.openai.com/v1" {
                    return Response::new(
                        400,
                        json!({ "error": "invalid_grant", "error_description": format!("{form:?}") }),
                    );
                }
                self.issued += 1;
                json!({
                    "access_token": format!("access-token-{}", self.issued), "refresh_token": format!("refresh-token-{}", self.issued),
                    "expires_in": if self.issued == 1 { self.first_lifetime } else { 3600 }, "scope": self.asked["scope"], "id_token": self.id_token(),
                })
            }
        };
        Response::new(200, body)
    }

    fn id_token(&self) -> String {
        let mut claims = json!({ "iss": self.origin, "aud": "issued-id", "nonce": self.asked["nonce"], "exp": i32::MAX, "sub": "u1", "email": "dev@example.com" });
        for (name, value) in self.wrong_claims.as_object().into_iter().flatten() {
            claims[name] = value.clone();
        }
        let signed = [json!({ "alg": "RS256" }), claims.clone()].map(|part| BASE64.encode(part.to_string())).join(".");
        let mut signature = vec![0; SIGNER.public_modulus_len()];
        SIGNER
            .sign(&RSA_PKCS1_SHA256, &aws_lc_rs::rand::SystemRandom::new(), signed.as_bytes(), &mut signature)
            .unwrap();
        signature[9] ^= u8::from(claims["forged"] == true);
        format!("{signed}.{}", BASE64.encode(signature))
    }
}

impl Authority {
    fn new(first_lifetime: u32) -> Self {
        let records = Arc::new(Mutex::new(Records { first_lifetime, ..Records::default() }));
        let serving = records.clone();
        let (address, _) = serve(None, move |request| serving.lock().unwrap().answer(&request));
        records.lock().unwrap().origin = format!("http://{address}");
        Authority(records)
    }

    /// Starts a sign-in and consents to it. Gives the terminal, and the address that the browser is sent back to.
    fn consent(&self, world: &World, service: &Service) -> (Terminal, Url) {
        let mut command =
            world.bare(&["login", "--profile", "openai/plan", "--base-url", &format!("{}/v1", service.url)]);
        let mut terminal = Terminal::start(command.env("OPENAI_AUTH_URL", &self.0.lock().unwrap().origin), 800, 24);
        terminal.wait_for("Continue with ChatGPT");
        let screen = terminal.press(ENTER).wait_for("paste the address");
        let link = Url::parse(screen.lines().find(|line| line.contains("/authorize?")).unwrap()).unwrap();
        let asked: HashMap<_, _> = link.query_pairs().into_owned().collect();
        let back = [("code", "one-time-code"), ("state", &asked["state"]), ("client_id", "issued-id")];
        let back = Url::parse_with_params(&asked["redirect_uri"], back).unwrap();
        self.0.lock().unwrap().asked = asked;
        (terminal, back)
    }

    fn sign_in(&self, world: &World, service: &Service) {
        let (mut terminal, back) = self.consent(world, service);
        terminal.send(back.as_str()).wait_for("signed in as dev@example.com");
        assert_eq!(terminal.exit_status(), 0);
    }
}

fn visit(url: &Url) -> String {
    let mut browser = std::net::TcpStream::connect(("127.0.0.1", url.port().unwrap())).unwrap();
    let mut page = String::new();
    write!(browser, "GET {} HTTP/1.1\r\n\r\n", &url[url::Position::BeforePath..]).unwrap();
    browser.read_to_string(&mut page).map(|_| page).unwrap()
}

#[test]
fn the_browser_comes_back_on_loopback_and_the_plan_is_used_as_it_demands() {
    let world = World::new();
    let authority = Authority::new(3600);
    let service = Service::new(Wire::Responses, [reply([bash("true")]), say("Done.")]);
    let service = service.accepting("access-token-1").accepting("access-token-2").accepting("access-token-3");
    let (mut terminal, back) = authority.consent(&world, &service);
    let first = authority.0.lock().unwrap().asked.clone();
    assert_eq!([&first["client_id"], &first["agent_name_hint"]], ["dynamic_agent_client", "Context Code"]);
    let _idle = std::net::TcpStream::connect(("127.0.0.1", back.port().unwrap())).unwrap();
    assert!(
        visit(&back.join("?code=other&state=guessed").unwrap()).contains("404")
            && visit(&back).contains("close this tab")
    );
    assert_eq!(terminal.exit_status(), 0);

    world.cli("-p Go").prints("Done.");
    let sent = service.request(1).body;
    assert!(sent["max_output_tokens"].is_null() && sent["tools"][0]["type"] == "namespace");
    assert_eq!(sent["input"][1]["namespace"], sent["tools"][0]["name"]);
    assert!(!world.stores("-token-"));

    authority.sign_in(&world, &service);
    let second = authority.0.lock().unwrap().asked.clone();
    assert!(second["client_id"] == "issued-id" && !second.contains_key("agent_name_hint"));

    // The issued id is bound to one user, and after a logout the next may be another.
    world.cli("logout").prints("Logged out of openai/plan");
    authority.sign_in(&world, &service);
    let records = authority.0.lock().unwrap();
    assert!(records.revoked.contains(&"refresh-token-2".into()), "{:?}", records.revoked);
    assert_eq!(records.asked["client_id"], "dynamic_agent_client");
    assert_eq!(records.asked["ext_agent_host_id"], first["ext_agent_host_id"]);
}

#[test]
fn five_processes_refresh_an_expired_token_once() {
    let world = World::new();
    let authority = Authority::new(1);
    let service = Service::new(Wire::Responses, (0..6).map(|_| say("Done."))).accepting("access-token-2");
    authority.sign_in(&world, &service);
    std::thread::scope(|scope| (0..5).for_each(|_| drop(scope.spawn(|| world.cli("-p Go").prints("Done.")))));
    world.cli("-p Go").prints("Done.");
    assert_eq!((authority.0.lock().unwrap().issued, service.requests().len()), (2, 6));
}

#[test]
fn a_token_that_is_rejected_early_is_replaced_once_and_a_dead_sign_in_says_so() {
    let world = World::new();
    let authority = Authority::new(3600);
    let refusal = Step::Raw(Response::new(401, json!({ "detail": "access-token-2 is revoked" })));
    let service = Service::new(Wire::Responses, [say("Done."), refusal]).accepting("access-token-2");
    authority.sign_in(&world, &service);
    world.cli("-p Go").prints("Done.");
    assert_eq!(service.latest().headers["authorization"], "Bearer access-token-2");
    authority.0.lock().unwrap().issued = 9;
    let failed = world.cli("-p Go").failed(1, "Log in with /login");
    assert!(!failed.stderr.contains("-token-") && service.requests().len() == 2, "{failed:?}");
}

#[test]
fn an_identity_that_does_not_hold_is_not_saved() {
    let world = World::new();
    let service = Service::new(Wire::Responses, []);
    let authority = Authority::new(3600);
    for (claims, words) in [
        (json!({ "forged": true }), "signature is wrong"),
        (json!({ "aud": "another" }), "another app"),
        (json!({ "nonce": "old" }), "another sign-in"),
        (json!({ "exp": 1 }), "has expired"),
    ] {
        authority.0.lock().unwrap().wrong_claims = claims;
        let (mut terminal, back) = authority.consent(&world, &service);
        terminal.send(back.as_str()).wait_for(words);
        assert_eq!(terminal.exit_status(), 1);
    }
    world.cli("profile list").prints("disconnected");
}
