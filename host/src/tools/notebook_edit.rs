use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::known_files::Knowledge;
use super::read_notebook::DATA_MARKER;
use super::write::{PlannedWrite, changing, unmasked};
use super::{Action, Builtin, Workspace};
use crate::config::text_file::TextFile;
use crate::project::notebook::{CellType, Notebook};
use crate::project::{diff, files};

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "NotebookEdit",
    description: "Replace, insert or delete one cell of a Jupyter notebook that you have read. \
                  A new cell goes after cell_id, or first if there is none. A replaced cell loses its output.",
    schema: r#"{"type":"object","properties":{
        "notebook_path":{"type":"string"},
        "cell_id":{"type":"string"},
        "new_source":{"type":"string"},
        "cell_type":{"enum":["code","markdown","raw"]},
        "edit_mode":{"enum":["replace","insert","delete"]}
    },"required":["notebook_path"]}"#,
    unlisted: "{}",
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    notebook_path: String,
    cell_id: Option<String>,
    new_source: Option<String>,
    cell_type: Option<CellType>,
    #[serde(default)]
    edit_mode: EditMode,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum EditMode {
    #[default]
    Replace,
    Insert,
    Delete,
}

/// The notebook's new text, with the sources that people compare.
struct CellChange {
    text: String,
    report: String,
    old_source: String,
    new_source: String,
    /// Cells without ids go by their positions, which another call of the same reply would then get wrong.
    shifts_names: bool,
}

const SHIFTED: &str = " Later cells have other ids now, so read the notebook again before another change.";

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let target = workspace.locate(&arguments.notebook_path)?;
    Ok(changing(target, workspace, move |path, workspace| plan(path, &arguments, workspace)))
}

fn plan(path: &Path, arguments: &Arguments, workspace: &Workspace) -> Result<PlannedWrite> {
    let shown = workspace.folder().display(path);
    let before = files::read(path).map_err(|error| workspace.explain(path, error))?;
    // A whole cell is replaced, and a position may by now mean another one.
    match workspace.known_files.knowledge_of(path, &before) {
        Knowledge::Unread => bail!("You have not read {shown}. Read it first."),
        Knowledge::Stale => bail!("{shown} has changed since you read it, so nothing was written. Read it again."),
        Knowledge::Current => {}
    }
    let file = TextFile::decode(&before);
    let edit = || {
        file.ensure_lossless()?;
        let change = change(&Notebook::parse(&file.text)?, arguments, workspace)?;
        anyhow::Ok((file.encode(&change.text)?, change))
    };
    let (bytes, change) = edit().with_context(|| format!("{shown} was not changed"))?;
    let [old_source, new_source] =
        [change.old_source, change.new_source].map(|source| if source.is_empty() { source } else { source + "\n" });
    let report = change.report + if change.shifts_names { SHIFTED } else { "" };
    Ok(PlannedWrite { bytes, report, diff: diff(&old_source, &new_source), is_known: !change.shifts_names })
}

fn change(notebook: &Notebook, arguments: &Arguments, workspace: &Workspace) -> Result<CellChange> {
    let find =
        |name: &str| notebook.find(name).with_context(|| format!("no cell has the id {name}. Read shows the ids"));
    let index = arguments.cell_id.as_deref().filter(|name| !name.is_empty()).map(find).transpose()?;
    let source_in_place_of = |old_source: &str| {
        let source = arguments.new_source.as_deref().context("give new_source")?;
        ensure!(!source.contains(DATA_MARKER), "new_source would lose the data behind {DATA_MARKER}. Use Edit");
        Ok(unmasked(source, old_source, workspace)?.into_owned())
    };
    match (arguments.edit_mode, index) {
        (EditMode::Insert, _) => {
            let new_source = source_in_place_of("")?;
            let cell = notebook.new_cell(arguments.cell_type.unwrap_or(CellType::Code), &new_source);
            let position = index.map_or(0, |index| index + 1);
            let report = match cell.id() {
                Some(id) => format!("Inserted cell {}, with id {id}.", position + 1),
                None => format!("Inserted cell-{position}."),
            };
            let text = notebook.inserting(position, &cell)?;
            Ok(CellChange { text, report, old_source: String::new(), new_source, shifts_names: cell.id().is_none() })
        }
        (EditMode::Replace, Some(index)) => {
            let mut cell = notebook.cell(index);
            let old_source = cell.source();
            let new_source = source_in_place_of(&old_source)?;
            cell.set(arguments.cell_type.unwrap_or(cell.kind()), &new_source);
            let report = format!("Replaced cell {}.", index + 1);
            Ok(CellChange {
                text: notebook.replacing(index, &cell)?,
                report,
                old_source,
                new_source,
                shifts_names: false,
            })
        }
        (EditMode::Delete, Some(index)) => {
            let cell = notebook.cell(index);
            let report = format!("Deleted cell {}.", index + 1);
            Ok(CellChange {
                text: notebook.deleting(index),
                report,
                old_source: cell.source(),
                new_source: String::new(),
                shifts_names: cell.id().is_none(),
            })
        }
        (EditMode::Replace | EditMode::Delete, None) => bail!("give cell_id"),
    }
}
