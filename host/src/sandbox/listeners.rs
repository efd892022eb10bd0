//! The TCP servers on the network that this process is in.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::Ipv4Addr;

/// A sandbox's proxy listens here. It is a loopback address that nothing else is likely to use.
pub const PROXY_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 80);
const LISTENING: &str = "0A";

pub struct Listener {
    pub port: u16,
    /// The inode of its socket, by which its owner can be found.
    #[cfg_attr(windows, expect(dead_code, reason = "only the helper looks for owners"))]
    pub socket: u64,
}

/// Proxies are left out. On systems other than Linux, it finds none.
pub fn listeners() -> Vec<Listener> {
    let proxy = format!("{:08X}", u32::from_ne_bytes(PROXY_ADDRESS.octets()));
    let mut listeners = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open) {
        for row in BufReader::new(table).lines().map_while(Result::ok).skip(1) {
            let fields: Vec<_> = row.split_whitespace().collect();
            // The servers come first, and the rest of the table is slow to make.
            let [_, local, _, LISTENING, _, _, _, _, _, socket, ..] = fields[..] else { break };
            if let Some((address, port)) = local.split_once(':')
                && address != proxy
                && let Ok(port) = u16::from_str_radix(port, 16)
                && let Ok(socket) = socket.parse()
            {
                listeners.push(Listener { port, socket });
            }
        }
    }
    listeners
}
