//! The helper's side of the network: where commands find the proxy, and what they tried without it.

use std::net::SocketAddr;

use crate::sandbox::Blocked;

/// Commands reach these directly, as they are their own servers.
const OWN_HOSTS: [&str; 5] = ["localhost", ".localhost", "127.0.0.1", "0.0.0.0", "::1"];

/// Tools that look for their own updates, or report on their use, would each raise a question about a host.
const NO_CALLS_HOME: [(&str, &str); 6] = [
    ("npm_config_update_notifier", "false"),
    ("NO_UPDATE_NOTIFIER", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("DO_NOT_TRACK", "1"),
    ("NEXT_TELEMETRY_DISABLED", "1"),
    ("CHECKPOINT_DISABLE", "1"),
];

/// These tools would give up on a connection within a minute, while the user may still be reading the question.
const TIMEOUTS: [&str; 4] = ["UV_HTTP_CONNECT_TIMEOUT", "UV_HTTP_TIMEOUT", "PIP_TIMEOUT", "CARGO_HTTP_TIMEOUT"];
const SECONDS_TO_WAIT: &str = "600";

/// The variables that send programs to the proxy. `has_upstream` says that the user has a proxy of their own, which
/// some of their settings may name too.
pub fn proxy_variables(proxy: SocketAddr, has_upstream: bool) -> Vec<(String, String)> {
    let url = format!("http://{proxy}");
    let mut variables = Vec::new();
    for (name, value) in [("http_proxy", &url), ("https_proxy", &url), ("no_proxy", &OWN_HOSTS.join(","))] {
        // A rule may have passed the user's own in.
        for name in [name.into(), name.to_uppercase()].into_iter().filter(|name| std::env::var_os(name).is_none()) {
            variables.push((name, value.clone()));
        }
    }
    variables.extend(NO_CALLS_HOME.map(|(name, value)| (name.into(), value.into())));
    for name in TIMEOUTS.into_iter().filter(|name| std::env::var_os(name).is_none()) {
        variables.push((name.into(), SECONDS_TO_WAIT.into()));
    }
    variables.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
    variables.extend(["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"].map(|name| (name.into(), url.clone())));
    if has_upstream {
        variables.push(("CARGO_HTTP_PROXY".into(), url));
    }
    // The JVM reads none of those. JAVA_TOOL_OPTIONS would reach every JVM, but each would print a line about it.
    let mut options = String::from("-Daether.connector.http.useSystemProperties=true");
    for scheme in ["http", "https"] {
        options += &format!(" -D{scheme}.proxyHost={} -D{scheme}.proxyPort={}", proxy.ip(), proxy.port());
    }
    for name in ["MAVEN_OPTS", "GRADLE_OPTS", "SBT_OPTS"] {
        let own = std::env::var(name).unwrap_or_default();
        variables.push((name.into(), format!("{own} {options}").trim_start().into()));
    }
    variables
}

/// The kernel's counts of what went nowhere, on a network that only commands use.
#[derive(Clone, Copy, Default)]
pub struct FailureCounts {
    unroutable: u64,
    refused: u64,
}

impl FailureCounts {
    pub fn read() -> FailureCounts {
        let table = std::fs::read_to_string("/proc/net/snmp").unwrap_or_default();
        // Each protocol has a row of names, and then a row of numbers.
        let count = |protocol: &str, name: &str| {
            let mut rows = table.lines().filter(|row| row.starts_with(protocol));
            let column = rows.next()?.split(' ').position(|heading| heading == name)?;
            rows.next()?.split(' ').nth(column)?.parse::<u64>().ok()
        };
        // A lookup of a name ends as one or the other, depending on where the resolver is.
        let unroutable = count("Ip:", "OutNoRoutes").unwrap_or(0) + count("Udp:", "NoPorts").unwrap_or(0);
        FailureCounts { unroutable, refused: count("Tcp:", "AttemptFails").unwrap_or(0) }
    }

    pub fn since(self, earlier: FailureCounts) -> Blocked {
        Blocked { outward: self.unroutable > earlier.unroutable, local: self.refused > earlier.refused }
    }
}
