//! A person's end of a Signal session with the linked device.

use async_trait::async_trait;
use futures_util::FutureExt;
use wacore::libsignal::protocol::error::Result;
use wacore::libsignal::protocol::*;
use wacore::messages::{MessageUtils, decode_plaintext};
use wacore::proto_helpers::MessageExt;
use wacore_binary::builder::NodeBuilder;
use wacore_binary::node::{Node, NodeContent};
use waproto::whatsapp as wa;

pub struct Phone {
    identity: Identity,
    session: Session,
}

struct Identity(IdentityKeyPair);
struct Session(Option<SessionRecord>);

pub fn bytes_at(node: &Node, path: &[&str]) -> Vec<u8> {
    match &node.get_optional_child_by_tag(path).unwrap().content {
        Some(NodeContent::Bytes(bytes)) => bytes.clone(),
        other => panic!("{path:?} holds {other:?}"),
    }
}

fn device() -> ProtocolAddress {
    ProtocolAddress::new("device", 1.into())
}

fn at_once<T>(work: impl Future<Output = Result<T>>) -> T {
    work.now_or_never().unwrap().unwrap()
}

impl Phone {
    /// Starts a session from the keys that the device has uploaded, and uses up one of its one-time keys.
    pub fn calling(upload: &Node, one_time_key: usize) -> Phone {
        let number = |bytes: Vec<u8>| bytes.into_iter().fold(0, |number, byte| number << 8 | u32::from(byte));
        let key = |bytes: Vec<u8>| PublicKey::from_djb_public_key_bytes(&bytes).unwrap();
        let one_time = &upload.get_optional_child("list").unwrap().children().unwrap()[one_time_key];
        let bundle = PreKeyBundle::new(
            number(bytes_at(upload, &["registration"])),
            1.into(),
            Some((number(bytes_at(one_time, &["id"])).into(), key(bytes_at(one_time, &["value"])))),
            number(bytes_at(upload, &["skey", "id"])).into(),
            key(bytes_at(upload, &["skey", "value"])),
            bytes_at(upload, &["skey", "signature"]),
            IdentityKey::new(key(bytes_at(upload, &["identity"]))),
        );
        let mut identity = Identity(IdentityKeyPair::generate(&mut rand::rng()));
        let mut session = Session(None);
        at_once(process_prekey_bundle(
            &device(),
            &mut session,
            &mut identity,
            &bundle.unwrap(),
            &mut rand::rng(),
            UsePQRatchet::No,
        ));
        Phone { identity, session }
    }

    /// Gives an `enc` node.
    pub fn encrypt(&mut self, message: &wa::Message) -> Node {
        let padded = MessageUtils::encode_and_pad(message);
        let sealed = at_once(message_encrypt(&padded, &device(), &mut self.session, &mut self.identity));
        let kind = if matches!(sealed, CiphertextMessage::SignalMessage(_)) { "msg" } else { "pkmsg" };
        NodeBuilder::new("enc").attr("v", "2").attr("type", kind).bytes(sealed.serialize()).build()
    }

    pub fn decrypt(&mut self, sealed: &[u8]) -> String {
        let sealed = SignalMessage::try_from(sealed).unwrap();
        let opened = at_once(message_decrypt_signal(
            &sealed,
            &device(),
            &mut self.session,
            &mut self.identity,
            &mut rand::rng(),
        ));
        let message = decode_plaintext(&opened.plaintext, 2).unwrap();
        match message.get_base_message().protocol_message.edited_message.as_option() {
            Some(edited) => format!("Edited: {}", edited.text_content().unwrap()),
            None => message.text_content().unwrap().into(),
        }
    }
}

#[async_trait]
impl IdentityKeyStore for Identity {
    async fn get_identity_key_pair(&self) -> Result<IdentityKeyPair> {
        Ok(self.0.clone())
    }

    async fn get_local_registration_id(&self) -> Result<u32> {
        Ok(7)
    }

    async fn save_identity(&mut self, _: &ProtocolAddress, _: &IdentityKey) -> Result<IdentityChange> {
        Ok(IdentityChange::NewOrUnchanged)
    }

    async fn is_trusted_identity(&self, _: &ProtocolAddress, _: &IdentityKey, _: Direction) -> Result<bool> {
        Ok(true)
    }

    async fn get_identity(&self, _: &ProtocolAddress) -> Result<Option<IdentityKey>> {
        Ok(None)
    }
}

#[async_trait]
impl SessionStore for Session {
    async fn load_session(&self, _: &ProtocolAddress) -> Result<Option<SessionRecord>> {
        Ok(self.0.clone())
    }

    async fn has_session(&self, _: &ProtocolAddress) -> Result<bool> {
        Ok(self.0.is_some())
    }

    async fn store_session(&mut self, _: &ProtocolAddress, record: SessionRecord) -> Result<()> {
        self.0 = Some(record);
        Ok(())
    }
}
