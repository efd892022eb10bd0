//! Plays WhatsApp's server, the phone that scans the QR code, and the people who write.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use wacore::libsignal::protocol::KeyPair;
use wacore_binary::builder::NodeBuilder;
use wacore_binary::node::Node;
use waproto::buffa::{Message as _, MessageField};
use waproto::whatsapp as wa;

use super::noise::{Writer, public, shake_hands, sign};
use super::phone::{Phone, bytes_at};
use crate::support::{ChatLog, Value, listen};

pub const BOT: &str = "15550100000";
const SERVER: &str = "s.whatsapp.net";

/// A number, and the opaque id that stands for it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Person(pub &'static str, pub &'static str);

#[derive(Default)]
struct State {
    writer: Option<Writer>,
    upload: Option<Node>,
    phones: HashMap<Person, Phone>,
    messages: u32,
    /// The encrypted bytes of the latest file that a person sent.
    media: Vec<u8>,
    withholds_next_ack: bool,
}

#[derive(Clone, Default)]
pub struct Server {
    pub url: String,
    pub sent: ChatLog,
    /// Milestones of the connections.
    pub seen: ChatLog,
    state: Arc<Mutex<State>>,
}

fn node(tag: &'static str, attributes: &[(&'static str, &str)]) -> NodeBuilder {
    attributes.iter().fold(NodeBuilder::new(tag), |node, &(name, value)| node.attr(name, value))
}

fn parent(tag: &'static str, children: impl IntoIterator<Item = Node>) -> Node {
    NodeBuilder::new(tag).children(children).build()
}

fn attribute(node: &Node, name: &str) -> String {
    node.attrs.get(name).map(|value| value.as_str().into()).unwrap_or_default()
}

fn children<'a>(node: &'a Node, path: &[&str]) -> &'a [Node] {
    node.get_optional_child_by_tag(path).and_then(Node::children).unwrap_or_default()
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

impl State {
    fn send(&mut self, node: NodeBuilder) {
        self.writer.as_mut().unwrap().send(&node.build());
    }
}

impl Server {
    pub fn start() -> Server {
        let server = Server::default();
        let serving = server.clone();
        Server { url: format!("http://{}", listen(move |stream| serving.converse(stream))), ..server }
    }

    fn converse(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut head = [0; 4096];
        let length = stream.peek(&mut head)?;
        if head.starts_with(b"GET /sw.js") {
            stream.read_exact(&mut head[..length])?;
            return stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{\"client_revision\": 1030000000}");
        }
        if head.starts_with(b"GET /media") {
            stream.read_exact(&mut head[..length])?;
            stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")?;
            return stream.write_all(&self.state.lock().unwrap().media);
        }
        assert!(String::from_utf8_lossy(&head).contains("origin: https://web.whatsapp.com"));
        let Some((mut reader, writer, client)) = shake_hands(stream) else {
            self.seen.add("", "handshake refused", Value::Null);
            return Ok(());
        };
        let mut state = self.state.lock().unwrap();
        state.writer = Some(writer);
        if client.username.is_some() {
            state.send(node("success", &[("lid", "900000:2@lid"), ("t", &now().to_string())]));
            state.send(node("ib", &[("from", SERVER)]).children([node("offline", &[("count", "0")]).build()]));
        } else {
            self.seen.add("", "QR offered", Value::Null);
            let references =
                ["first", "second"].map(|name| NodeBuilder::new("ref").bytes(format!("2@{name:x<80}")).build());
            state.send(
                node("iq", &[("from", SERVER), ("type", "set"), ("id", "1")])
                    .children([parent("pair-device", references)]),
            );
        }
        drop(state);
        while let Some(stanza) = reader.next() {
            self.take(&mut self.state.lock().unwrap(), &stanza);
        }
        Ok(())
    }

    fn take(&self, state: &mut State, stanza: &Node) {
        let id = attribute(stanza, "id");
        match (&*stanza.tag, &*attribute(stanza, "type")) {
            ("iq", "get" | "set") => {
                let content = self.answer(state, stanza);
                state.send(node("iq", &[("from", SERVER), ("type", "result"), ("id", &id)]).children(content));
            }
            ("iq", _) if stanza.get_optional_child("pair-device-sign").is_some() => {
                state.send(node("stream:error", &[("code", "515")]))
            }
            ("message", _) => {
                for target in
                    children(stanza, &["participants"]).iter().chain(stanza.get_optional_child("enc").map(|_| stanza))
                {
                    let address = attribute(target, "jid") + &attribute(target, "to");
                    let is_for = |person: &Person| [person.0, person.1].iter().any(|name| address.starts_with(name));
                    if let Some((person, phone)) = state.phones.iter_mut().find(|(person, _)| is_for(person)) {
                        self.sent.add(person.0, &phone.decrypt(&bytes_at(target, &["enc"])), Value::Null);
                    }
                }
                if !std::mem::take(&mut state.withholds_next_ack) {
                    state.send(node("ack", &[("class", "message"), ("id", &id), ("from", &attribute(stanza, "to"))]));
                }
            }
            _ => {}
        }
    }

    fn answer(&self, state: &mut State, query: &Node) -> Option<Node> {
        let subject = query.children()?.first()?;
        match (&*attribute(query, "xmlns"), &*subject.tag) {
            ("encrypt", "count") => {
                Some(node("count", &[("value", if state.upload.is_some() { "800" } else { "0" })]).build())
            }
            ("encrypt", "key") => Some(parent("list", [])),
            ("encrypt", _) if query.get_optional_child("registration").is_some() => {
                state.upload = Some(query.clone());
                self.seen.add("", "keys uploaded", Value::Null);
                None
            }
            ("usync", _) => {
                let devices = || parent("devices", [parent("device-list", [node("device", &[("id", "0")]).build()])]);
                let user =
                    |asked: &Node| node("user", &[("jid", &attribute(asked, "jid"))]).children([devices()]).build();
                Some(parent("usync", [parent("list", children(subject, &["list"]).iter().map(user))]))
            }
            (_, "media_conn") => {
                let host = node("host", &[("hostname", "mmg.whatsapp.net")]).build();
                Some(node("media_conn", &[("auth", "a"), ("ttl", "300")]).children([host]).build())
            }
            (_, "sync") => {
                let empty =
                    |asked: &Node| node("collection", &[("name", &attribute(asked, "name")), ("version", "0")]).build();
                Some(parent("sync", subject.children()?.iter().map(empty)))
            }
            (_, "remove-companion-device") => {
                self.seen.add("", "device removed", Value::Null);
                None
            }
            _ => None,
        }
    }

    /// Does what the account's phone does with a QR code.
    pub fn scan(&self, qr: &str) {
        let field = |index| BASE64_STANDARD.decode(qr.split(',').nth(index).unwrap()).unwrap();
        let account = KeyPair::generate(&mut rand::rng());
        let identity = field(2);
        let secret = field(3);
        let details =
            wa::ADVDeviceIdentity { raw_id: Some(1), timestamp: Some(now()), key_index: Some(1), ..Default::default() }
                .encode_to_vec();
        let signed = wa::ADVSignedDeviceIdentity {
            account_signature: sign(&account, &[&[6, 0], &details[..], &identity].concat()),
            account_signature_key: Some(public(&account).into()),
            details: Some(details),
            ..Default::default()
        }
        .encode_to_vec();
        let proof = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), &signed).as_ref().into();
        let vouched =
            wa::ADVSignedDeviceIdentityHMAC { details: Some(signed), hmac: Some(proof), ..Default::default() };
        let success = [
            NodeBuilder::new("device-identity").bytes(vouched.encode_to_vec()).build(),
            node("device", &[("jid", &format!("{BOT}:2@{SERVER}")), ("lid", "900000:2@lid")]).build(),
            node("biz", &[("name", "Bot")]).build(),
        ];
        let request =
            node("iq", &[("from", SERVER), ("type", "set"), ("id", "2")]).children([parent("pair-success", success)]);
        self.state.lock().unwrap().send(request);
    }

    pub fn withhold_next_ack(&self) {
        self.state.lock().unwrap().withholds_next_ack = true;
    }

    pub fn send_photo(&self, person: Person, caption: &str, bytes: &[u8]) {
        let sealed = wacore::upload::encrypt_media(bytes, wacore::download::MediaType::Image).unwrap();
        self.state.lock().unwrap().media = sealed.data_to_upload;
        let photo = wa::message::ImageMessage {
            caption: Some(caption.into()),
            direct_path: Some("/media".into()),
            file_length: Some(bytes.len() as u64),
            media_key: Some(sealed.media_key.into()),
            file_sha256: Some(sealed.file_sha256.into()),
            file_enc_sha256: Some(sealed.file_enc_sha256.into()),
            ..Default::default()
        };
        self.send(person, &wa::Message { image_message: MessageField::some(photo), ..Default::default() }, &[]);
    }

    pub fn send_voice_note(&self, person: Person) {
        self.send(
            person,
            &wa::Message { audio_message: MessageField::some(Default::default()), ..Default::default() },
            &[],
        );
    }

    pub fn write_with(&self, person: Person, text: &str, more: &[(&'static str, &str)]) {
        self.send(person, &wa::Message { conversation: Some(text.into()), ..Default::default() }, more);
    }

    /// The message comes from the person's opaque id, with these further attributes.
    fn send(&self, person: Person, message: &wa::Message, more: &[(&'static str, &str)]) {
        self.seen.wait_for("keys uploaded");
        let state = &mut *self.state.lock().unwrap();
        let upload = state.upload.as_ref().unwrap();
        let used = state.phones.len();
        let sealed = state.phones.entry(person).or_insert_with(|| Phone::calling(upload, used)).encrypt(message);
        state.messages += 1;
        let from = format!("{}@lid", person.1);
        let id = format!("3EB0{}", state.messages);
        let time = now().to_string();
        state.send(
            node("message", &[&[("from", &*from), ("id", &id), ("t", &time), ("type", "text")], more].concat())
                .children([sealed]),
        );
    }

    /// As above, with the number beside the id.
    pub fn write(&self, person: Person, text: &str) {
        self.write_with(person, text, &[("sender_pn", &format!("{}@{SERVER}", person.0))]);
    }
}
