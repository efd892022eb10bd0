//! Tells the keys of git's config that only record something from those that may run a program.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use context_language::{Context, ensure};

use crate::project::files;
use crate::sandbox::guards::set_aside;
use crate::sys::RealPath;

/// Any other key is put back, as git gains new ones that name programs. A star stands for one subsection, or for all
/// the names of a section.
const HARMLESS_KEYS: &str = "branch.*.remote branch.*.merge branch.*.rebase branch.*.pushremote branch.*.description \
    branch.*.gh-merge-base branch.*.vscode-merge-base branch.autosetupmerge branch.autosetuprebase branch.sort \
    remote.*.fetch remote.*.push remote.*.tagopt remote.*.prune remote.*.mirror remote.*.promisor \
    remote.*.partialclonefilter remote.*.gh-resolved remote.pushdefault submodule.*.active submodule.*.branch \
    submodule.active submodule.recurse user.name user.email core.repositoryformatversion core.filemode core.bare \
    core.logallrefupdates core.ignorecase core.precomposeunicode core.symlinks core.autocrlf core.eol core.safecrlf \
    core.quotepath core.longpaths core.whitespace core.abbrev core.sparsecheckout core.sparsecheckoutcone \
    core.untrackedcache extensions.objectformat extensions.refstorage extensions.worktreeconfig \
    extensions.relativeworktrees pull.rebase pull.ff push.default push.autosetupremote push.followtags fetch.prune \
    merge.ff merge.conflictstyle merge.renamelimit rebase.autosquash rebase.autostash rebase.updaterefs diff.renames \
    diff.algorithm commit.gpgsign tag.gpgsign init.defaultbranch gc.auto maintenance.auto \
    lfs.repositoryformatversion rerere.* index.* color.* advice.* status.* log.*";
/// An address can name a program too, as `ext::COMMAND` does.
const ADDRESS_KEYS: &str = "remote.*.url remote.*.pushurl submodule.*.url";

/// Each key's values, in order.
type Entries = BTreeMap<String, Vec<String>>;

/// Gives the config at `path` its earlier values for each key that may run a program. Gives those keys.
pub fn put_back_programs(path: &Path, earlier: &[u8], present: &[u8]) -> Result<Vec<String>> {
    // git works on a copy, which no running command can change meanwhile.
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join("config");
    fs::write(&copy, earlier)?;
    let before = entries(&copy)?;
    fs::write(&copy, present)?;
    let after = entries(&copy)?;

    let mut forbidden = Vec::new();
    for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let values = after.get(key).map_or(&[][..], Vec::as_slice);
        if before.get(key) == after.get(key) || is_harmless(key, values, path) {
            continue;
        }
        if !values.is_empty() {
            git_config(&copy, &["--unset-all", "--", key])?;
        }
        for value in before.get(key).into_iter().flatten() {
            git_config(&copy, &["--add", "--", key, value])?;
        }
        forbidden.push(key.clone());
    }
    if !forbidden.is_empty() {
        // The change may have been the user's own, made while the command ran.
        set_aside(path).context("cannot rename it")?;
        files::write(path, &fs::read(&copy)?)?;
    }
    Ok(forbidden)
}

fn is_harmless(key: &str, values: &[String], config: &Path) -> bool {
    let is_plain_address = |address: &String| !address.contains("::") && !address.starts_with('-');
    is_listed(HARMLESS_KEYS, key)
        || is_listed(ADDRESS_KEYS, key) && values.iter().all(is_plain_address)
        || key == "core.worktree" && values.iter().all(|folder| is_submodules_own(folder.as_ref(), config))
}

fn is_listed(list: &str, key: &str) -> bool {
    list.split_ascii_whitespace().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => key.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == key,
    })
}

/// A submodule's config says where its files are. That must not lead above the repository that holds it.
fn is_submodules_own(folder: &Path, config: &Path) -> bool {
    let Some(own) = config.parent() else { return false };
    let Some(top) =
        own.ancestors().find(|above| above.ends_with(".git/modules")).and_then(|modules| modules.ancestors().nth(2))
    else {
        return false;
    };
    own.join(folder).real_path().is_ok_and(|real| real.starts_with(top))
}

fn entries(file: &Path) -> Result<Entries> {
    let mut entries = Entries::new();
    for entry in git_config(file, &["--list", "--null"])?.split_terminator('\0') {
        // A key that stands alone is switched on.
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        entries.entry(key.into()).or_default().push(value.into());
    }
    Ok(entries)
}

fn git_config(file: &Path, arguments: &[&str]) -> Result<String> {
    let mut git = crate::sys::processes::command("git");
    git.current_dir("/").args(["config", "--file"]).arg(file).args(arguments).stdin(Stdio::null());
    let output = git.output().context("cannot run git")?;
    ensure!(output.status.success(), "git config failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_that_record_something_are_harmless() {
        let project = tempfile::tempdir().unwrap();
        let top = project.path().real_path().unwrap();
        let own = top.join(".git/modules/lib");
        fs::create_dir_all(&own).and(fs::create_dir(top.join("lib"))).unwrap();
        crate::sys::symlink("/", top.join("link")).unwrap();
        for (key, value, expected) in [
            ("branch.fix/a.b.merge", "refs/heads/fix", true),
            ("remote.up.url", "git@example.com:a/b.git", true),
            ("remote.up.url", "ext::touch marker", false),
            ("remote.up.uploadpack", "touch marker", false),
            ("color.ui", "auto", true),
            ("core.fsmonitor", "touch marker", false),
            ("core.hookspath", ".githooks", false),
            ("alias.st", "status", false),
            ("include.path", "../more", false),
            ("filter.a.clean", "cat", false),
            ("submodule.lib.update", "!touch marker", false),
            ("core.worktree", "../../../lib", true),
            ("core.worktree", "../../../..", false),
            ("core.worktree", "../../../link", false),
            ("core.worktree", "/home", false),
        ] {
            assert_eq!(is_harmless(key, &[value.into()], &own.join("config")), expected, "{key} = {value}");
        }
    }
}
