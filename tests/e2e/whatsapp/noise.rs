//! The server's side of WhatsApp's encrypted stream: a WebSocket, frames, and the Noise XX handshake.

use std::net::TcpStream;

use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Message, WebSocket, accept};
use wacore::framing::{FrameDecoder, encode_frame};
use wacore::libsignal::protocol::{KeyPair, PrivateKey};
use wacore::noise::{NoiseCipher, NoiseHandshake};
use wacore_binary::consts::{NOISE_PATTERN_XX, WA_CONN_HEADER};
use wacore_binary::marshal::{marshal, unmarshal_ref};
use wacore_binary::node::Node;
use waproto::buffa::{Message as _, MessageField};
use waproto::whatsapp::cert_chain::{NoiseCertificate, noise_certificate};
use waproto::whatsapp::{self as wa, HandshakeMessage};

pub struct Reader {
    socket: WebSocket<TcpStream>,
    frames: FrameDecoder,
    cipher: Option<(NoiseCipher, u32)>,
}

pub struct Writer {
    socket: WebSocket<TcpStream>,
    cipher: (NoiseCipher, u32),
}

/// Made up, and always the same, so that a plugin which trusts it stays in the compile cache.
pub fn root() -> KeyPair {
    let private = PrivateKey::deserialize(&[7; 32]).unwrap();
    KeyPair::new(private.public_key().unwrap(), private)
}

pub fn public(keys: &KeyPair) -> &[u8] {
    keys.public_key.public_key_bytes()
}

pub fn sign(keys: &KeyPair, message: &[u8]) -> Option<Vec<u8>> {
    Some(keys.private_key.calculate_signature(message, &mut rand::rng()).unwrap().to_vec())
}

/// Its dates are past, so the client never skips this handshake for the shorter one.
fn certificate(serial: u32, subject: &KeyPair) -> MessageField<NoiseCertificate> {
    let key = Some(public(subject).into());
    let issuer_serial = Some(serial - 1);
    let details = noise_certificate::Details {
        serial: Some(serial),
        issuer_serial,
        key,
        not_before: Some(1),
        not_after: Some(2),
    }
    .encode_to_vec();
    MessageField::some(NoiseCertificate { signature: sign(&root(), &details), details: Some(details) })
}

/// Gives the two halves, and what the client says of itself. `None` if it hangs up first.
pub fn shake_hands(stream: TcpStream) -> Option<(Reader, Writer, wa::ClientPayload)> {
    let mut socket = WebSocket::from_raw_socket(stream.try_clone().ok()?, Role::Server, None);
    let mut reader = Reader { socket: accept(stream).ok()?, frames: FrameDecoder::new(), cipher: None };
    reader.frames.feed(reader.socket.read().ok()?.into_data().strip_prefix(&WA_CONN_HEADER).unwrap());
    let theirs = HandshakeMessage::decode_from_slice(&reader.frame()?).unwrap().client_hello.ephemeral.clone().unwrap();

    let [ephemeral, fixed] = [(); 2].map(|()| KeyPair::generate(&mut rand::rng()));
    let mut noise = NoiseHandshake::new(NOISE_PATTERN_XX, &WA_CONN_HEADER).unwrap();
    noise.authenticate(&theirs);
    noise.authenticate(public(&ephemeral));
    noise.mix_shared_secret(ephemeral.private_key.serialize(), &theirs).unwrap();
    let sealed_key = noise.encrypt(public(&fixed)).ok();
    noise.mix_shared_secret(fixed.private_key.serialize(), &theirs).unwrap();
    let chain = wa::CertChain { intermediate: certificate(1, &root()), leaf: certificate(2, &fixed) };
    let hello = wa::handshake_message::ServerHello {
        ephemeral: Some(public(&ephemeral).into()),
        r#static: sealed_key,
        payload: noise.encrypt(&chain.encode_to_vec()).ok(),
        ..Default::default()
    };
    let hello = HandshakeMessage { server_hello: MessageField::some(hello), ..Default::default() }.encode_to_vec();
    socket.send(Message::binary(encode_frame(&hello, None).unwrap())).ok()?;

    let finish = HandshakeMessage::decode_from_slice(&reader.frame()?).unwrap().client_finish;
    let their_key = noise.decrypt(finish.r#static.as_ref().unwrap()).unwrap();
    noise.mix_shared_secret(ephemeral.private_key.serialize(), &their_key).unwrap();
    let client =
        wa::ClientPayload::decode_from_slice(&noise.decrypt(finish.payload.as_ref().unwrap()).unwrap()).unwrap();
    let (from_client, to_client) = noise.finish().unwrap();
    reader.cipher = Some((from_client, 0));
    Some((reader, Writer { socket, cipher: (to_client, 0) }, client))
}

impl Reader {
    fn frame(&mut self) -> Option<Vec<u8>> {
        loop {
            if let Some(frame) = self.frames.decode_frame() {
                return Some(frame.to_vec());
            }
            self.frames.feed(&self.socket.read().ok().filter(Message::is_binary)?.into_data());
        }
    }

    pub fn next(&mut self) -> Option<Node> {
        let mut frame = self.frame()?;
        let (cipher, counter) = self.cipher.as_mut()?;
        cipher.decrypt_in_place_with_counter(*counter, &mut frame).unwrap();
        *counter += 1;
        Some(unmarshal_ref(&wacore_binary::util::unpack(&frame).unwrap()).unwrap().to_owned())
    }
}

impl Writer {
    pub fn send(&mut self, node: &Node) {
        let sealed = self.cipher.0.encrypt_with_counter(self.cipher.1, &marshal(node).unwrap()).unwrap();
        self.cipher.1 += 1;
        self.socket.send(Message::binary(encode_frame(&sealed, None).unwrap())).ok();
    }
}
