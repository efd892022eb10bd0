//! The sandbox on macOS: the helper runs under a Seatbelt profile.

use std::path::Path;
use std::process::Command;

use super::guards::{AGENT_SETTINGS, GIT_SETTINGS};
use super::layout::{DeniedPaths, Layout};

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
"#;

const WRITING: &str = "allow file-read* file-write*";

/// A profile, and the values of its parameters.
struct Profile {
    text: String,
    parameters: Vec<String>,
}

impl Profile {
    fn of(layout: &Layout, own_home: &Path, helper: &Path) -> Profile {
        let mut profile = Profile { text: BASE.into(), parameters: Vec::new() };
        let mut rules = vec![(helper, "allow file-read*"), (&layout.scratch, WRITING), (own_home, WRITING)];
        let in_project = if layout.is_read_only { "allow file-read*" } else { WRITING };
        rules.extend(layout.readable.iter().chain(&layout.caches).map(|path| (path.as_path(), "allow file-read*")));
        rules.extend(layout.writable.iter().map(|path| (path.as_path(), in_project)));
        rules.extend(layout.hidden.iter().map(|path| (path.as_path(), "deny file-read* file-write*")));
        let mut rules: Vec<_> =
            rules.into_iter().filter_map(|(path, rule)| Some((path.canonicalize().ok()?, rule))).collect();
        rules.sort_by_key(|(path, _)| path.iter().count());
        for (path, rule) in rules {
            let filter = profile.filter("subpath", &path.to_string_lossy());
            profile.text += &format!("({rule} {filter})\n");
        }
        for port in &layout.ports {
            profile.text += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
        }
        let [agent, git] = [&AGENT_SETTINGS[..], &GIT_SETTINGS[..]].map(|names| names.join("|").replace('.', "\\."));
        let guarded = [
            format!(r"({agent})$"),
            r"\.claude/".into(),
            r"\.context/[^/]*$".into(),
            r"\.git$".into(),
            format!(r"\.git/((modules|worktrees)/.*/)?({git})(/|$)"),
        ];
        // The rules start at the project, so that one which lies under `.claude` can be written, and so can a clone in scratch.
        for folder in layout.writable.iter().filter_map(|folder| folder.canonicalize().ok()) {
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

pub fn command(layout: &Layout, own_home: &Path, helper: &Path) -> Command {
    let profile = Profile::of(layout, own_home, helper);
    let mut command = Command::new("/usr/bin/sandbox-exec");
    for (index, value) in profile.parameters.iter().enumerate() {
        command.arg("-D").arg(format!("P{index}={value}"));
    }
    command.arg("-p").arg(profile.text).arg(helper);
    command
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
        let profile = Profile::of(&layout, "/missing".as_ref(), "/missing".as_ref());
        assert_eq!(profile.parameters[2..], ["^/a/.*key$", "sample\"", "/a/gen"]);
        let ending = r#"(deny file-read-data file-write* (require-all (regex (param "P2")) (require-not (regex (param "P3")))))
(deny file-write* (subpath (param "P4")))
"#;
        assert!(profile.text.ends_with(ending), "{}", profile.text);
    }

    #[test]
    fn only_the_projects_own_settings_are_guarded() {
        let home = tempfile::tempdir().unwrap();
        let project = home.path().canonicalize().unwrap().join(".claude/worktrees/a+b");
        std::fs::create_dir_all(&project).unwrap();
        let layout = Layout { writable: vec![project.clone()], ..Layout::default() };
        let profile = Profile::of(&layout, "/missing".as_ref(), "/missing".as_ref());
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
