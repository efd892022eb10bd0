//! The sandbox on macOS: the helper runs under a Seatbelt profile.

use std::path::Path;
use std::process::Command;

use super::guards::{AGENT_SETTINGS, GIT_SETTINGS};
use super::layout::Layout;

/// Later rules win. Paths are passed as parameters, so that none can be read as part of the profile.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata pseudo-tty ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.logger" "com.apple.bsd.dirhelper"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow network-bind network-inbound (local ip "localhost:*"))
"#;

pub fn command(layout: &Layout, helper: &Path) -> Command {
    let (mut command, mut profile) = (Command::new("/usr/bin/sandbox-exec"), String::from(BASE));
    let mut rules = vec![(helper, "allow file-read*"), (&layout.scratch, "allow file-read* file-write*")];
    rules.extend(layout.readable.iter().map(|path| (path.as_path(), "allow file-read*")));
    rules.extend(layout.writable.iter().map(|path| (path.as_path(), "allow file-read* file-write*")));
    rules.extend(layout.hidden.iter().map(|path| (path.as_path(), "deny file-read* file-write*")));
    let mut rules: Vec<_> =
        rules.into_iter().filter_map(|(path, rule)| Some((path.canonicalize().ok()?, rule))).collect();
    rules.sort_by_key(|(path, _)| path.iter().count());
    for (index, (path, rule)) in rules.iter().enumerate() {
        command.arg("-D").arg(format!("P{index}={}", path.display()));
        profile += &format!("({rule} (subpath (param \"P{index}\")))\n");
    }
    let [agent, git] = [&AGENT_SETTINGS[..], &GIT_SETTINGS[..]].map(|names| names.join("|").replace('.', "\\."));
    profile += &format!(
        r#"(deny file-write* (regex #"/({agent})$") (regex #"/\.claude/") (regex #"/\.context/[^/]*$") (regex #"/\.git$"))
(deny file-write* (regex #"/\.git/((modules|worktrees)/.*/)?({git})(/|$)"))
(deny file-read-data file-write* (require-all (vnode-type REGULAR-FILE) (regex #"/\.env(rc|\.[^/]*)?$") (require-not (regex #"(example|sample|template|dist|defaults)$"))))
"#
    );
    for port in &layout.ports {
        profile += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    command.arg("-p").arg(profile).arg(helper);
    command
}
