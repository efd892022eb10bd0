//! A small HTTP/1.1 server that controls exactly how a body is cut and how it ends.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::pki_types::PrivateKeyDer;

pub struct Incoming {
    pub method: String,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    /// Each is sent as one HTTP chunk, and so reaches the plugin as one read.
    pub chunks: Vec<Vec<u8>>,
    pub ending: Ending,
    /// Each chunk waits for a message here, until the sender is dropped.
    pub pace: Option<Receiver<()>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Clean,
    Dropped,
    /// The socket stays open and nothing more is sent.
    Silent,
}

impl Response {
    pub fn new(status: u16, body: impl ToString) -> Self {
        let chunks = vec![body.to_string().into_bytes()];
        Response { status, headers: Vec::new(), chunks, ending: Ending::Clean, pace: None }
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    fn send(self, stream: &mut impl Write) -> io::Result<()> {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        stream.write_all(
            format!("HTTP/1.1 {} -\r\ntransfer-encoding: chunked\r\n{headers}\r\n", self.status).as_bytes(),
        )?;
        for chunk in self.chunks.iter().filter(|chunk| !chunk.is_empty()) {
            if let Some(pace) = &self.pace {
                pace.recv().unwrap_or(());
            }
            stream.write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())?;
        }
        if self.ending == Ending::Clean {
            stream.write_all(b"0\r\n\r\n")?;
        }
        stream.flush()
    }
}

/// A private CA, and a server certificate that it signed.
pub struct Tls {
    pub ca_pem: String,
    config: Arc<rustls::ServerConfig>,
}

impl Tls {
    pub fn for_host(host: &str) -> Self {
        let mut authority = rcgen::CertificateParams::new([]).unwrap();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "Test CA");
        let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = rcgen::CertificateParams::new([host.into()]).unwrap().signed_by(&key, &authority).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))
            .unwrap();
        Tls { ca_pem: authority.pem(), config: Arc::new(config) }
    }
}

/// Serves until the process ends. Gives the address, and a count of connections.
pub fn serve(
    tls: Option<&Tls>,
    handler: impl Fn(Incoming) -> Response + Send + Sync + 'static,
) -> (SocketAddr, Arc<AtomicUsize>) {
    let config = tls.map(|tls| tls.config.clone());
    let connections = Arc::new(AtomicUsize::new(0));
    let counter = connections.clone();
    let address = listen(move |socket| {
        counter.fetch_add(1, Ordering::SeqCst);
        match config.clone().map(|config| rustls::ServerConnection::new(config).unwrap()) {
            Some(session) => converse(rustls::StreamOwned::new(session, socket), &handler),
            None => converse(socket, &handler),
        }
    });
    (address, connections)
}

/// A proxy that tunnels every CONNECT to `target`, whatever was asked for. Gives its URL and its log.
pub fn proxy_to(target: SocketAddr) -> (String, Arc<Mutex<Vec<String>>>) {
    let log = Arc::new(Mutex::new(Vec::new()));
    let asked = log.clone();
    let address = listen(move |mut client| {
        let request = read_request(&mut BufReader::new(&client))?;
        asked.lock().unwrap().push(format!("{} {}", request.method, request.path));
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let mut server = TcpStream::connect(target)?;
        let mut from_server = server.try_clone()?;
        let mut to_client = client.try_clone()?;
        thread::spawn(move || io::copy(&mut from_server, &mut to_client));
        io::copy(&mut client, &mut server).map(drop)
    });
    (format!("http://{address}"), log)
}

pub fn listen(on_connection: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let on_connection = Arc::new(on_connection);
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let on_connection = on_connection.clone();
            thread::spawn(move || socket.set_nodelay(true).and_then(|()| on_connection(socket)));
        }
    });
    address
}

fn converse(stream: impl Read + Write, handler: &impl Fn(Incoming) -> Response) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let response = handler(read_request(&mut stream)?);
        let ending = response.ending;
        response.send(stream.get_mut())?;
        match ending {
            Ending::Clean => {}
            Ending::Dropped => return Ok(()),
            Ending::Silent => return io::copy(&mut stream, &mut io::sink()).map(drop),
        }
    }
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Incoming> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).map_err(io::Error::other)?;
    let headers =
        request.headers.iter().map(|header| (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into()));
    let headers: HashMap<String, String> = headers.collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    Ok(Incoming { method: request.method.unwrap().into(), path: request.path.unwrap().into(), headers, body })
}
