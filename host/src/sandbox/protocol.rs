//! What `context` and its helper process say to each other: a line of JSON, with descriptors attached.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use sendfd::{RecvWithFd, SendWithFd};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Tier;
use super::guards::{Guard, Guards};
use super::layout::Layout;

/// The argument that makes this binary the helper. Its standard input is the socket.
pub const HELPER_ARGUMENT: &str = "--run-commands-for-parent";

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub tier: Tier,
    pub layout: Layout,
}

#[derive(Serialize, Deserialize)]
pub enum Request<G = Guards> {
    /// Comes with the script, and the pipes for output, the final directory and the exit status.
    Run {
        directory: PathBuf,
        guards: G,
    },
    Signal {
        session: i32,
        signal: i32,
    },
    List {
        session: i32,
    },
    /// Asks whether any process that a command started is still there.
    HasProcesses,
    /// Asks for a TCP socket on the sandbox's network.
    Socket {
        ipv6: bool,
    },
    /// Asks for the ports that something listens on there.
    Listening,
    /// Asks for the closed paths whose placeholders have been opened since the last command began.
    Opened,
}

/// A path as JSON. It is text where it can be, and otherwise its bytes.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum WirePath {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<&PathBuf> for WirePath {
    fn from(path: &PathBuf) -> WirePath {
        path.to_str()
            .map_or_else(|| WirePath::Bytes(path.as_os_str().as_bytes().into()), |text| WirePath::Text(text.into()))
    }
}

impl From<WirePath> for PathBuf {
    fn from(path: WirePath) -> PathBuf {
        match path {
            WirePath::Text(text) => text.into(),
            WirePath::Bytes(bytes) => OsString::from_vec(bytes).into(),
        }
    }
}

/// Serialises a set of paths that need not be UTF-8.
pub(super) mod any_paths {
    use super::*;

    pub fn serialize<S: Serializer>(paths: &BTreeSet<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(paths.iter().map(WirePath::from))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<BTreeSet<PathBuf>, D::Error> {
        Ok(Vec::<WirePath>::deserialize(deserializer)?.into_iter().map(Into::into).collect())
    }
}

/// Serialises guards by paths that need not be UTF-8.
pub(super) mod by_any_path {
    use super::*;

    pub fn serialize<S: Serializer>(guards: &BTreeMap<PathBuf, Guard>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(guards.iter().map(|(path, guard)| (WirePath::from(path), guard)))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<BTreeMap<PathBuf, Guard>, D::Error> {
        let guards = Vec::<(WirePath, Guard)>::deserialize(deserializer)?;
        Ok(guards.into_iter().map(|(path, guard)| (path.into(), guard)).collect())
    }
}

/// A reply, or why there is none.
pub type Answer<T> = Result<T, String>;

pub fn send(mut stream: &UnixStream, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let descriptors: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let sent = if descriptors.is_empty() { 0 } else { stream.send_with_fd(&line, &descriptors)? };
    stream.write_all(&line[sent..])
}

/// The two sides take turns, so a read never holds the start of a further message.
pub fn receive<T: DeserializeOwned>(stream: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut line = Vec::new();
    let mut descriptors = Vec::new();
    while !line.ends_with(b"\n") {
        let mut bytes = [0; 8192];
        let mut raw = [-1; 4];
        let (length, count) = match stream.recv_with_fd(&mut bytes, &mut raw) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok((0, _)) => return Err(io::ErrorKind::UnexpectedEof.into()),
            received => received?,
        };
        line.extend_from_slice(&bytes[..length]);
        // SAFETY: the kernel has just given us these descriptors.
        descriptors.extend(raw[..count].iter().map(|&descriptor| unsafe {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            OwnedFd::from_raw_fd(descriptor)
        }));
    }
    Ok((serde_json::from_slice(&line)?, descriptors))
}
