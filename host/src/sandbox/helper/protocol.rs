//! What `context` and its helper process say to each other: a line of JSON, with descriptors attached.

use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sandbox::{Guards, Layout, Tier};

/// The argument that makes this binary the helper. Its standard input is the socket.
pub const ARGUMENT: &str = "--run-commands-for-parent";
/// No message comes with more than four descriptors.
const SPACE_FOR_DESCRIPTORS: usize = rustix::cmsg_space!(ScmRights(4));

#[derive(Serialize, Deserialize)]
pub struct HelperSetup {
    pub tier: Tier,
    pub layout: Layout,
    pub storage: PathBuf,
    /// Whether the user has a proxy of their own.
    pub has_upstream: bool,
    /// The proxy, if it had to be there before the sandbox. Otherwise the helper opens a socket for it.
    pub proxy: Option<SocketAddr>,
}

#[derive(Serialize, Deserialize)]
pub enum HelperRequest<G = Guards> {
    /// The reply comes with the pipes for the command's output, its final directory and its exit status.
    Run {
        command: String,
        directory: PathBuf,
        /// They are for the command alone, so none can affect the helper before it is confined.
        variables: Vec<(String, String)>,
        guards: G,
    },
    /// Brings the guards up to date for the commands that are still running.
    Guard(G),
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
    /// Asks for the ports that commands listen on.
    Listening,
    /// Lets commands reach these local ports, where they have no network of their own.
    OpenPorts(Vec<u16>),
    Blocked,
    /// Asks for the namespaces of users, the network, IPC and processes, in that order, for another helper to join.
    Namespaces,
    /// Asks for the closed paths whose placeholders have been opened since the last command began.
    Opened,
}

/// A reply, or why there is none.
pub type HelperReply<T> = Result<T, String>;

pub fn send(mut stream: &UnixStream, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let mut space = [MaybeUninit::uninit(); SPACE_FOR_DESCRIPTORS];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    let mut sent = 0;
    if !descriptors.is_empty() && attached.push(SendAncillaryMessage::ScmRights(descriptors)) {
        sent = retry_on_intr(|| sendmsg(stream, &[IoSlice::new(&line)], &mut attached, SendFlags::empty()))?;
    }
    stream.write_all(&line[sent..])
}

/// The two sides take turns, so a read never holds the start of a further message.
pub fn receive<T: DeserializeOwned>(stream: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut line = Vec::new();
    let mut descriptors = Vec::new();
    while !line.ends_with(b"\n") {
        let mut bytes = [0; 8192];
        let mut space = [MaybeUninit::uninit(); SPACE_FOR_DESCRIPTORS];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let read = || recvmsg(stream, &mut [IoSliceMut::new(&mut bytes)], &mut attached, RecvFlags::empty());
        let length = retry_on_intr(read)?.bytes;
        if length == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        line.extend_from_slice(&bytes[..length]);
        for message in attached.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                descriptors.extend(received);
            }
        }
    }
    for descriptor in &descriptors {
        fcntl_setfd(descriptor, FdFlags::CLOEXEC)?;
    }
    Ok((serde_json::from_slice(&line)?, descriptors))
}
