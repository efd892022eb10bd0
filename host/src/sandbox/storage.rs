//! Where a sandbox keeps its own home folder and its layers over the user's caches. These last from one conversation to
//! the next. A layer can serve one sandbox at a time, so sandboxes that run side by side each have their own.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::{Context, message};

use super::mirrors::SettingsCopy;
use crate::sys;

/// It is claimed until this is dropped.
pub struct Storage {
    pub folder: PathBuf,
    _claim: File,
}

impl Storage {
    /// Claims the first numbered folder in `parent` that no other sandbox has.
    pub fn claim(parent: &Path) -> Result<Storage> {
        let mut number = 0;
        loop {
            let folder = parent.join(number.to_string());
            let opened = sys::create_private_dir(&folder).and_then(|()| File::create(folder.join("claim")));
            let claim = opened.with_context(|| message!("cannot create {}", folder.display()))?;
            match claim.try_lock() {
                Ok(()) => return Ok(Storage { folder, _claim: claim }),
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(error).context("cannot claim the sandbox's storage"),
            }
        }
    }

    /// Puts the copies in the sandbox's home folder, in place of whatever commands have left there.
    pub fn write_copies(&self, copies: &[SettingsCopy]) -> Result<()> {
        let home = home_in(&self.folder);
        fs::create_dir_all(&home)?;
        for SettingsCopy { path, text, .. } in copies {
            clear_way(&home, path, false);
            let file = home.join(path);
            fs::remove_file(&file).ok();
            if let Some(text) = text {
                fs::create_dir_all(file.parent().unwrap_or(&home))?;
                std::io::Write::write_all(&mut File::create_new(&file)?, text.as_bytes())?;
            }
        }
        Ok(())
    }
}

pub fn home_in(storage: &Path) -> PathBuf {
    storage.join("home")
}

/// Removes whatever an earlier command has left in the way of `path`, within `folder`. A link there would lead us
/// elsewhere, and a file in a folder's place would keep the sandbox from starting.
pub fn clear_way(folder: &Path, path: &Path, is_folder: bool) {
    let end = folder.join(path);
    let mut place = folder.to_owned();
    for name in path {
        place.push(name);
        let Ok(found) = place.symlink_metadata() else { return };
        let wants_folder = is_folder || place != end;
        if found.is_dir() && !wants_folder {
            sys::remove_tree(&place).ok();
        } else if !found.is_dir() && (wants_folder || !found.is_file()) {
            fs::remove_file(&place).ok();
        }
    }
}
