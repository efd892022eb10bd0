use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use context_language::counted;
use context_permissions::{Effect, FileUse};
use serde::Deserialize;

use super::{Action, Builtin, ToolOutput, Workspace};
use crate::access::Access;
use crate::conversation::Detail;
use crate::conversation::text::count;
use crate::project::walk::{self, Pattern};

const PAGE_FILES: usize = 200;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "Glob",
    description: "List files by a glob such as src/**/*.ts.",
    schema: r#"{"type":"object","properties":{
        "pattern":{"type":"string"},
        "path":{"type":"string"}
    },"required":["pattern"]}"#,
    unlisted: r#"{
        "offset":{"type":"integer"}
    }"#,
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    pattern: String,
    path: Option<String>,
    offset: Option<usize>,
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let base = workspace.locate(arguments.path.as_deref().unwrap_or("."))?.path;
    // The walk starts at the pattern's literal folders, and so permission is judged there too.
    let literal = arguments.pattern.find(['*', '?', '[', '{', '!', '\\']).unwrap_or(arguments.pattern.len());
    let is_there = |folder: &Path| workspace.locate(&folder.to_string_lossy()).is_ok_and(|found| found.path.is_dir());
    // A folder can have such signs in its name, as `app/[id]/` does.
    let is_folder = |&slash: &usize| slash < literal || is_there(&base.join(&arguments.pattern[..slash]));
    let (root, glob) = match arguments.pattern.rmatch_indices('/').map(|(slash, _)| slash).find(is_folder) {
        Some(slash) => {
            let (folders, rest) = arguments.pattern.split_at(slash + 1);
            let root = workspace.locate(&base.join(crate::config::expand_home(folders)).to_string_lossy())?.path;
            (root, format!("./{}", if rest.is_empty() { "**" } else { rest }))
        }
        None => (base, arguments.pattern.clone()),
    };
    let pattern = Pattern::new(&glob)?;
    let subject =
        arguments.path.as_ref().map_or(arguments.pattern.clone(), |path| format!("{} in {path}", arguments.pattern));
    Ok(Action::blocking(subject, Access::Read(root.clone().into()), move |cancel| {
        root.metadata().map_err(|error| workspace.explain(&root, error))?;
        let rules = workspace.permissions.loaded();
        let is_denied = |path: &_| rules.restriction(FileUse::Read, path) == Some(Effect::Deny);
        let found = walk::list(&root, cancel, |path| pattern.matches(path, &[&root]) && !is_denied(path));
        ensure!(!cancel.is_cancelled(), "The search was interrupted.");
        let start = arguments.offset.unwrap_or(0);
        let mut lines: Vec<_> =
            found.iter().skip(start).take(PAGE_FILES).map(|path| workspace.folder().display(path)).collect();
        let end = start.saturating_add(lines.len());
        if found.is_empty() {
            lines.push("No files match. Ignored folders are searched only when path names them.".into());
        } else if end < found.len() || lines.is_empty() {
            lines.push(format!(
                "[{} in all. Narrow the pattern, or continue with offset {end}]",
                count(found.len(), "file")
            ));
        }
        Ok(ToolOutput::new(lines.join("\n"), Detail::Summary(counted(found.len(), "file").shown())))
    }))
}
