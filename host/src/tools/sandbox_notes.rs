//! What the model is told when the sandbox has hindered a command: what was blocked, and the smallest way forward.

use std::path::Path;

use context_language::{Message, message, tr};
use context_permissions::Destination;
use indexmap::{IndexMap, IndexSet};

use super::Workspace;
use crate::sandbox::SettingsChange;
use crate::shell::{HostProblem, Obstacle};

const MOST_NAMED: usize = 10;
/// In a note, this stands for the things that it is about.
const THEM: &str = "{}";

/// Obstacles of one kind share a note.
pub fn explain(obstacles: &[Obstacle], workspace: &Workspace) -> Vec<String> {
    let folder = workspace.folder();
    let mut notes: IndexMap<String, IndexSet<String>> = IndexMap::new();
    for obstacle in obstacles {
        let (words, subject) = describe(obstacle, &|path| folder.display(path));
        notes.entry(words).or_default().insert(subject);
    }
    let note = |(words, subjects): (String, IndexSet<String>)| {
        format!("[{}]", words.replacen(THEM, listing(&Vec::from_iter(subjects)).english(), 1))
    };
    notes.into_iter().map(note).collect()
}

/// The user hears of what happened to their settings too.
pub fn tell_user(obstacles: &[Obstacle], workspace: &Workspace) {
    let shown = |path: &Path| workspace.project.display(path);
    let mut accepted = Vec::new();
    for obstacle in obstacles {
        let Obstacle::ChangedSettings(change) = obstacle else { continue };
        let notice = match change {
            SettingsChange::Accepted(path) => {
                accepted.push(shown(path));
                continue;
            }
            SettingsChange::PutBack { path, aside: None } => tr!("{} was deleted, and is back", shown(path)),
            SettingsChange::PutBack { path, aside: Some(aside) } => tr!(
                "{} changed while a command ran, and is back as it was. The other version is {}",
                shown(path),
                shown(aside)
            ),
            SettingsChange::KeysPutBack(keys) => tr!(
                "In git's config, {} changed while a command ran, and is back as it was. The other version is beside \
                 it, as config.blocked-XXXX",
                listing(keys)
            ),
        };
        workspace.events.notify(notice);
    }
    if !accepted.is_empty() {
        workspace.events.notify(tr!("git has changed agents' settings: {}", listing(&accepted)));
    }
}

/// Gives the words of a note, and what this obstacle adds to it.
fn describe(obstacle: &Obstacle, shown: &dyn Fn(&Path) -> String) -> (String, String) {
    let (words, subject) = match obstacle {
        Obstacle::Closed(path) => (
            "Closed to commands, which find a placeholder or cannot write there: {}. If this one needs that, run it \
             again with those paths in the argument open_files, which asks the user",
            shown(path),
        ),
        Obstacle::Unsaved(path) => (
            "Read-only to commands, because a change could not be undone: {}. If this one must change that, run it \
             again with those paths in the argument open_files, which asks the user",
            shown(path),
        ),
        Obstacle::Denied(path) => (
            "The user's rules restrict {}, so commands find a placeholder or cannot write there. Do not work around it",
            shown(path),
        ),
        Obstacle::Hidden(path) => (
            "The sandbox hides the user's {}. To read that, run this again with those paths in the argument open_files, \
             which asks the user. To change it, or to use a socket, use outside_sandbox",
            shown(path),
        ),
        Obstacle::ReadOnly(path) => {
            ("The sandbox cannot write to {}. Use the project or $TMPDIR, or else outside_sandbox", shown(path))
        }
        Obstacle::MadeInOwnHome(path) => (
            "Commands have a home folder of their own, so the user and the file tools do not see {}. Use the project or \
             /tmp, or else outside_sandbox",
            shown(path),
        ),
        Obstacle::GuardedSettings(path) => (
            "Commands cannot change {}, as that can run code. Only git can, run directly and in the foreground, so a checkout \
             from a script is left half done there. For anything else use Edit, which asks the user",
            shown(path),
        ),
        Obstacle::ChangedSettings(SettingsChange::Accepted(path)) => {
            ("git changed {}. The user's earlier restrictions still hold", shown(path))
        }
        Obstacle::ChangedSettings(SettingsChange::PutBack { aside: Some(aside), .. }) => (
            "Commands may not write agent settings or git hooks. They are as before, and what was new was renamed to {}. Use \
             Write, which asks the user, or git in a call of its own",
            shown(aside),
        ),
        Obstacle::ChangedSettings(SettingsChange::PutBack { path, aside: None }) => {
            ("Commands may not delete agent settings or git hooks, so {} was put back", shown(path))
        }
        Obstacle::ChangedSettings(SettingsChange::KeysPutBack(keys)) => (
            "git's config has its earlier value again for {}, as that might run a program. Pass it with git -c, or use \
             outside_sandbox",
            listing(keys).to_string(),
        ),
        Obstacle::MadeForbiddenFile(path) => {
            ("The user's rules forbid writing that file, so it was renamed to {}", shown(path))
        }
        Obstacle::ClosedPort(port) => (
            "The sandbox does not reach the user's own servers. Run this again with the argument needs: [{}], which asks \
             the user",
            format!("\"Port({port})\""),
        ),
        Obstacle::WithheldVariable(name) => (
            "Commands do not get the user's credentials. If this one must, run it again with the argument needs: [{}], \
             which asks the user",
            format!("\"Env({name})\""),
        ),
        Obstacle::Host(destination, problem) => return describe_host(destination, problem),
        Obstacle::SharedTemporary => ("The sandbox cannot write to /tmp on this machine. Use $TMPDIR", String::new()),
        Obstacle::Planning => {
            ("In plan mode the project is read-only. Commands can still write to $TMPDIR", String::new())
        }
        Obstacle::Unproxied => (
            "The sandbox stopped a direct connection. Only programs that use $https_proxy get out, so not SSH, DNS or \
             ping. Use an https URL, or else outside_sandbox",
            String::new(),
        ),
        Obstacle::NoNetwork => {
            ("The sandbox has no network on this machine. If that is the cause, use outside_sandbox", String::new())
        }
        Obstacle::SigningKeys => ("The sandbox hides the user's signing keys. Use outside_sandbox", String::new()),
    };
    (words.into(), subject)
}

fn describe_host(destination: &Destination, problem: &HostProblem) -> (String, String) {
    let mut subject = destination.to_string();
    let words = match problem {
        HostProblem::DeniedByRule => "The user's rules forbid connecting to {}. Do not work around it".into(),
        HostProblem::RefusedByUser(Some(reason)) => format!("The user refused a connection to {THEM}: {reason}"),
        HostProblem::RefusedByUser(None) => "The user refused a connection to {}. Do not work around it".into(),
        HostProblem::NobodyAsked => {
            subject = destination.rule().to_string();
            "The sandbox refused a new host, as nobody could be asked. Do not work around it. The user can allow it \
             with the rule {}"
                .into()
        }
        HostProblem::InnerAddress => {
            subject = format!("\"{}\"", destination.rule());
            "The sandbox refused a local or private address. Run this again with the argument needs: [{}], which asks \
             the user. A name for this machine needs Port(NUMBER) there"
                .into()
        }
        HostProblem::TooManyQuestions => {
            "One command asked for too many new hosts, so it was refused {}. Another run can ask again".into()
        }
        HostProblem::AllowedLate => "The user allowed {} after the command had given up. Run it again".into(),
        HostProblem::Unreachable(cause) => format!("{THEM} is allowed, but could not be reached: {cause}"),
    };
    (words, subject)
}

fn listing(names: &[String]) -> Message {
    let named = names[..names.len().min(MOST_NAMED)].join(", ");
    if names.len() > MOST_NAMED { message!("{named} and {} more", names.len() - MOST_NAMED) } else { named.into() }
}
