//! `.session/`: the plan and progress of long work, and handoffs. It is kept out of git.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::{Context, ensure, message};

use super::{FileOwner, Library};
use crate::conversation::text::shorten;

const FOLDER: &str = ".session";
const ARCHIVE: &str = ".archive";
/// Enough for the last few entries.
const PROGRESS_BYTES: usize = 3000;
const MOST_FOLDERS: usize = 500;

/// A piece of work that has a `plan.md`, and whose `progress.md` does not end by calling it done.
#[derive(Clone)]
pub struct Unfinished {
    /// Its folder within `.session`.
    pub name: String,
    pub plan: String,
    pub progress: String,
    folder: PathBuf,
}

impl Unfinished {
    pub fn goal(&self) -> String {
        let mut lines =
            super::document::Document::parse(&self.plan).body.lines().map(str::trim).filter(|line| !line.is_empty());
        shorten(lines.find(|line| !line.starts_with('#')).unwrap_or(&self.name), 100).into()
    }
}

fn is_done(progress: &str) -> bool {
    let last = progress.trim_end().lines().last().unwrap_or_default().to_lowercase();
    let status = last.split_once("status").map(|(_, status)| status.trim_start_matches([':', '*', ' ']));
    status.is_some_and(|status| status.starts_with("done") || status.starts_with("complete"))
}

/// A `.gitignore` of its own spares the user's. It does nothing if there is no `.session`, or that is a link.
pub fn keep_out_of_git(root: &Path) {
    if root.join(FOLDER).symlink_metadata().is_ok_and(|found| found.is_dir()) {
        fs::File::create_new(root.join(FOLDER).join(".gitignore")).and_then(|mut file| file.write_all(b"*\n")).ok();
    }
}

/// A folder of `.session`, made if need be. A cloned repository could have a link there.
fn own_folder(root: &Path, name: &str) -> Result<PathBuf> {
    let folder = root.join(FOLDER).join(name);
    ensure!(
        !root.join(FOLDER).is_symlink() && !folder.is_symlink(),
        "{} is behind a link. Remove the link",
        folder.display()
    );
    fs::create_dir_all(&folder).with_context(|| message!("cannot create {}", folder.display()))?;
    keep_out_of_git(root);
    Ok(folder)
}

impl Library {
    /// The latest first.
    pub fn unfinished_work(&self) -> Vec<Unfinished> {
        let top = self.project.root().join(FOLDER);
        if top.is_symlink() || !top.exists() {
            return Vec::new();
        }
        let walk = ignore::WalkBuilder::new(&top).standard_filters(false).hidden(true).max_depth(Some(3)).build();
        let mut plans: Vec<_> = walk
            .flatten()
            .take(MOST_FOLDERS * 3)
            .filter(|entry| entry.file_name() == "plan.md")
            .map(|entry| entry.into_path())
            .collect();
        plans.sort_by_cached_key(|plan| {
            std::cmp::Reverse(
                [&plan.with_file_name("progress.md"), plan]
                    .map(|file| file.metadata().ok()?.modified().ok())
                    .into_iter()
                    .max(),
            )
        });
        let work = |plan: &PathBuf| {
            let folder = plan.parent()?.to_owned();
            let progress =
                self.read(&folder.join("progress.md"), FileOwner::Project).ok().flatten().unwrap_or_default();
            let start = progress.ceil_char_boundary(progress.len().saturating_sub(PROGRESS_BYTES));
            let name = Some(crate::sys::path_text(folder.strip_prefix(&top).ok()?))
                .filter(|name| !name.is_empty())
                .unwrap_or(".".into());
            let plan = self.read(plan, FileOwner::Project).ok()??;
            (!is_done(&progress)).then(|| Unfinished { name, plan, progress: progress[start..].into(), folder })
        };
        plans.iter().filter_map(work).collect()
    }

    /// Moves its plan and progress aside, and gives their new folder. Nothing is deleted.
    pub fn archive(&self, work: &Unfinished) -> Result<String> {
        let name = format!("{}-{}", jiff::Timestamp::now().strftime("%F-%H%M%S%.3f"), work.name.replace('/', "-"));
        let target = own_folder(self.project.root(), ARCHIVE)?.join(name.trim_end_matches(['-', '.']));
        fs::create_dir(&target)?;
        for file in ["progress.md", "plan.md"].into_iter().filter(|file| work.folder.join(file).exists()) {
            fs::rename(work.folder.join(file), target.join(file))?;
        }
        fs::remove_dir(&work.folder).ok();
        Ok(self.project.display(&target))
    }

    /// In the main checkout, as a worktree may be deleted. It takes the number after the name's highest.
    pub fn save_handoff(&self, name: &str, text: &str) -> Result<PathBuf> {
        let folder = own_folder(&self.main_checkout(), "handoffs")?;
        let start = format!("{name}-handoff-");
        let number = |entry: fs::DirEntry| {
            entry.file_name().to_str()?.strip_prefix(&start)?.strip_suffix(".md")?.parse::<u32>().ok()
        };
        let last = folder.read_dir()?.flatten().filter_map(number).max().unwrap_or(0);
        let path = folder.join(format!("{start}{:02}.md", u64::from(last) + 1));
        fs::File::create_new(&path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| message!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
