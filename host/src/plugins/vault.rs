//! A plugin's encrypted key-value space. Keys can name people, so they are encrypted with their values.

use std::collections::BTreeMap;

use anyhow::Result;
use context_language::{Context, ensure};

use crate::config::digest;
use crate::store::{Store, vault_rows};

const MAX_BYTES: usize = 16 << 20;
/// What a row is counted as, beyond its key and value.
const ROW_BYTES: usize = 100;

type Change = (String, Option<Vec<u8>>);

/// All of it is in memory, which holds only while one process has it open.
pub struct Vault {
    store: Store,
    rows: String,
    entries: BTreeMap<String, Vec<u8>>,
    bytes: usize,
}

fn size(key: &str, value: Option<&Vec<u8>>) -> usize {
    value.map_or(0, |value| ROW_BYTES + key.len() + value.len())
}

impl Vault {
    pub fn open(store: &Store, plugin: &str) -> Result<Self> {
        let entry = |row: Vec<u8>| {
            let (length, rest) = row.split_first_chunk()?;
            let (key, value) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some((str::from_utf8(key).ok()?.to_owned(), value.to_vec()))
        };
        let rows = vault_rows(plugin);
        let entries: Option<BTreeMap<_, _>> = store.secrets_under(&rows)?.into_iter().map(entry).collect();
        let entries = entries.context("its stored keys are damaged. Unlink it, and set it up again")?;
        let bytes = entries.iter().map(|(key, value)| size(key, Some(value))).sum();
        Ok(Vault { store: store.clone(), rows, entries, bytes })
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        self.entries.get(key).cloned()
    }

    pub fn keys(&self, prefix: String) -> Vec<String> {
        self.entries
            .range(prefix.clone()..)
            .map(|(key, _)| key)
            .take_while(|key| key.starts_with(&prefix))
            .cloned()
            .collect()
    }

    pub async fn put(&mut self, changes: Vec<Change>) -> Result<()> {
        let changes = BTreeMap::from_iter(changes);
        let added: usize = changes.iter().map(|(key, value)| size(key, value.as_ref())).sum();
        let replaced: usize = changes.keys().map(|key| size(key, self.entries.get(key))).sum();
        let bytes = self.bytes + added - replaced;
        ensure!(bytes <= MAX_BYTES, "the vault would pass its limit of {} MiB", MAX_BYTES >> 20);

        let row = |(key, value): (&String, &Option<Vec<u8>>)| {
            let joined = |value: &Vec<u8>| [&(key.len() as u32).to_le_bytes(), key.as_bytes(), value].concat();
            (format!("{}{}", self.rows, digest(key.as_bytes())), value.as_ref().map(joined))
        };
        let store = self.store.clone();
        let rows = changes.iter().map(row).collect::<Vec<_>>();
        tokio::task::spawn_blocking(move || store.change_secrets(&rows)).await??;
        self.bytes = bytes;
        for (key, value) in changes {
            match value {
                Some(value) => self.entries.insert(key, value),
                None => self.entries.remove(&key),
            };
        }
        Ok(())
    }
}
