//! The sandbox on macOS: the helper runs under a Seatbelt profile.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use super::guards::{AGENT_SETTINGS, GIT_SETTINGS};
use super::layout::{DeniedPaths, Layout};
use crate::sys::RealPath;

/// Later rules win. Paths are passed as parameters, so that none can be read as part of the profile.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata pseudo-tty ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.logger" "com.apple.bsd.dirhelper"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup (global-name "com.apple.PowerManagement.control" "com.apple.logd" "com.apple.system.notification_center" "com.apple.system.opendirectoryd.membership"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
(allow system-socket (socket-domain AF_UNIX))
"#;

/// The disk that holds the user's files appears a second time under `/System`, which commands may read.
const DATA_VOLUME: &str = "/System/Volumes/Data";
const WRITING: &str = "allow file-read* file-write*";

/// A profile, and the values of its parameters.
struct Profile {
    text: String,
    parameters: Vec<String>,
}

impl Profile {
    fn of(layout: &Layout, own_home: &Path, helper: &Path, closed_ports: &BTreeSet<u16>) -> Profile {
        let mut profile = Profile { text: BASE.into(), parameters: Vec::new() };
        let mut rules = vec![(helper, "allow file-read*"), (&layout.scratch, WRITING), (own_home, WRITING)];
        let in_project = if layout.is_read_only { "allow file-read*" } else { WRITING };
        rules.extend(layout.readable.iter().chain(&layout.caches).map(|path| (path.as_path(), "allow file-read*")));
        rules.extend(layout.writable.iter().map(|path| (path.as_path(), in_project)));
        rules.extend(layout.hidden.iter().map(|path| (path.as_path(), "deny file-read* file-write*")));
        rules.push((DATA_VOLUME.as_ref(), "deny file-read-data"));
        let mut rules: Vec<_> =
            rules.into_iter().filter_map(|(path, rule)| Some((path.real_path().ok()?, rule))).collect();
        rules.sort_by_key(|(path, _)| path.iter().count());
        for (path, rule) in rules {
            let filter = profile.filter("subpath", &path.to_string_lossy());
            profile.text += &format!("({rule} {filter})\n");
        }
        for port in closed_ports {
            profile.text += &format!("(deny network-outbound (remote ip \"localhost:{port}\"))\n");
        }
        // Any other folder may hold a socket of the user's.
        let scratch = profile.filter("subpath", &layout.scratch.to_string_lossy());
        profile.text += &format!("(allow network-bind (local unix-socket {scratch}))\n");
        profile.text += &format!("(allow network-outbound (remote unix-socket {scratch}))\n");
        let [agent, git] = [&AGENT_SETTINGS[..], &GIT_SETTINGS[..]].map(|names| names.join("|").replace('.', "\\."));
        let guarded = [
            format!(r"({agent})$"),
            r"\.claude/".into(),
            r"\.context/[^/]*$".into(),
            r"\.git$".into(),
            format!(r"\.git/((modules|worktrees)/.*/)?({git})(/|$)"),
        ];
        // The rules start at the project, so that one which lies under `.claude` can be written, and so can a clone in scratch.
        for folder in layout.writable.iter().filter_map(|folder| folder.real_path().ok()) {
            let top = folder.parent().filter(|_| folder.ends_with(".git")).unwrap_or(&folder);
            let start = regex::escape(top.to_string_lossy().trim_end_matches('/'));
            let filter = profile.filter("regex", &format!("^{start}/(.*/)?({})", guarded.join("|")));
            profile.text += &format!("(deny file-write* {filter})\n");
        }
        for denied in &layout.denied {
            profile.deny(denied);
        }
        profile
    }

    fn deny(&mut self, denied: &DeniedPaths) {
        let (filter, is_readable) = match denied {
            DeniedPaths::Under { path, is_readable } => (self.filter("subpath", &path.to_string_lossy()), is_readable),
            DeniedPaths::Matching { regex, exceptions, is_readable } => {
                let mut filters = self.filter("regex", regex);
                for exception in exceptions {
                    filters += &format!(" (require-not {})", self.filter("regex", exception));
                }
                (format!("(require-all {filters})"), is_readable)
            }
        };
        let operations = if *is_readable { "file-write*" } else { "file-read-data file-write*" };
        self.text += &format!("(deny {operations} {filter})\n");
    }

    fn filter(&mut self, kind: &str, value: &str) -> String {
        self.parameters.push(value.into());
        format!("({kind} (param \"P{}\"))", self.parameters.len() - 1)
    }
}

/// Seatbelt cannot tell a command's server from the user's. So the user's are those that ran before our first sandbox.
fn users_ports() -> io::Result<&'static BTreeSet<u16>> {
    static PORTS: OnceLock<BTreeSet<u16>> = OnceLock::new();
    if let Some(ports) = PORTS.get() {
        return Ok(ports);
    }
    let table = Command::new("/usr/sbin/netstat").args(["-an", "-p", "tcp"]).output()?;
    Ok(PORTS.get_or_init(|| listening_ports(&String::from_utf8_lossy(&table.stdout))))
}

fn listening_ports(netstat_table: &str) -> BTreeSet<u16> {
    let port_of = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, local, _, "LISTEN", ..] => local.rsplit('.').next()?.parse().ok(),
        _ => None,
    };
    netstat_table.lines().filter_map(port_of).collect()
}

pub fn command(layout: &Layout, own_home: &Path, helper: &Path, proxy_port: u16) -> io::Result<Command> {
    let mut closed_ports = users_ports()?.clone();
    closed_ports.retain(|port| *port != proxy_port && !layout.ports.contains(port));
    let profile = Profile::of(layout, own_home, helper, &closed_ports);
    let mut command = Command::new("/usr/bin/sandbox-exec");
    for (index, value) in profile.parameters.iter().enumerate() {
        command.arg("-D").arg(format!("P{index}={value}"));
    }
    command.arg("-p").arg(profile.text).arg(helper);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_denied_inside_the_project_comes_last_so_that_it_wins() {
        let denied = vec![
            DeniedPaths::Matching {
                regex: "^/a/.*key$".into(),
                exceptions: vec!["sample\"".into()],
                is_readable: false,
            },
            DeniedPaths::Under { path: "/a/gen".into(), is_readable: true },
        ];
        let layout = Layout { writable: vec!["/".into()], denied, ..Layout::default() };
        let profile = Profile::of(&layout, "/missing".as_ref(), "/missing".as_ref(), &BTreeSet::new());
        assert_eq!(profile.parameters[3..], ["^/a/.*key$", "sample\"", "/a/gen"]);
        let ending = r#"(deny file-read-data file-write* (require-all (regex (param "P3")) (require-not (regex (param "P4")))))
(deny file-write* (subpath (param "P5")))
"#;
        assert!(profile.text.ends_with(ending), "{}", profile.text);
    }

    #[test]
    fn the_users_servers_are_closed_and_other_local_ports_are_open() {
        let table = "Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
tcp46      0      0  *.3000                 *.*                    LISTEN
tcp6       0      0  ::1.6379               *.*                    LISTEN
tcp4       0      0  127.0.0.1.50123        127.0.0.1.5432         ESTABLISHED";
        let ports = listening_ports(table);
        assert_eq!(ports, [3000, 5432, 6379].into());
        let text = Profile::of(&Layout::default(), "/missing".as_ref(), "/missing".as_ref(), &ports).text;
        let opened = text.find(r#"(allow network-outbound (remote ip "localhost:*"))"#).unwrap();
        assert!(text[opened..].contains(r#"(deny network-outbound (remote ip "localhost:5432"))"#), "{text}");
    }

    #[test]
    fn only_the_projects_own_settings_are_guarded() {
        let home = tempfile::tempdir().unwrap();
        let project = home.path().real_path().unwrap().join(".claude/worktrees/a+b");
        std::fs::create_dir_all(&project).unwrap();
        let layout = Layout { writable: vec![project.clone()], ..Layout::default() };
        let profile = Profile::of(&layout, "/missing".as_ref(), "/missing".as_ref(), &BTreeSet::new());
        let guard = regex::Regex::new(profile.parameters.last().unwrap()).unwrap();
        for (path, is_guarded) in [
            ("src/main.rs", false),
            (".git/index", false),
            (".git/hooks/pre-commit", true),
            ("inner/.claude/settings.json", true),
            ("/tmp/clone/.git/config", false),
        ] {
            assert_eq!(guard.is_match(&project.join(path).to_string_lossy()), is_guarded, "{path}");
        }
    }
}
