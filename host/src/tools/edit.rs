use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::known_files::Knowledge;
use super::write::{PlannedWrite, changing, unmasked};
use super::{Action, Builtin, Workspace};
use crate::config::text_file::TextFile;
use crate::project::replace::replace;
use crate::project::{diff, files, notebook};

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "Edit",
    description: "Replace exact text in a file. Copy old_string without Read's line numbers; \
                  it must be unique unless replace_all is set.",
    schema: r#"{"type":"object","properties":{
        "file_path":{"type":"string"},
        "old_string":{"type":"string"},
        "new_string":{"type":"string"},
        "replace_all":{"type":"boolean"}
    },"required":["file_path","old_string","new_string"]}"#,
    unlisted: "{}",
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    ensure!(
        !arguments.old_string.is_empty(),
        "old_string is empty. Give text to replace, or create the file with Write."
    );
    let target = workspace.locate(&arguments.file_path)?;
    Ok(changing(target, workspace, move |path, workspace| plan(path, &arguments, workspace)))
}

/// An exact, unique match is safe to replace even if the rest of the file has changed unseen.
fn plan(path: &Path, arguments: &Arguments, workspace: &Workspace) -> Result<PlannedWrite> {
    let shown = workspace.folder().display(path);
    let before = files::read(path).map_err(|error| workspace.explain(path, error))?;
    let file = TextFile::decode(&before);
    let edit = || {
        ensure!(!file.is_binary(), "it is binary");
        file.ensure_lossless()?;
        let old = unmasked(&arguments.old_string, &file.text, workspace)?;
        let new = unmasked(&arguments.new_string, &file.text, workspace)?;
        let replaced = replace(&file.text, &old, &new, arguments.replace_all == Some(true))?;
        ensure!(
            workspace.permissions.masker().survive_edit(&file.text, &replaced.text, &old),
            "old_string also matches inside a masked secret. Give more of the text around it"
        );
        Ok((file.encode(&replaced.text)?, replaced))
    };
    let advice = if notebook::is_notebook(path) { " (Edit sees its JSON, and NotebookEdit its cells)" } else { "" };
    let (bytes, replaced) = edit().with_context(|| format!("{shown} was not changed{advice}"))?;
    let mut report = match replaced.count {
        1 => format!("Edited {shown} at line {}.", replaced.first_line),
        count => format!("Edited {shown} in {count} places."),
    };
    let knowledge = workspace.known_files.knowledge_of(path, &before);
    if knowledge == Knowledge::Stale {
        report += " It has also changed elsewhere since you read it.";
    }
    Ok(PlannedWrite {
        bytes,
        report,
        diff: diff(&file.text, &replaced.text),
        is_known: knowledge == Knowledge::Current,
    })
}
