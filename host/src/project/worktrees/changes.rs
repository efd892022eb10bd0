//! Carries the difference between two commits into the user's files.

use std::fs::{self};
use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::{Context, ensure, message};

use serde::{Deserialize, Serialize};

use super::{Worktrees, git, os_path};
use crate::project::{diff, files};
use crate::sys::{self, FileStatus};

const LINK: &str = "120000";
const PROGRAM: &str = "100755";

#[derive(Serialize, Deserialize)]
pub struct WorktreeChange {
    #[serde(with = "os_path")]
    pub path: PathBuf,
    /// `None` where there is no file.
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    /// git's, before and after.
    modes: [String; 2],
}

impl Worktrees {
    /// Deletions come first, as a file may take a folder's place.
    pub async fn changes(&self, from: &str, to: &str) -> Result<Vec<WorktreeChange>> {
        let listing =
            self.git().bytes(&["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules", from, to], b"").await?;
        let parts: Vec<_> = git::paths(&listing).collect();
        // Each entry is a line of five fields after a colon, and then a path.
        let (pairs, _) = parts.as_chunks::<2>();
        let entries: Vec<_> = pairs
            .iter()
            .filter_map(|[line, path]| {
                let fields: Vec<_> = line.to_str()?.strip_prefix(':')?.split(' ').collect();
                Some((<[&str; 5]>::try_from(fields).ok()?, *path))
            })
            .collect();
        let asked: String =
            entries.iter().map(|([_, _, before, after, _], _)| format!("{before}\n{after}\n")).collect();
        let answers = self.git().bytes(&["cat-file", "--batch=%(objectsize)"], asked.as_bytes()).await?;
        let mut rest = &answers[..];
        let mut next = |id: &str| {
            let (head, body) = rest.split_at(memchr::memchr(b'\n', rest).context("git's answer is cut short")? + 1);
            let size = String::from_utf8_lossy(head).trim().parse::<usize>().ok();
            rest = body.get(size.map_or(0, |size| size + 1)..).unwrap_or_default();
            ensure!(size.is_some() || id.bytes().all(|digit| digit == b'0'), "git has lost the object {id}");
            Ok(size.and_then(|size| body.get(..size)).map(<[u8]>::to_vec))
        };
        let change = |([old_mode, mode, before, after, _], path): ([&str; 5], _)| {
            Ok(WorktreeChange {
                path: self.top.join(path),
                before: next(before)?,
                after: next(after)?,
                modes: [old_mode.into(), mode.into()],
            })
        };
        let mut changes = entries.into_iter().map(change).collect::<Result<Vec<_>>>()?;
        changes.sort_by_key(|change| change.after.is_some());
        Ok(changes)
    }
}

impl WorktreeChange {
    /// Whether the file is still what this change was made from, so that it overwrites nobody's work.
    pub fn is_current(&self) -> bool {
        let present = self
            .path
            .read_link()
            .map(|target| target.into_os_string().into_encoded_bytes())
            .or_else(|_| fs::read(&self.path))
            .ok();
        present == self.before || present == self.after
    }

    /// The hunks of its diff. A file that is not text has none.
    pub fn hunks(&self) -> String {
        let [before, after] = [&self.before, &self.after].map(|bytes| bytes.as_deref().unwrap_or_default());
        match before.contains(&0) || after.contains(&0) {
            true => String::new(),
            false => diff(&String::from_utf8_lossy(before), &String::from_utf8_lossy(after)),
        }
    }

    pub fn reversed(&self) -> WorktreeChange {
        let [old_mode, mode] = self.modes.clone();
        WorktreeChange {
            path: self.path.clone(),
            before: self.after.clone(),
            after: self.before.clone(),
            modes: [mode, old_mode],
        }
    }

    pub fn apply(&self) -> std::io::Result<()> {
        let [old_mode, mode] = &self.modes;
        let folder = self.path.parent().unwrap_or(&self.path);
        if folder.ancestors().any(Path::is_symlink) {
            return Err(std::io::Error::other(message!("its folder is a link")));
        }
        if self.path.is_symlink() || self.path.is_file() && (self.after.is_none() || mode == LINK) {
            sys::remove_file(&self.path)?;
        }
        let Some(content) = &self.after else {
            // Like git, this removes each folder that it leaves empty.
            for emptied in folder.ancestors() {
                if fs::remove_dir(emptied).is_err() {
                    break;
                }
            }
            return Ok(());
        };
        if mode == LINK {
            return fs::create_dir_all(folder).and_then(|()| sys::symlink(sys::path_from_bytes(content), &self.path));
        }
        files::write(&self.path, content)?;
        if (old_mode == PROGRAM) != (mode == PROGRAM) {
            let bits = sys::metadata(&self.path)?.mode_bits() & !0o111;
            sys::set_mode(&self.path, if mode == PROGRAM { bits | (bits & 0o444) >> 2 } else { bits })?;
        }
        Ok(())
    }
}
