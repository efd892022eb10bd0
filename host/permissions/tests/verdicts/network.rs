//! Connections of sandboxed commands, with a made-up resolver. Nothing is connected to.

use std::net::IpAddr;

use context_permissions::{Destination, Rule, Verdict};

use crate::world::Setting;

const OWN_ADDRESS: &str = "198.51.100.7";
const NAMES: [(&str, &[&str]); 9] = [
    ("pypi.example", &["192.0.2.1"]),
    ("files.pypi.example", &["192.0.2.2", "2001:db8::2"]),
    ("nexus.corp.example", &["10.1.2.3"]),
    ("mixed.example", &["127.0.0.1", "192.0.2.3"]),
    ("home.example", &["127.0.0.1"]),
    ("own.example", &[OWN_ADDRESS]),
    ("cloud.example", &["169.254.169.254", "100.100.100.200", "fd00:ec2::254"]),
    ("wrapped.example", &["::ffff:127.0.0.1", "64:ff9b::a9fe:a9fe", "2002:7f00:1::", "fe80::1", "0.0.0.0"]),
    ("xn--bcher-kva.example", &["192.0.2.4"]),
];

/// Gives `ask RULE`, `deny`, or the addresses that would be tried.
fn outcome(setting: &str, target: &str) -> String {
    let policy = Setting::parse(setting).policy();
    let (host, port) = target.rsplit_once(':').unwrap();
    let destination = Destination::new(host, port.parse().unwrap()).unwrap();
    match policy.judge_connection(&destination) {
        Verdict::Ask { rules, .. } => return format!("ask {}", rules.iter().map(Rule::to_string).collect::<String>()),
        Verdict::Deny(_) => return "deny".into(),
        Verdict::Allow => {}
    }
    let resolved = NAMES.iter().filter(|(name, _)| *name == destination.host()).flat_map(|(_, addresses)| *addresses);
    let addresses = resolved.map(|address| address.parse().unwrap()).chain(destination.address()).collect();
    let is_own = |address: IpAddr| address.to_string() == OWN_ADDRESS;
    let reachable = policy.reachable_addresses(&destination, addresses, false, is_own);
    reachable.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(" ")
}

fn check(rows: &[(&str, &str, &str)]) {
    for (setting, target, expected) in rows {
        assert_eq!(outcome(setting, target), *expected, "[{setting}] {target}");
    }
}

#[test]
fn a_host_needs_a_rule_and_a_restriction_wins() {
    check(&[
        ("", "pypi.example:443", "ask Network(pypi.example)"),
        ("", "PyPI.example.:8080", "ask Network(pypi.example:8080)"),
        ("allow Bash WebFetch(domain:pypi.example)", "pypi.example:443", "ask Network(pypi.example)"),
        ("allow Network(PyPI.example)", "pypi.example.:22", "192.0.2.1"),
        ("allow Network(pypi.example:443)", "pypi.example:22", "ask Network(pypi.example:22)"),
        ("allow Network(pypi.example)", "files.pypi.example:443", "ask Network(files.pypi.example)"),
        ("allow Network(*.pypi.example)", "files.pypi.example:443", "192.0.2.2 2001:db8::2"),
        ("allow Network(*.pypi.example)", "pypi.example:443", "ask Network(pypi.example)"),
        ("allow Network(bücher.example)", "xn--bcher-kva.example:443", "192.0.2.4"),
        ("allow Network(*); deny Network(pypi.example)", "PYPI.example:443", "deny"),
        ("allow Network(*); deny WebFetch(domain:*.example)", "pypi.example:443", "deny"),
        ("allow Network(pypi.example); deny Network", "pypi.example:443", "deny"),
        ("allow Network(*); ask Network(pypi.example)", "pypi.example:443", "ask "),
    ]);
}

#[test]
fn an_inner_address_needs_a_rule_for_that_very_host_or_port() {
    check(&[
        ("allow Network(*)", "nexus.corp.example:443", ""),
        ("allow Network(*.corp.example)", "nexus.corp.example:443", ""),
        ("allow Network(nexus.corp.example)", "nexus.corp.example:443", "10.1.2.3"),
        ("allow Network(*)", "10.1.2.3:80", "deny"),
        ("allow Network(10.1.2.*)", "10.1.2.3:80", "deny"),
        ("allow Network(10.1.2.3)", "10.1.2.3:80", "10.1.2.3"),
        ("allow Network(*)", "localhost:80", "deny"),
        ("allow Network(*)", "0x7f.1:80", "deny"),
        ("allow Network(*)", "[::ffff:7f00:1]:80", "deny"),
        ("allow Network(localhost)", "localhost:80", "deny"),
        ("allow Network(localhost:4873)", "127.0.0.1:4873", "127.0.0.1"),
        ("allow Network([::1]:4873)", "[0::1]:4873", "::1"),
        ("allow Network(mixed.example)", "mixed.example:443", "192.0.2.3"),
        ("allow Network(home.example:5432)", "home.example:5432", ""),
        ("allow Network(home.example) Port(5432)", "home.example:5432", "127.0.0.1"),
        ("allow Network(own.example)", "own.example:443", ""),
        ("allow Network(cloud.example) Port(80)", "cloud.example:80", ""),
        ("allow Network(wrapped.example)", "wrapped.example:80", ""),
        ("allow Network(*) Port(80)", "169.254.169.254:80", "deny"),
    ]);
}

#[test]
fn what_names_no_host_is_refused() {
    for host in ["", "a b", "a/b", "*.example", "a)b", "a,b", "[::1"] {
        assert_eq!(Destination::new(host, 443), None, "{host}");
    }
    for rule in ["Network(https://pypi.example)", "Network(pypi.example/simple)", "Network(pypi.example:port)"] {
        assert!(Rule::parse(rule, false).is_err(), "{rule}");
    }
    for opening in ["Network(*.example)", "Network", "Env(*)", "Bash(ls)", "Port(db)"] {
        assert!(Rule::parse_opening(opening).is_err(), "{opening}");
    }
}
