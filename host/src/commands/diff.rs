//! `/diff`: a summary by file, and then the changes, a page at a time.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use context_language::{counted, tr};

use super::{Context, Form, Output, TextTable, View};
use crate::project::checkpoints::{ChangeKind, Differences, FileDiff, TurnSpan};
use crate::project::{WorkingFolder, count_changes, split_hunks};

const PAGE_LINES: usize = 60;
const MOST_SUMMARY_ROWS: usize = 200;
const MOST_NAMED_PLACES: usize = 3;

#[derive(Args)]
pub struct Diff {
    /// Only this file or folder, even if git ignores it
    path: Option<String>,
}

/// What is left to show of one file.
struct Part {
    file: String,
    hunks: String,
}

impl Diff {
    pub fn run(self, context: &Context) -> Result<View> {
        let folder = context.engine.project.start_folder();
        let under = self.path.as_deref().map(|path| folder.resolve(path));
        let conversation = context.conversation(None)?.id;
        let checkpoints = context.engine.checkpoints.clone();
        let compare = move || checkpoints.differences(TurnSpan::From(&conversation, 0), under.as_deref());
        Ok(View::blocking(tr!("Comparing"), compare, move |context, differences| Ok(self.show(context, differences))))
    }

    fn show(self, context: &Context, differences: Differences) -> View {
        let folder = context.engine.project.start_folder();
        let is_paged = context.can_ask && context.current.is_some();
        let mut views = summary(&differences, &folder, if is_paged { MOST_SUMMARY_ROWS } else { usize::MAX });
        if views.is_empty() {
            return View::text(match self.path {
                Some(path) => tr!("This conversation has changed no files at {}.", folder.resolve(&path).display()),
                None => tr!("This conversation has changed no files."),
            });
        }
        let mut parts = VecDeque::new();
        for FileDiff { path, hunks, .. } in differences.files {
            parts.extend(
                hunks.filter(|hunks| !hunks.is_empty()).map(|hunks| Part { file: folder.display(&path), hunks }),
            );
        }
        views.push(page(parts, if is_paged { PAGE_LINES } else { usize::MAX }));
        View::Several(views)
    }
}

fn summary(differences: &Differences, folder: &WorkingFolder, most_rows: usize) -> Vec<View> {
    let Differences { files, ignored, repositories } = differences;
    let mut views = Vec::new();
    let mut notes = Vec::new();
    if !files.is_empty() {
        let counts = files.iter().filter_map(|file| file.hunks.as_deref()).map(count_changes);
        let (added, removed) = counts.fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        views.push(View::text(tr!("{} changed, +{added} -{removed}", counted(files.len(), "file"))));
        let rows = files.iter().take(most_rows).map(|file| summary_row(file, folder)).collect();
        views.push(View::table(TextTable { headings: Vec::new(), rows }));
    }
    if files.len() > most_rows {
        notes.push(tr!("and {} more. /diff FOLDER shows a part", files.len() - most_rows));
    }
    if !ignored.is_empty() {
        notes.push(tr!("{} changed: {}", counted(ignored.len(), "ignored file"), places_of(ignored, folder)));
    }
    for repository in repositories {
        notes.push(tr!("git's state changed in {}", folder.display(repository)));
    }
    views.extend((!notes.is_empty()).then(|| View::text(notes.join("\n"))));
    views
}

fn summary_row(file: &FileDiff, folder: &WorkingFolder) -> Vec<String> {
    let kind = match file.kind {
        ChangeKind::Added => tr!("added"),
        ChangeKind::Deleted => tr!("deleted"),
        ChangeKind::Modified => tr!("changed"),
    };
    let mut extent = match file.hunks.as_deref().map(count_changes) {
        Some((added, removed)) => format!("+{added} -{removed}"),
        None => tr!("binary or large"),
    };
    if let Some((before, after)) = file.modes {
        extent += &tr!(", mode {before:o} to {after:o}");
    }
    if file.may_be_users {
        extent += &tr!(", perhaps by you");
    }
    vec![kind, folder.display(&file.path), extent]
}

/// Names a few files, or else the folders that they are in.
fn places_of(files: &[PathBuf], folder: &WorkingFolder) -> String {
    let place = |file: &PathBuf| match file.parent() {
        Some(parent) if files.len() > MOST_NAMED_PLACES && parent != folder.path() => folder.display(parent) + "/",
        _ => folder.display(file),
    };
    let places: BTreeSet<_> = files.iter().map(place).collect();
    let named: Vec<_> = places.iter().take(MOST_NAMED_PLACES).map(String::as_str).collect();
    if places.len() > MOST_NAMED_PLACES { tr!("{} and more", named.join(", ")) } else { named.join(", ") }
}

fn page(mut parts: VecDeque<Part>, length: usize) -> View {
    let mut views = Vec::new();
    let mut room = length;
    while room > 0
        && let Some(Part { file, hunks }) = parts.pop_front()
    {
        let (shown, rest) = split_hunks(&hunks, room);
        room = room.saturating_sub(shown.lines().count() + 1);
        views.push(View::Show(Output::Diff { file: file.clone(), hunks: shown.into() }));
        if let Some(hunks) = rest {
            parts.push_front(Part { file, hunks });
        }
    }
    if !parts.is_empty() {
        let keys = tr!("Enter shows more ({} left) · Esc stops", counted(parts.len(), "file"));
        views.push(View::dialog(Form::Proceed { keys }, move |_, _| Ok(page(parts, length))));
    }
    View::Several(views)
}
