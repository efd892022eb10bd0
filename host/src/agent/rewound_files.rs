//! Tells the model when the user has taken back changes that its history still speaks of.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexSet;

use super::{Agent, Engine};
use crate::conversation::Attachment;

const MOST_NAMED: usize = 20;

fn key(conversation: &str) -> String {
    format!("rewound-files:{conversation}")
}

impl Engine {
    /// Keeps the paths until that conversation's next prompt.
    pub fn note_rewound_files(&self, conversation: &str, paths: &[PathBuf]) -> Result<()> {
        let mut untold: IndexSet<String> = self.store.state(&key(conversation))?.unwrap_or_default();
        untold.extend(paths.iter().map(|path| path.to_string_lossy().into_owned()));
        untold.truncate(MOST_NAMED + 1);
        if untold.is_empty() { Ok(()) } else { self.store.set_state(&key(conversation), &untold) }
    }
}

impl Agent {
    pub(super) fn rewound_files(&self) -> Result<Option<Attachment>> {
        let key = key(&self.conversation.id);
        let Some(paths) = self.engine.store.state::<Vec<PathBuf>>(&key)? else { return Ok(None) };
        self.engine.store.remove_state(&key)?;
        let folder = self.workspace.folder();
        let mut names: Vec<_> = paths.iter().take(MOST_NAMED).map(|path| folder.display(path)).collect();
        if paths.len() > MOST_NAMED {
            names.push("and more".into());
        }
        Ok(Some(Attachment::titled("An undo or a redo changed these files since you saw them", names.join("\n"))))
    }
}
