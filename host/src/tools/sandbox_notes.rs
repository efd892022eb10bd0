//! What the model is told when the sandbox has hindered a command.

use std::path::PathBuf;

use super::Workspace;
use crate::sandbox::Tier;
use crate::shell::Obstacle;

const MOST_NAMED: usize = 10;

pub fn explain(obstacles: &[Obstacle], workspace: &Workspace) -> Vec<String> {
    let shown = |path: &PathBuf| workspace.folder().display(path);
    let mut closed = Vec::new();
    let mut denied = Vec::new();
    let mut notes = Vec::new();
    let mut unsaved = Vec::new();
    for obstacle in obstacles {
        match obstacle {
            Obstacle::Closed(path) => closed.push(shown(path)),
            Obstacle::Denied(path) => denied.push(shown(path)),
            Obstacle::Unsaved(path) => unsaved.push(shown(path)),
            Obstacle::PlantedSettings(path) => notes.push(format!(
                "[commands may not create agent settings or git hooks, so that was renamed to {}]",
                shown(path)
            )),
            Obstacle::MadeForbiddenFile(path) => {
                notes
                    .push(format!("[the user's rules forbid writing that file, so it was renamed to {}]", shown(path)));
            }
        }
    }
    if !closed.is_empty() {
        notes.push(format!(
            "[Closed to commands, which find a placeholder or cannot write there: {}. If this one needs that, run it again \
             with those paths in the argument open_files, which asks the user]",
            listing(&closed)
        ));
    }
    if !unsaved.is_empty() {
        notes.push(format!(
            "[Read-only to commands, because a change could not be undone: {}. If this one must change that, run it \
             again with those paths in the argument open_files, which asks the user]",
            listing(&unsaved)
        ));
    }
    if !denied.is_empty() {
        notes.push(format!(
            "[The user's rules restrict {}, so commands find a placeholder or cannot write there. Do not work around it]",
            listing(&denied)
        ));
    }
    notes
}

fn listing(paths: &[String]) -> String {
    let named = paths[..paths.len().min(MOST_NAMED)].join(", ");
    if paths.len() > MOST_NAMED { format!("{named} and {} more", paths.len() - MOST_NAMED) } else { named }
}

/// Tells the model when a failure looks like the sandbox's doing.
pub fn likely_cause(command: &str, output: &str, tier: Tier) -> Option<String> {
    const NETWORK: &str = "network is unreachable|could not resolve|name resolution|couldn't connect|connection refused|\
                           enotfound|eai_again|enetunreach|econnrefused|dial tcp|unknownhost|failed to download";
    const FILES: &str = "read-only file system|permission denied|not permitted|resource busy|erofs|eacces|eperm";
    let output = output.to_lowercase();
    let says = |phrases: &str| phrases.split('|').any(|phrase| output.contains(phrase));
    let may_look_outside = ["~", "$HOME", " /", "../"].iter().any(|sign| command.contains(sign));
    let reason = match () {
        () if says(NETWORK) && tier.has_own_network() => {
            "it has no network, and reaches only servers that your commands started"
        }
        () if says(NETWORK) || says("socket") && says(FILES) => "it allows no network at all",
        () if says(FILES) => "it writes only in the project and $TMPDIR, and never to git's hooks or config",
        () if says("no such file") && may_look_outside => "it hides the user's files outside the project",
        () => return None,
    };
    Some(format!("[The sandbox may be the cause: {reason}. If you must, run this again with outside_sandbox]"))
}
