//! The key to `secure_storage`: in the system's keychain where it has one, and otherwise in a file that only the user can read.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::Result;
use context_language::{Context, Message, anyhow, message};

use crate::sys::{self, keychain};

const FILE: &str = "provider-state.key";

pub fn place(folder: &Path) -> Message {
    let file = folder.join(FILE);
    match keychain::EXISTS {
        true => message!("the master key in the keychain or {}", file.display()),
        false => message!("the master key in {}", file.display()),
    }
}

pub fn load(folder: &Path) -> Result<Option<[u8; 32]>> {
    let bytes = match fs::read(folder.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => keychain::load(folder),
        read => read.and_then(|stored| keychain::unprotect(&stored)).map(Some),
    };
    let bytes = bytes.with_context(|| message!("cannot read {}", place(folder)))?;
    Ok(bytes.and_then(|bytes| bytes.try_into().ok()))
}

/// The caller holds the store's lock, and has seen that no secret depends on an earlier key.
pub fn create(folder: &Path) -> Result<[u8; 32]> {
    let mut key = [0; 32];
    getrandom::fill(&mut key).map_err(|error| anyhow!("no randomness is available: {error}"))?;
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&keychain::protect(&key)?).and_then(|()| file.as_file().sync_all())?;
        file.persist(folder.join(FILE))?;
        sys::sync_folder(folder)
    };
    if folder.join(FILE).exists() || !keychain::save(folder, &key) {
        write().with_context(|| message!("cannot write {}", place(folder)))?;
    }
    Ok(key)
}
