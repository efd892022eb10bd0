//! Works out which changes a review is about.

use std::path::Path;

use anyhow::Result;
use context_language::{Context, Message, message};

use super::worktrees::git::Git;

/// Where a repository's main line may be, the likeliest first.
const MAIN_BRANCHES: [&str; 5] = ["origin/HEAD", "main", "master", "trunk", "develop"];

pub struct ChangeSet {
    /// In words for people.
    pub title: Message,
    /// The id of a commit, or of the empty tree.
    pub from: String,
    /// `None` for the working tree.
    pub to: Option<String>,
}

async fn commit_of(folder: &Path, name: &str) -> Option<String> {
    Git::new(folder)
        .text(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])
        .await
        .ok()
}

/// A first commit has only the empty tree before it.
async fn commit_or_nothing(folder: &Path, name: &str) -> Result<String> {
    match commit_of(folder, name).await {
        Some(commit) => Ok(commit),
        None => Git::new(folder).text(&["hash-object", "-t", "tree", "--stdin"]).await,
    }
}

/// `None` if the name is not a branch's.
async fn branch_of(folder: &Path, name: &str) -> Option<String> {
    let full = Git::new(folder)
        .text(&["rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", name])
        .await
        .ok()?;
    let local =
        full.strip_prefix("refs/heads/").or_else(|| Some(full.strip_prefix("refs/remotes/")?.split_once('/')?.1));
    local.map(Into::into)
}

async fn main_branch(folder: &Path) -> Option<&'static str> {
    for name in MAIN_BRANCHES {
        if commit_of(folder, name).await.is_some() {
            return Some(name);
        }
    }
    None
}

/// With no target, it is the work that has not been committed. The main branch as a target stands for what the present
/// work adds to it, and any other branch for what that branch adds.
pub async fn changes(folder: &Path, target: Option<&str>, base: Option<&str>) -> Result<ChangeSet> {
    let known = async |name: &str| {
        commit_of(folder, name).await.with_context(|| message!("'{name}' is no branch or commit here"))
    };
    let Some(name) = target.or(base) else {
        return Ok(ChangeSet {
            title: message!("the uncommitted changes"),
            from: commit_or_nothing(folder, "HEAD").await?,
            to: None,
        });
    };
    let commit = known(name).await?;
    let branch = if name == "HEAD" { None } else { branch_of(folder, name).await };
    if branch.is_none() && base.is_none() {
        let from = commit_or_nothing(folder, &format!("{commit}^")).await?;
        return Ok(ChangeSet { title: message!("the commit {name}"), from, to: Some(commit) });
    }
    let base = match base {
        Some(base) => base,
        None => main_branch(folder).await.context("there is no main branch to compare with. Name one with --base")?,
    };
    let is_base = name == base || branch.is_some() && branch == branch_of(folder, base).await;
    let (title, start, to) = match is_base {
        true => (message!("what this work adds to {name}"), commit, None),
        false => (message!("what {name} adds to {base}"), known(base).await?, Some(commit)),
    };
    let from = Git::new(folder).text(&["merge-base", &start, to.as_deref().unwrap_or("HEAD")]).await;
    Ok(ChangeSet { title, from: from.ok().context("those have no commit in common")?, to })
}
