//! The paths that lead to what was kept from the model: `output:N` for a stored output, and `result:N` for a
//! message that was cleared from the window.

use anyhow::{Context, Result, bail};

use super::ctx::search::show;
use super::read::{LineSpan, page};
use super::{ToolOutput, Workspace};
use crate::conversation::text::count_lines;
use crate::store::outputs::{Matching, StoredOutput};

#[derive(Clone, Copy)]
pub enum Handle {
    Output(i64),
    Result(usize),
}

fn source(id: i64, workspace: &Workspace) -> Result<StoredOutput> {
    workspace
        .reducer
        .outputs
        .source(id)?
        .with_context(|| format!("There is no output:{id}. It may have expired, so run the command again."))
}

impl Handle {
    pub fn parse(path: &str) -> Option<Handle> {
        // Models put the project's root before any path.
        match path.rsplit('/').next()?.split_once(':')? {
            ("output", id) => id.parse().ok().map(Handle::Output),
            ("result", position) => position.parse().ok().map(Handle::Result),
            _ => None,
        }
    }

    pub fn read(self, span: LineSpan, workspace: &Workspace) -> Result<ToolOutput> {
        match self {
            Handle::Output(id) => {
                let total = source(id, workspace)?.lines as usize;
                let (base, text) = workspace.reducer.outputs.text_from(id, span.within(total).first, span.bytes)?;
                let output = page(&text, base, total, span)?;
                workspace.reducer.outputs.note_shown(id, output.text.len());
                Ok(output)
            }
            Handle::Result(position) => {
                let message = workspace
                    .library
                    .store
                    .message_at(&workspace.own_conversation, position)?
                    .context("There is no such result.")?;
                let (text, images) = message
                    .results()
                    .next()
                    .map_or((message.text(), Vec::new()), |result| (result.text.clone(), result.images.clone()));
                Ok(ToolOutput { images, ..page(&text, 1, count_lines(&text), span)? })
            }
        }
    }

    pub fn grep(self, pattern: &str, limit: usize, workspace: &Workspace) -> Result<ToolOutput> {
        let Handle::Output(id) = self else { bail!("A result is short. Read it.") };
        let sources = [source(id, workspace)?];
        let hits = workspace.reducer.outputs.search(&sources, pattern, Matching::Regex, limit.clamp(1, 1000))?;
        Ok(ToolOutput::plain(show(&hits, &sources, workspace.reducer.page_bytes(), workspace)))
    }
}

pub fn whole(id: i64, workspace: &Workspace) -> Result<String> {
    Ok(workspace.reducer.outputs.text_from(source(id, workspace)?.id, 1, usize::MAX)?.1)
}
