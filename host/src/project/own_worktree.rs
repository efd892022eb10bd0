//! `--worktree`: an ordinary git worktree beside the repository, for one conversation's work.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Result;
use context_language::{Context, ensure, tr};

use super::Project;
use super::worktrees::git::SETTINGS;
use crate::store::Store;
use crate::sys::RealPath;

pub struct OwnWorktree {
    top: PathBuf,
    /// The counterpart of the folder in which the user started.
    pub folder: PathBuf,
    branch: String,
    /// The checkout that it was made from.
    origin: PathBuf,
    /// The commit at which this process made it. One that was there before is never removed.
    first_commit: Option<String>,
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = crate::sys::processes::command("git")
        .current_dir(folder)
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .context("cannot run git")?;
    ensure!(output.status.success(), "git failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Once an agent has been at work, no program that the repository names may run.
fn careful_git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let settings = SETTINGS.iter().filter(|setting| !setting.contains("autocrlf")).flat_map(|setting| ["-c", setting]);
    git(folder, &settings.chain(arguments.iter().copied()).collect::<Vec<_>>())
}

impl OwnWorktree {
    /// Makes it from the present commit, or takes up the one of that name. The user's trust and saved rules come along.
    pub fn open(project: &Project, name: &str, store: &Store) -> Result<OwnWorktree> {
        let name = if name.is_empty() { format!("{:06x}", fastrand::u32(..1 << 24)) } else { name.into() };
        let is_plain = name.len() <= 60 && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        ensure!(
            is_plain,
            "a worktree's name has letters, digits, - and _. Put a prompt before --worktree, or after the name"
        );
        let repository = project.own_repository().context("--worktree needs a git repository")?;
        let main =
            repository.common.parent().filter(|_| repository.common.ends_with(".git")).unwrap_or(&repository.top);
        let top = main.with_added_extension("worktrees").join(&name);
        let branch = format!("worktree-{name}");
        let mut first_commit = None;
        if !top.join(".git").exists() {
            let head = git(&repository.top, &["rev-parse", "--verify", "--quiet", "HEAD"])
                .ok()
                .context("--worktree needs a first commit")?;
            let path = top.to_string_lossy();
            let has_branch =
                git(&repository.top, &["rev-parse", "--verify", "--quiet", &format!("refs/heads/{branch}")]).is_ok();
            let how = if has_branch { vec![&*path, &branch] } else { vec!["-b", &branch, &*path] };
            git(&repository.top, &[vec!["worktree", "add", "--quiet"], how].concat())?;
            first_commit = (!has_branch).then_some(head);
        }
        let top = top.real_path()?;
        let below = project.root().strip_prefix(&repository.top).unwrap_or(Path::new(""));
        let folder = top.join(below).real_path().unwrap_or(top.clone());
        if store.trusted_files(&folder)?.is_empty() {
            store.set_trusted_files(&folder, &store.trusted_files(project.root())?)?;
        }
        for (effect, rule, is_literal) in store.saved_rules(project.root())? {
            store.save_rule(&folder, &effect, &rule, is_literal)?;
        }
        Ok(OwnWorktree { top, folder, branch, origin: repository.top, first_commit })
    }

    /// Removes it if nothing at all has changed in it, ignored files included. Gives words for the user.
    pub fn close(self) -> String {
        let is_untouched = |first: &String| {
            let status = careful_git(
                &self.top,
                &["status", "--porcelain", "--ignored", "--untracked-files=normal", "--ignore-submodules=none"],
            );
            let tips = careful_git(&self.top, &["rev-parse", "HEAD", &self.branch]);
            status.is_ok_and(|status| status.is_empty()) && tips.is_ok_and(|tips| tips.lines().all(|tip| tip == first))
        };
        if self.first_commit.as_ref().is_some_and(is_untouched) && self.remove().is_ok() {
            return tr!("Nothing changed in the worktree, so it was removed");
        }
        tr!(
            "The work is in {}, on the branch {}. `git worktree remove` deletes that folder",
            self.top.display(),
            self.branch
        )
    }

    fn remove(&self) -> Result<()> {
        // Windows does not delete a folder that a process is in.
        std::env::set_current_dir(&self.origin)?;
        careful_git(&self.origin, &["worktree", "remove", &self.top.to_string_lossy()])?;
        careful_git(&self.origin, &["branch", "--delete", "--force", &self.branch])?;
        // This fails if the folder has other worktrees, which is as it should be.
        self.top.parent().map(std::fs::remove_dir);
        Ok(())
    }
}
