//! Tells the model when the user has taken back changes that its history still speaks of.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexSet;
use serde::de::DeserializeOwned;

use super::Engine;
use crate::conversation::Attachment;
use crate::tools::Workspace;

const MOST_NAMED: usize = 20;

fn key(conversation: &str) -> String {
    format!("rewound-files:{conversation}")
}

fn jobs_key(conversation: &str) -> String {
    format!("stopped-jobs:{conversation}")
}

impl Engine {
    pub fn note_stopped_jobs(&self, conversation: &str) -> Result<()> {
        self.host.store.set_state(&jobs_key(conversation), &true)
    }

    /// Keeps the paths until that conversation's next prompt.
    pub fn note_rewound_files(&self, conversation: &str, paths: &[PathBuf]) -> Result<()> {
        let mut untold: IndexSet<String> = self.host.store.state(&key(conversation))?.unwrap_or_default();
        untold.extend(paths.iter().map(|path| path.to_string_lossy().into_owned()));
        untold.truncate(MOST_NAMED + 1);
        if untold.is_empty() { Ok(()) } else { self.host.store.set_state(&key(conversation), &untold) }
    }
}

/// Says once that going back in the conversation has ended its jobs.
pub(super) fn take_word_on_jobs(workspace: &Workspace) -> Result<Option<Attachment>> {
    let noted = take::<bool>(workspace, &jobs_key(&workspace.own_conversation))?;
    Ok(noted.map(|_| Attachment::notice("an undo or a redo has ended all background jobs")))
}

fn take<T: DeserializeOwned>(workspace: &Workspace, key: &str) -> Result<Option<T>> {
    let store = &workspace.library.store;
    let noted = store.state(key)?;
    if noted.is_some() {
        store.remove_state(key)?;
    }
    Ok(noted)
}

/// Gives the word on the files that were noted for a workspace's conversation, and forgets them.
pub(super) fn take_announcement(workspace: &Workspace) -> Result<Option<Attachment>> {
    let Some(paths) = take::<Vec<PathBuf>>(workspace, &key(&workspace.own_conversation))? else { return Ok(None) };
    let folder = workspace.folder();
    let mut names: Vec<_> = paths.iter().take(MOST_NAMED).map(|path| folder.display(path)).collect();
    if paths.len() > MOST_NAMED {
        names.push("and more".into());
    }
    Ok(Some(Attachment::titled("An undo or a redo changed these files since you saw them", names.join("\n"))))
}
