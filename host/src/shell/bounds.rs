//! Finds where a command ran into the sandbox's outer bounds. The kernel does not say which path a command missed, so a
//! path, a port or a variable counts if the command or its errors name it, and we know that we keep it from commands.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use context_permissions::FileUse;
use regex::Regex;

use super::aftermath::FinishedCommand;
use super::{Obstacle, Shell};
use crate::sandbox::{self, Guard, Layout, Tier};
use crate::sys::{self, Stamp};

/// No more paths than this are looked up on the disk.
const MOST_PATHS: usize = 100;
const MISSING: [&str; 9] = [
    "no such file",
    "not found",
    "enoent",
    "does not exist",
    "cannot find",
    "can't open",
    "cannot connect",
    "not a dir",
    "does not appear to be",
];
const UNWRITABLE: [&str; 4] = ["read-only file system", "erofs", "resource busy", "ebusy"];
/// Landlock gives this error for reading and for writing alike.
const DENIED: [&str; 2] = ["permission denied", "eacces"];
/// The kernel's counts show that a connection was stopped. These words show that it mattered, and was no mere probe.
const NETWORK_TROUBLE: [&str; 12] = [
    "unreachable",
    "resolve",
    "resolution",
    "enotfound",
    "eai_again",
    "enetunreach",
    "unknownhost",
    "not known",
    "dial tcp",
    "connect",
    "refused",
    "socket",
];
/// Without namespaces, a lookup of a name fails before the kernel could count it.
const LOOKUP_TROUBLE: [&str; 4] = ["could not resolve host", "name resolution", "eai_again", "unknownhost"];
const SIGNING_TROUBLE: [&str; 2] = ["failed to sign the data", "failed to write commit object"];
/// Commands have these, or their own in place of them.
const OWN_PATHS: &str = "/proc /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/fd /dev/stdin /dev/stdout /dev/stderr /dev/shm";

/// A path in an error message. It has a slash, or stands in quotes.
static PATH: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"['"‘`]([^'"’`\n]{1,1024})['"’`]|([^\s'"‘’`:,;()\[\]<>=]*/[^\s'"‘’`:,;()\[\]<>]+)"#).ok()
});

/// The lines of a command's output that report trouble.
#[derive(Default)]
struct Complaints<'a> {
    missing: Vec<&'a str>,
    unwritable: Vec<&'a str>,
    is_about_network: bool,
    is_about_lookup: bool,
    is_about_signing: bool,
}

impl<'a> Complaints<'a> {
    fn in_output(output: &'a str, tier: Tier) -> Complaints<'a> {
        let mut complaints = Complaints::default();
        for line in output.lines() {
            let lower = line.to_ascii_lowercase();
            let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
            if says(&MISSING) || says(&DENIED) {
                complaints.missing.push(line);
            }
            if says(&UNWRITABLE) || says(&DENIED) && tier == Tier::Landlock {
                complaints.unwritable.push(line);
            }
            complaints.is_about_network |= says(&NETWORK_TROUBLE);
            complaints.is_about_lookup |= says(&LOOKUP_TROUBLE);
            complaints.is_about_signing |= says(&SIGNING_TROUBLE);
        }
        complaints
    }
}

impl Shell {
    /// `is_network_explained` says that the proxy has already told of a refusal.
    pub(super) fn obstacles_at_bounds(&self, command: &FinishedCommand, is_network_explained: bool) -> Vec<Obstacle> {
        let runner = command.job.runner();
        let Some(layout) = &runner.layout else { return Vec::new() };
        let complaints = Complaints::in_output(command.output, runner.tier);
        let mut obstacles = self.hidden_paths(command, layout, &complaints);
        for obstacle in self.unwritable_paths(command, layout, &complaints) {
            let is_hidden =
                matches!(&obstacle, Obstacle::ReadOnly(path) if obstacles.contains(&Obstacle::Hidden(path.clone())));
            if !is_hidden && !obstacles.contains(&obstacle) {
                obstacles.push(obstacle);
            }
        }
        let has_failed_silently = command.has_failed && command.output.trim().is_empty();
        if !is_network_explained && (complaints.is_about_network || has_failed_silently) {
            obstacles.extend(self.stopped_connections(command, &complaints));
        }
        if command.has_failed && complaints.is_about_signing {
            obstacles.push(Obstacle::SigningKeys);
        }
        for name in &layout.withheld_variables {
            let source = &command.judged.script.source;
            let is_expanded = [format!("${name}"), format!("${{{name}")].iter().any(|usage| has_word(source, usage));
            if is_expanded && !source.contains(&format!("{name}="))
                || command.has_failed && has_word(command.output, name)
            {
                obstacles.push(Obstacle::WithheldVariable(name.clone()));
            }
        }
        obstacles
    }

    /// The paths that the model may think it has written in the user's home folder.
    pub(super) fn writes_to_own_home(&self, command: &FinishedCommand) -> BTreeSet<PathBuf> {
        let runner = command.job.runner();
        let Some((own_home, layout)) = runner.own_home.as_ref().zip(runner.layout.as_ref()) else {
            return BTreeSet::new();
        };
        let entries = notable_entries(own_home);
        let changed = entries.iter().filter(|(name, stamp)| command.before.own_home_entries.get(*name) != Some(stamp));
        let mut paths: BTreeSet<_> = changed.map(|(name, _)| layout.home.join(name)).collect();
        let written = command.judged.script.operands.iter().filter(|operand| operand.usage == FileUse::Write);
        for path in self.paths_from(command, written.map(|operand| operand.path.as_str())) {
            let is_there = path.strip_prefix(&layout.home).is_ok_and(|rest| own_home.join(rest).is_file());
            if is_there && !layout.shows(&path) && !path.starts_with(&layout.cache_home) {
                paths.insert(path);
            }
        }
        paths
    }

    fn hidden_paths(&self, command: &FinishedCommand, layout: &Layout, complaints: &Complaints) -> Vec<Obstacle> {
        let script = &command.judged.script;
        let words = script.operands.iter().map(|operand| &operand.path).chain(&script.visited);
        let named = self.paths_from(command, words.map(String::as_str));
        let missed = self.paths_from(command, complaints.missing.iter().flat_map(|line| paths_in(line)));
        let mut obstacles = Vec::new();
        for path in named.union(&missed) {
            let is_own = OWN_PATHS.split(' ').any(|own| path.starts_with(own))
                || self.in_scratch(path).is_some_and(|own| own.symlink_metadata().is_ok());
            // An error that names a folder above the project is about something within it.
            let is_mere_ancestor = !named.contains(path) && self.permissions.project.top().starts_with(path);
            if !layout.shows(path) && !is_own && !is_mere_ancestor && path.parent().is_some() && path.exists() {
                let is_news = self.is_unexplained(path);
                if is_news || missed.contains(path) {
                    obstacles.push(Obstacle::Hidden(path.clone()));
                }
            }
        }
        obstacles
    }

    fn unwritable_paths(&self, command: &FinishedCommand, layout: &Layout, complaints: &Complaints) -> Vec<Obstacle> {
        let mut obstacles = Vec::new();
        // A command that only reads has merely shown such words.
        if command.judged.script.only_reads() {
            return obstacles;
        }
        let has_own_folders = command.job.runner().tier.has_own_network();
        for line in &complaints.unwritable {
            let paths = self.paths_from(command, paths_in(line));
            // A line in which no path is found counts too, as a shell does not quote the file of a redirection.
            let is_about_project = paths.iter().all(|path| layout.writable.iter().any(|root| path.starts_with(root)));
            if layout.is_read_only && is_about_project {
                obstacles.push(Obstacle::Planning);
            }
            // The program that complains often names itself first.
            for path in paths.into_iter().filter(|path| !line.starts_with(path.to_string_lossy().as_ref())) {
                let mut guards = command.job.guards.paths.iter();
                let guarded = guards.find(|(above, guard)| **guard == Guard::ReadOnly && path.starts_with(above));
                if let Some((settings, _)) = guarded.filter(|(above, _)| sandbox::steers_programs(above)) {
                    obstacles.push(Obstacle::GuardedSettings(settings.clone()));
                } else if self.in_scratch(&path).is_some() {
                    obstacles.extend((!has_own_folders).then_some(Obstacle::SharedTemporary));
                } else if !layout.writable.iter().any(|root| path.starts_with(root))
                    && !path.starts_with(&layout.scratch)
                {
                    obstacles.push(Obstacle::ReadOnly(path));
                }
            }
        }
        obstacles
    }

    fn stopped_connections(&self, command: &FinishedCommand, complaints: &Complaints) -> Vec<Obstacle> {
        let runner = command.job.runner();
        let blocked = runner.blocked_connections();
        let mut obstacles = Vec::new();
        if blocked.local {
            let is_named = |port: &u16| {
                let number = port.to_string();
                has_word(command.output, &number) || has_word(&command.judged.script.source, &number)
            };
            let ports: BTreeSet<_> = sandbox::listeners().iter().map(|server| server.port).filter(is_named).collect();
            let own = runner.listening();
            let closed = ports.difference(&own).filter(|port| !self.ports.is_published(**port));
            obstacles.extend(closed.map(|port| Obstacle::ClosedPort(*port)));
        }
        let has_missed_name =
            runner.tier == Tier::Landlock && complaints.is_about_lookup && !command.judged.script.only_reads();
        if (blocked.outward || has_missed_name) && runner.abilities.has_network {
            obstacles.push(Obstacle::Unproxied);
        } else if blocked.outward && command.has_failed && complaints.is_about_network {
            obstacles.push(Obstacle::NoNetwork);
        }
        obstacles
    }

    /// The words as absolute paths, as they are spelled.
    fn paths_from<'a>(&self, command: &FinishedCommand, words: impl Iterator<Item = &'a str>) -> BTreeSet<PathBuf> {
        let folder = self.permissions.project.seen_from(command.before.directory.clone());
        // Of a pattern, the folders before its first wildcard count.
        let literal = |word: &'a str| match word.find(['*', '?']) {
            Some(wildcard) => word[..wildcard].rsplit_once('/').map_or(".", |(folders, _)| folders),
            None => word,
        };
        words.take(MOST_PATHS).map(|word| folder.spell(literal(word))).collect()
    }
}

fn paths_in(line: &str) -> impl Iterator<Item = &str> {
    let matches = PATH.iter().flat_map(move |pattern| pattern.captures_iter(line));
    let words = matches.filter_map(|found| found.get(1).or(found.get(2))).map(|word| word.as_str());
    words.map(|word| word.trim_end_matches('.')).filter(|word| !word.is_empty())
}

/// Whether `word` stands in `text`, and not as a part of a longer name.
fn has_word(text: &str, word: &str) -> bool {
    let continues = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_whole = |at: usize| {
        (word.starts_with('$') || !text[..at].ends_with(continues)) && !text[at + word.len()..].starts_with(continues)
    };
    text.match_indices(word).any(|(at, _)| is_whole(at))
}

/// The entries of the sandbox's own home folder that a user would look for in theirs. Tools keep their state in hidden
/// folders, which are left out.
pub fn notable_entries(own_home: &Path) -> BTreeMap<PathBuf, Option<Stamp>> {
    let entries = own_home.read_dir().into_iter().flatten().flatten();
    let is_notable = |entry: &std::fs::DirEntry| {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        let is_settings = name.ends_with("rc") || name.ends_with("profile") || name.ends_with("config");
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        if name.starts_with('.') { is_settings && !is_folder } else { name != "go" }
    };
    let stamp_of = |entry: &std::fs::DirEntry| {
        sys::entry_metadata(entry).ok().filter(|found| found.is_file()).map(|found| Stamp::of(&found))
    };
    entries.filter(is_notable).map(|entry| (entry.file_name().into(), stamp_of(&entry))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_in_errors_as_programs_word_them() {
        for (line, expected) in [
            ("cat: /srv/data/a.csv: No such file or directory", &["/srv/data/a.csv"][..]),
            ("touch: cannot touch 'my notes': Read-only file system", &["my notes"]),
            ("error: could not lock config file .git/config: File exists", &[".git/config"]),
            ("Error: ENOENT: no such file or directory, open \"/srv/a\"", &["/srv/a"]),
            ("Cannot connect to the Docker daemon at unix:///var/run/docker.sock.", &["///var/run/docker.sock"]),
            ("ModuleNotFoundError: No module named x", &[]),
        ] {
            assert_eq!(paths_in(line).collect::<Vec<_>>(), expected, "{line}");
        }
    }
}
