//! `secure_storage`: values under AES-256-GCM, each with a fresh nonce and bound to its row.

use std::fs::File;

use aes_gcm::aead::{Aead, Payload};
use aes_gcm::{Aes256Gcm, KeyInit};
use anyhow::Result;
use context_language::{Context, Phrase, anyhow, ensure, message, phrase};
use rusqlite::{Connection, OptionalExtension, params};

use super::{Store, in_transaction, master_key, rows};
use crate::conversation::lock;

const NONCE_BYTES: usize = 12;
const LOST: Phrase = phrase!("Nothing was deleted. Restore it, or run `context logout --all` and log in again");

/// A row holds the nonce, the encrypted value and its tag, in that order.
fn decrypt(key: &Aes256Gcm, name: &str, stored: &[u8]) -> Option<Vec<u8>> {
    let (nonce, sealed) = stored.split_first_chunk::<NONCE_BYTES>()?;
    key.decrypt(nonce.into(), Payload { msg: sealed, aad: name.as_bytes() }).ok()
}

fn stored(db: &Connection, name: &str) -> Result<Option<Vec<u8>>> {
    Ok(db.query_row("SELECT value FROM secure_storage WHERE key = ?", [name], |row| row.get(0)).optional()?)
}

fn write(db: &Connection, key: &Aes256Gcm, name: &str, value: Option<&[u8]>) -> Result<()> {
    let Some(value) = value else {
        return Ok(db.execute("DELETE FROM secure_storage WHERE key = ?", [name]).map(drop)?);
    };
    let mut nonce = [0; NONCE_BYTES];
    getrandom::fill(&mut nonce).map_err(|error| anyhow!("no randomness is available: {error}"))?;
    let sealed =
        key.encrypt(&nonce.into(), Payload { msg: value, aad: name.as_bytes() }).ok().context("it is too large")?;
    let mut statement = db.prepare_cached("REPLACE INTO secure_storage VALUES (?, ?)")?;
    Ok(statement.execute(params![name, [&nonce[..], &sealed].concat()]).map(drop)?)
}

pub fn bridge_row(plugin: &str) -> String {
    format!("bridge:{plugin}")
}

/// The key of a tool plugin.
pub fn tool_key_row(plugin: &str) -> String {
    format!("tool:{plugin}")
}

/// How the names of a vault's rows start.
pub fn vault_rows(plugin: &str) -> String {
    format!("vault:{plugin}:")
}

impl Store {
    pub fn secret(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let sealed = self.with(|db| stored(db, name))?.map(|value| (name.into(), value));
        Ok(self.open_all(sealed.into_iter().collect())?.pop())
    }

    pub fn set_secret(&self, name: &str, value: &[u8]) -> Result<()> {
        self.swap_secret(name, value, |_| true).map(drop)
    }

    /// Writes a secret if the present one passes `expected`, and says whether it did. It is on disk on return.
    pub fn swap_secret(&self, name: &str, value: &[u8], expected: impl FnOnce(Option<&[u8]>) -> bool) -> Result<bool> {
        self.write_secrets(|db, key| {
            let passes = expected(stored(db, name)?.and_then(|old| decrypt(key, name, &old)).as_deref());
            passes.then(|| write(db, key, name, Some(value))).transpose().map(|_| passes)
        })
    }

    /// Writes those that have a value and deletes the others, all or none.
    pub fn change_secrets(&self, changes: &[(String, Option<Vec<u8>>)]) -> Result<()> {
        self.write_secrets(|db, key| {
            for (name, value) in changes {
                write(db, key, name, value.as_deref())?;
            }
            Ok(())
        })
    }

    fn write_secrets<T>(&self, work: impl FnOnce(&Connection, &Aes256Gcm) -> Result<T>) -> Result<T> {
        let _making_key = self.locks.wait_for_setup()?;
        let some = self.sealed("1 LIMIT 20", "")?;
        // A second key would leave the user with two, each opening only some of the rows.
        let key = self.cipher(some.is_empty())?;
        let fits = some.is_empty() || some.into_iter().any(|(name, value)| decrypt(&key, &name, &value).is_some());
        ensure!(fits, "{} does not open the stored credentials. {LOST}", master_key::place(self.folder()));
        self.with(|db| {
            db.execute_batch("PRAGMA synchronous = FULL")?;
            let written = in_transaction(db, |db| work(db, &key));
            db.execute_batch("PRAGMA synchronous = NORMAL").map_err(Into::into).and(written)
        })
    }

    fn sealed(&self, condition: &str, start: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let query = format!("SELECT key, value FROM secure_storage WHERE key GLOB ? || '*' AND {condition}");
        self.with(|db| rows(db, &query, [start], |row| row.try_into()))
    }

    /// The secrets whose names have this start.
    pub fn secrets_under(&self, start: &str) -> Result<Vec<Vec<u8>>> {
        self.open_all(self.sealed("1", start)?)
    }

    /// Every secret but those in plugins' vaults. One that cannot be decrypted is left out, so that the others can still
    /// be masked.
    pub fn readable_credentials(&self) -> Result<Vec<Vec<u8>>> {
        let sealed = self.sealed("key NOT GLOB 'vault:*'", "")?;
        if sealed.is_empty() {
            return Ok(Vec::new());
        }
        let key = self.cipher(false)?;
        Ok(sealed.into_iter().filter_map(|(name, value)| decrypt(&key, &name, &value)).collect())
    }

    pub fn note_passing_token(&self, token: &str) {
        lock(&self.passing_tokens).insert(token.into());
    }

    pub fn passing_tokens(&self) -> Vec<String> {
        lock(&self.passing_tokens).iter().cloned().collect()
    }

    /// This changes whenever a stored credential does, because each write has a fresh nonce.
    pub fn credentials_version(&self) -> Result<String> {
        let query = "SELECT coalesce(group_concat(hex(substr(value, 1, 12))), '') FROM secure_storage WHERE key < 'vault:' OR key >= 'vault;'";
        self.with(|db| Ok(db.prepare_cached(query)?.query_row([], |row| row.get(0))?))
    }

    fn open_all(&self, sealed: Vec<(String, Vec<u8>)>) -> Result<Vec<Vec<u8>>> {
        if sealed.is_empty() {
            return Ok(Vec::new());
        }
        let key = self.cipher(false)?;
        let plain: Option<_> = sealed.into_iter().map(|(name, value)| decrypt(&key, &name, &value)).collect();
        plain.with_context(|| message!("{} does not open this credential. {LOST}", master_key::place(self.folder())))
    }

    /// Deletes those that the master key no longer opens, which would keep any new one from being stored.
    pub fn delete_unreadable_secrets(&self) -> Result<()> {
        let key = master_key::load(self.folder())?.and_then(|_| self.cipher(false).ok());
        for (name, value) in self.sealed("1", "")? {
            if key.as_ref().and_then(|key| decrypt(key, &name, &value)).is_none() {
                self.execute("DELETE FROM secure_storage WHERE key = ?", [name])?;
            }
        }
        Ok(())
    }

    /// Deletes a plugin's vault, its key as a tool and its settings as a bridge. Needs no master key.
    pub fn delete_plugin_data(&self, plugin: &str) -> Result<()> {
        self.execute(
            "DELETE FROM secure_storage WHERE key IN (?, ?) OR key GLOB ? || '*'",
            [bridge_row(plugin), tool_key_row(plugin), vault_rows(plugin)],
        )?;
        self.empty_log()
    }

    /// Waits until no other process is replacing a token. The turn lasts as long as the file is open.
    pub async fn turn_to_refresh(&self) -> Result<File> {
        let file = crate::sys::open_lock_file(&self.folder().join("provider-state.refresh-lock"))?;
        Ok(tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await??)
    }

    /// Needs no master key.
    pub fn delete_secret(&self, name: &str) -> Result<()> {
        self.execute("DELETE FROM secure_storage WHERE key = ?", [name])?;
        self.empty_log()
    }

    fn cipher(&self, may_create: bool) -> Result<Aes256Gcm> {
        let bytes = match master_key::load(self.folder())? {
            Some(bytes) => bytes,
            None if may_create => master_key::create(self.folder())?,
            None => {
                return Err(anyhow!(
                    "{} is missing or damaged, so the stored credentials cannot be read. {LOST}",
                    master_key::place(self.folder())
                ));
            }
        };
        Ok(Aes256Gcm::new(&bytes.into()))
    }
}
