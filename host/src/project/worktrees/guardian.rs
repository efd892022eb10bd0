//! Makes applying a run one step, even if we are killed during it. The guardian is this binary, started again. It is given
//! all the changes before the first is made, and makes the rest if we are gone without having dismissed it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};

use anyhow::Result;
use context_language::Context;
use serde::{Deserialize, Serialize};

use super::{PackageChange, WorktreeChange, os_path};
use crate::project::files;
use crate::sys::processes;

pub const ARGUMENT: &str = "--guard-changes";
const DISMISSAL: u8 = b'.';

/// All that a run changes in the user's files.
#[derive(Serialize, Deserialize)]
pub struct ChangeList {
    #[serde(with = "os_path")]
    pub top: PathBuf,
    pub packages: Vec<PackageChange>,
    pub files: Vec<WorktreeChange>,
}

pub struct Guardian(Child);

/// Waits for any guardian that is finishing the changes of the run in this folder.
pub fn wait_for_earlier(folder: &Path) -> io::Result<File> {
    crate::sys::lock_for_child(&folder.join("applying.lock"))
}

impl Guardian {
    pub fn start(changes: &ChangeList, folder: &Path) -> Result<Guardian> {
        let mut command = Command::new(processes::own_binary()?);
        // The lock lasts for as long as the guardian has the file open.
        command.arg(ARGUMENT).stdin(Stdio::piped()).stdout(wait_for_earlier(folder)?).stderr(Stdio::null());
        processes::start_apart(&mut command);
        let mut child = command.spawn().context("cannot start the process that guards the changes")?;
        let input = child.stdin.as_mut().context("the guardian has no input")?;
        input.write_all(&postcard::to_vec(changes)?)?;
        Ok(Guardian(child))
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        if let Some(mut input) = self.0.stdin.take() {
            input.write_all(&[DISMISSAL]).ok();
        }
        self.0.wait().ok();
    }
}

pub fn main() -> ExitCode {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input).ok();
    // A list that is cut short means that nothing was changed yet.
    let Ok((ChangeList { top, packages, files }, [])) = postcard::take_from_bytes(&input) else {
        return ExitCode::SUCCESS;
    };
    let mut is_whole = packages.iter().filter(|change| change.put_in(&top).is_err()).count() == 0;
    for change in files.iter().filter(|change| change.is_current()) {
        change.path.parent().map(files::remove_drafts);
        is_whole &= change.apply().is_ok();
    }
    if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
