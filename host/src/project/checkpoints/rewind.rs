//! Works out what going back would change, and does it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rusqlite::{OptionalExtension, params};

use super::survey::is_in_git;
use super::vault::{Vault, Version, is_saved};
use super::{Checkpoints, record, snapshot};
use crate::config::text_file::TextFile;
use crate::project::diff;

/// The turns to take back.
pub enum Span<'a> {
    /// Those of a conversation's prompts from this position on.
    From(&'a str, usize),
    Turn(i64),
}

/// One file that going back would change.
pub struct Step {
    pub path: PathBuf,
    /// Why the user should be asked first.
    pub doubt: Option<&'static str>,
    /// Whether it is part of a git folder that was wiped.
    pub is_git: bool,
    target: Version,
    present: Version,
}

/// What some turns did to one file.
struct Net {
    before: Version,
    after: Version,
    doubt: Option<&'static str>,
}

const NOT_BY_TOOL: &str = "changed by a command, or by you, during a turn";
const CHANGED_SINCE: &str = "changed since the agent changed it";

impl Step {
    pub fn action(&self) -> &'static str {
        if self.target.is_none() { "delete" } else { "restore" }
    }

    /// A large ignored file is not kept.
    pub fn is_possible(&self) -> bool {
        is_saved(&self.target)
    }
}

impl Checkpoints {
    pub fn plan(&self, span: &Span) -> Result<Vec<Step>> {
        self.with_changes(span, |vault, changes| {
            // The user's index and history are theirs, unless there is no repository left at all.
            let is_wiped =
                |path: &PathBuf, net: &Net| path.ends_with(".git/HEAD") && net.before.is_some() && !path.exists();
            let wiped: Vec<PathBuf> = changes
                .iter()
                .filter(|(path, net)| is_wiped(path, net))
                .filter_map(|(head, _)| head.parent().map(Into::into))
                .collect();
            let mut steps = Vec::new();
            for (path, net) in changes {
                let is_git = is_in_git(&path);
                if net.before == net.after || is_git && !wiped.iter().any(|folder| path.starts_with(folder)) {
                    continue;
                }
                let present = vault.save(&path, is_saved(&net.before))?;
                if present != net.before {
                    let doubt = if present == net.after { net.doubt } else { Some(CHANGED_SINCE) };
                    steps.push(Step { path, doubt, is_git, target: net.before, present });
                }
            }
            Ok(steps)
        })
    }

    /// Takes the steps, as a turn that can itself be taken back. Gives a line for each that failed.
    pub fn apply(&self, steps: &[&Step], conversation: &str) -> Result<Vec<String>> {
        // Committed before any file changes, so that not even a crash loses the way back.
        self.with(|vault| {
            vault.db.execute("INSERT INTO turns (rewound) VALUES (?)", [conversation])?;
            let turn = vault.db.last_insert_rowid();
            for step in steps {
                if vault.save(&step.path, true)? != step.present {
                    bail!("{} has just changed, so nothing was done. Try again", step.path.display());
                }
                record(vault, turn, &step.path, true, &step.present, &step.target)?;
            }
            Ok(())
        })?;
        let (deletions, restorations): (Vec<&Step>, Vec<&Step>) = steps.iter().partition(|step| step.target.is_none());
        self.with(|vault| {
            let take = |step: &Step| {
                vault.restore(&step.path, &step.target)?;
                let folders = step
                    .path
                    .ancestors()
                    .skip(1)
                    .take_while(|folder| folder.starts_with(self.project.root()) && *folder != self.project.root());
                folders
                    .take_while(|folder| {
                        step.target.is_none() && !is_in_git(folder) && std::fs::remove_dir(folder).is_ok()
                    })
                    .count();
                // git does not know its folder without these, even if they are empty.
                let needed = ["refs", "objects"].into_iter().filter(|_| step.path.ends_with(".git/HEAD"));
                anyhow::Ok(
                    needed.into_iter().try_for_each(|name| std::fs::create_dir_all(step.path.with_file_name(name)))?,
                )
            };
            let failure =
                |step: &Step| take(step).err().map(|error| format!("{}: {error:#}", self.project.display(&step.path)));
            Ok(deletions.into_iter().chain(restorations).filter_map(failure).collect())
        })
    }

    /// The latest rewind, and the conversation that it left.
    pub fn latest_rewind(&self) -> Result<Option<(i64, String)>> {
        let query = "SELECT number, rewound FROM turns WHERE rewound IS NOT NULL ORDER BY number DESC LIMIT 1";
        self.with(|vault| Ok(vault.db.query_row(query, [], |row| row.try_into()).optional()?))
    }

    /// Each file that differs from before the turns, with its diff if it is small text.
    pub fn diffs(&self, span: &Span) -> Result<Vec<(PathBuf, Option<String>)>> {
        self.with_changes(span, |vault, changes| {
            let text = |version: &Version| match version {
                None => anyhow::Ok(Some(String::new())),
                Some(version) => {
                    let bytes = vault.small_content(version)?;
                    let file = bytes.as_deref().map(TextFile::decode).filter(|file| !file.is_binary());
                    Ok(file.map(|file| file.text.into_owned()))
                }
            };
            let mut diffs = Vec::new();
            for (path, net) in changes.into_iter().filter(|(path, net)| net.before != net.after && !is_in_git(path)) {
                if vault.save(&path, false)? != net.before {
                    diffs.push((
                        path,
                        text(&net.before)?.zip(text(&net.after)?).map(|(before, after)| diff(&before, &after)),
                    ));
                }
            }
            Ok(diffs)
        })
    }

    fn with_changes<T>(
        &self,
        span: &Span,
        work: impl FnOnce(&Vault, BTreeMap<PathBuf, Net>) -> Result<T>,
    ) -> Result<T> {
        let is_running = "SELECT count(*) > 0 FROM turns WHERE process IS NOT NULL";
        let survey = self
            .with(|vault| Ok(vault.db.query_row(is_running, [], |row| row.get::<_, bool>(0))?))?
            .then(|| self.survey());
        self.with(|vault| {
            survey.map(|survey| snapshot(vault, survey)).transpose()?;
            work(vault, changes(vault, span)?)
        })
    }
}

fn changes(vault: &Vault, span: &Span) -> Result<BTreeMap<PathBuf, Net>> {
    // Where both saw a file change, the snapshot's row is the truth, and the tool's says who did it.
    let query = "SELECT own.path, own.before, own.after,
            tool.path IS NOT NULL AND NOT tool.interleaved AND tool.before IS own.before AND tool.after IS own.after
        FROM changes AS own LEFT JOIN changes AS tool ON (tool.turn, tool.path, tool.by_tool) = (own.turn, own.path, 1)
        WHERE own.turn IN (SELECT turn FROM prompts WHERE conversation = ? AND position >= ? UNION SELECT ?)
            AND NOT (own.by_tool AND EXISTS (SELECT 1 FROM changes WHERE (turn, path, by_tool) = (own.turn, own.path, 0)))
        ORDER BY own.turn";
    let (conversation, position, turn) = match *span {
        Span::From(conversation, position) => (conversation, position as i64, 0),
        Span::Turn(turn) => ("", 0, turn),
    };
    let (mut statement, mut changes) = (vault.db.prepare(query)?, BTreeMap::<PathBuf, Net>::new());
    let mut rows = statement.query(params![conversation, position, turn])?;
    while let Some(row) = rows.next()? {
        let (path, before): (&Path, Version) = (OsStr::from_bytes(row.get_ref(0)?.as_blob()?).as_ref(), row.get(1)?);
        let net =
            changes.entry(path.into()).or_insert(Net { before: before.clone(), after: before.clone(), doubt: None });
        net.doubt = net
            .doubt
            .or((net.after != before).then_some(CHANGED_SINCE))
            .or((!row.get::<_, bool>(3)?).then_some(NOT_BY_TOOL));
        net.after = row.get(2)?;
    }
    Ok(changes)
}
