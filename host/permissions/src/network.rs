//! Which hosts a sandboxed command may connect to. A name is judged before it is looked up, because a lookup can carry
//! data out too. The addresses that it resolves to are judged afterwards.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::Host;

use crate::policy::Policy;
use crate::rule::{Effect, Rule};
use crate::tool_names::{NETWORK, WEB_FETCH};
use crate::verdict::{Reason, Refusal, Verdict};
use crate::wildcard;

const WEB_PORTS: [u16; 2] = [80, 443];
const LONGEST_NAME: usize = 253;
/// The metadata services of clouds that lie outside the link-local ranges: Alibaba's, Azure's, Oracle's and Amazon's.
const METADATA_SERVICES: [IpAddr; 4] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
];

/// Where a connection is to go. Each host has one spelling here, so `0x7f.1` is `127.0.0.1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    host: Host,
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Zone {
    Public,
    Private,
    ThisMachine,
    /// These are link-local and multicast addresses, and clouds' metadata services.
    Special,
}

/// The host and the port that a rule names. Without a port it is about all of them.
pub(crate) struct HostPattern {
    host: String,
    port: Option<u16>,
}

impl Destination {
    /// Gives `None` if `host` is neither a name nor an address.
    pub fn new(host: &str, port: u16) -> Option<Destination> {
        let host = Host::parse(host.trim_end_matches('.')).ok()?;
        if let Host::Domain(name) = &host {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
            if name.len() > LONGEST_NAME || !name.bytes().all(is_plain) {
                return None;
            }
        }
        Some(Destination { host, port })
    }

    /// An IPv6 address is in brackets.
    pub fn host(&self) -> String {
        self.host.to_string()
    }

    /// The address, if no lookup is needed to know it.
    pub fn address(&self) -> Option<IpAddr> {
        match &self.host {
            Host::Ipv4(address) => Some((*address).into()),
            Host::Ipv6(address) => Some((*address).into()),
            Host::Domain(name) if name == "localhost" || name.ends_with(".localhost") => {
                Some(Ipv4Addr::LOCALHOST.into())
            }
            Host::Domain(_) => None,
        }
    }

    /// The rule that allows it. A web port goes without saying, except on this machine.
    pub fn rule(&self) -> Rule {
        if self.address().is_some_and(|address| zone_of(address) == Zone::ThisMachine) {
            return Rule::exact(NETWORK, format!("{}:{}", self.host, self.port));
        }
        Rule::exact(NETWORK, self)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if WEB_PORTS.contains(&self.port) {
            write!(formatter, "{}", self.host)
        } else {
            write!(formatter, "{}:{}", self.host, self.port)
        }
    }
}

impl HostPattern {
    /// Gives `None` for what names no host, such as a whole URL.
    pub(crate) fn parse(specifier: &str) -> Option<HostPattern> {
        let specifier = specifier.trim_start_matches("domain:").trim();
        let (host, port) = match specifier.rsplit_once(':') {
            Some((host, "*")) => (host, None),
            Some((host, port)) if !port.ends_with(']') => (host, Some(port.parse().ok()?)),
            _ => (specifier, None),
        };
        // The parser of hosts lets a star through, and gives the rest the spelling that a destination has.
        let host = Host::parse(host.trim_end_matches('.')).ok()?.to_string();
        Some(HostPattern { host, port })
    }

    fn covers(&self, destination: &Destination) -> bool {
        wildcard::matches_host(&self.host, &destination.host()) && self.port.is_none_or(|own| own == destination.port)
    }

    /// The port, if this names one on this machine.
    pub(crate) fn local_port(&self) -> Option<u16> {
        self.port.filter(|_| ["localhost", "127.0.0.1", "[::1]"].contains(&self.host.as_str()))
    }
}

impl Policy {
    pub fn judge_connection(&self, destination: &Destination) -> Verdict {
        if let Some(rule) = self.rule_about(Effect::Deny, destination) {
            return Verdict::Deny(Refusal::Rule(rule.clone()));
        }
        let inner_address = destination.address().filter(|address| zone_of(*address) != Zone::Public);
        if inner_address.is_some_and(|address| !self.may_reach(destination, zone_of(address), false)) {
            return Verdict::Deny(Refusal::InnerAddress);
        }
        if self.rule_about(Effect::Ask, destination).is_some() {
            return Verdict::always_ask(Reason::AskRule);
        }
        if inner_address.is_some() || self.rule_about(Effect::Allow, destination).is_some() {
            return Verdict::Allow;
        }
        Verdict::ask(Reason::NewHost, destination.rule())
    }

    /// Keeps those addresses of an allowed destination that may be connected to. `was_approved` says that the user has
    /// said yes to this very host. `is_own` tells the addresses of this machine's interfaces.
    pub fn reachable_addresses(
        &self,
        destination: &Destination,
        mut addresses: Vec<IpAddr>,
        was_approved: bool,
        is_own: impl Fn(IpAddr) -> bool,
    ) -> Vec<IpAddr> {
        addresses.retain(|&address| {
            let zone = match zone_of(address) {
                Zone::Public | Zone::Private if is_own(address) => Zone::ThisMachine,
                zone => zone,
            };
            self.may_reach(destination, zone, was_approved)
        });
        addresses
    }

    /// Whoever owns a name can point it anywhere, so no name leads to this machine or to a metadata service by itself.
    fn may_reach(&self, destination: &Destination, zone: Zone, was_approved: bool) -> bool {
        let is_exact = |pattern: &HostPattern| pattern.host == destination.host() && pattern.covers(destination);
        let exact_rules: Vec<_> = self.host_patterns(Effect::Allow).filter(is_exact).collect();
        let is_literal = destination.address().is_some();
        match zone {
            Zone::Public => true,
            Zone::Private => was_approved || !exact_rules.is_empty(),
            Zone::ThisMachine => {
                self.open_ports().contains(&destination.port)
                    || is_literal && exact_rules.iter().any(|pattern| pattern.port.is_some())
            }
            Zone::Special => is_literal && !exact_rules.is_empty(),
        }
    }

    /// A site that may not be fetched is closed to commands too. But a site that may be fetched is not open to them, as
    /// a command can send it anything.
    fn rule_about(&self, effect: Effect, destination: &Destination) -> Option<&Rule> {
        let names_it = |rule: &&Rule| match &rule.specifier {
            None => rule.is(NETWORK),
            Some(specifier) if rule.is(NETWORK) || effect.restricts() && rule.is(WEB_FETCH) => {
                HostPattern::parse(specifier).is_some_and(|pattern| pattern.covers(destination))
            }
            Some(_) => false,
        };
        self.with_effect(effect).map(|entry| &entry.rule).find(names_it)
    }

    pub(crate) fn host_patterns(&self, effect: Effect) -> impl Iterator<Item = HostPattern> {
        self.with_effect(effect).filter_map(|entry| entry.rule.host_pattern())
    }
}

fn zone_of(address: IpAddr) -> Zone {
    if METADATA_SERVICES.contains(&address) {
        return Zone::Special;
    }
    match address {
        IpAddr::V4(address) => match address.octets() {
            [0 | 127, ..] => Zone::ThisMachine,
            [169, 254, ..] | [224..=255, ..] => Zone::Special,
            // The last range is shared by carriers and by networks such as Tailscale.
            [10, ..] | [172, 16..32, ..] | [192, 168, ..] | [100, 64..128, ..] => Zone::Private,
            _ => Zone::Public,
        },
        IpAddr::V6(address) if address.is_loopback() || address.is_unspecified() => Zone::ThisMachine,
        IpAddr::V6(address) => match (embedded_address(address), address.segments()[0]) {
            (Some(embedded), _) => zone_of(embedded.into()),
            (None, 0xfe80..0xfec0 | 0xff00..) => Zone::Special,
            (None, 0xfc00..0xfe00 | 0xfec0..0xff00) => Zone::Private,
            (None, _) => Zone::Public,
        },
    }
}

/// The IPv4 address that a mapped, a NAT64 or a 6to4 address leads to.
fn embedded_address(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let from_halves = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        [0x64, 0xff9b, .., high, low] | [0x2002, high, low, ..] => Some(from_halves(high, low)),
        _ => address.to_ipv4(),
    }
}
