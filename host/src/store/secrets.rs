//! `secure_storage`: values under AES-256-GCM, each with a fresh nonce and bound to its row.

use std::fs::File;

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use rusqlite::{Connection, OptionalExtension, params};

use super::{Store, master_key};

const LOST: &str = "Nothing was deleted. Restore it, or run `context logout --all` and log in again";

fn decrypt(key: &LessSafeKey, name: &str, mut stored: Vec<u8>) -> Option<Vec<u8>> {
    let (nonce, sealed) = stored.split_first_chunk_mut::<NONCE_LEN>()?;
    Some(key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(name), sealed).ok()?.to_vec())
}

fn stored(db: &Connection, name: &str) -> Result<Option<Vec<u8>>> {
    Ok(db.query_row("SELECT value FROM secure_storage WHERE key = ?", [name], |row| row.get(0)).optional()?)
}

impl Store {
    pub fn secret(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(value) = self.with(|db| stored(db, name))? else { return Ok(None) };
        let plain = decrypt(&self.cipher(false)?, name, value);
        plain
            .map(Some)
            .with_context(|| format!("{} does not open this credential. {LOST}", master_key::place(self.folder())))
    }

    pub fn set_secret(&self, name: &str, value: &[u8]) -> Result<()> {
        self.swap_secret(name, value, |_| true).map(drop)
    }

    /// Writes a secret if the present one passes `expected`, and says whether it did. It is on disk on return.
    pub fn swap_secret(&self, name: &str, value: &[u8], expected: impl FnOnce(Option<&[u8]>) -> bool) -> Result<bool> {
        let _making_key = self.locks.wait_for_setup()?;
        let rows: Vec<(String, Vec<u8>)> = self.with(|db| {
            Ok(db
                .prepare("SELECT key, value FROM secure_storage")?
                .query_map([], |row| row.try_into())?
                .collect::<Result<_, _>>()?)
        })?;
        // A second key would leave the user with two, each opening only some of the rows.
        let key = self.cipher(rows.is_empty())?;
        let fits = rows.is_empty() || rows.into_iter().any(|(name, value)| decrypt(&key, &name, value).is_some());
        ensure!(fits, "{} does not open the stored credentials. {LOST}", master_key::place(self.folder()));

        let (mut nonce, mut sealed) = ([0; NONCE_LEN], value.to_vec());
        getrandom::fill(&mut nonce).map_err(|error| anyhow!("no randomness is available: {error}"))?;
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(name), &mut sealed)?;
        self.with(|db| Ok(db.execute_batch("PRAGMA synchronous = FULL")?))?;
        let written = self.transaction(|db| {
            let passes = expected(stored(db, name)?.and_then(|old| decrypt(&key, name, old)).as_deref());
            Ok(passes
                && db.execute(
                    "REPLACE INTO secure_storage VALUES (?, ?)",
                    params![name, [&nonce[..], &sealed].concat()],
                )? > 0)
        });
        self.with(|db| Ok(db.execute_batch("PRAGMA synchronous = NORMAL")?)).and(written)
    }

    /// Waits until no other process is replacing a token. The turn lasts as long as the file is open.
    pub async fn turn_to_refresh(&self) -> Result<File> {
        let file = File::options().append(true).create(true).open(self.folder().join("provider-state.refresh-lock"))?;
        Ok(tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await??)
    }

    /// Needs no master key.
    pub fn delete_secret(&self, name: &str) -> Result<()> {
        self.with(|db| Ok(db.execute("DELETE FROM secure_storage WHERE key = ?", [name])?))?;
        self.empty_log()
    }

    fn cipher(&self, may_create: bool) -> Result<LessSafeKey> {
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
        Ok(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &bytes)?))
    }
}
