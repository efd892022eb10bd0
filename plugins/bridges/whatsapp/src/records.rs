//! Tables of JSON records in the vault. A record's key is `TABLE/ID`.

use std::fmt::Display;

use context_sdk::bridge::vault;
use serde::Serialize;
use serde::de::DeserializeOwned;
use whatsapp_rust::wacore::store::error::{Result, StoreError};

#[derive(Clone, Copy)]
pub struct Table(pub &'static str);

fn unreadable(error: serde_json::Error) -> StoreError {
    StoreError::Serialization(error.into())
}

fn apply(changes: &[(String, Option<Vec<u8>>)]) -> Result<()> {
    if changes.is_empty() { Ok(()) } else { vault::put(changes).map_err(|reason| StoreError::Database(reason.into())) }
}

pub fn clear() -> Result<()> {
    apply(&Vec::from_iter(vault::keys("").into_iter().map(|key| (key, None))))
}

impl Table {
    fn key(self, id: impl Display) -> String {
        format!("{}/{id}", self.0)
    }

    pub fn get<T: DeserializeOwned>(self, id: impl Display) -> Result<Option<T>> {
        vault::get(&self.key(id)).map(|bytes| serde_json::from_slice(&bytes).map_err(unreadable)).transpose()
    }

    /// The ids that start with `start`.
    pub fn ids(self, start: impl Display) -> Vec<String> {
        vault::keys(&self.key(start)).into_iter().map(|key| key[self.0.len() + 1..].into()).collect()
    }

    pub fn all<T: DeserializeOwned>(self) -> Result<Vec<(String, T)>> {
        self.ids("").into_iter().filter_map(|id| self.get(&id).map(|record| Some((id, record?))).transpose()).collect()
    }

    pub fn put(self, id: impl Display, record: impl Serialize) -> Result<()> {
        self.put_all([(id, record)])
    }

    pub fn put_all(self, records: impl IntoIterator<Item = (impl Display, impl Serialize)>) -> Result<()> {
        let change = |(id, record)| Ok((self.key(id), Some(serde_json::to_vec(&record).map_err(unreadable)?)));
        apply(&records.into_iter().map(change).collect::<Result<Vec<_>>>()?)
    }

    pub fn delete(self, ids: impl IntoIterator<Item = impl Display>) -> Result<()> {
        apply(&Vec::from_iter(ids.into_iter().map(|id| (self.key(id), None))))
    }

    /// Says how many went.
    pub fn delete_where<T: DeserializeOwned>(self, goes: impl Fn(&T) -> bool) -> Result<u32> {
        let ids: Vec<_> = self.all()?.into_iter().filter(|(_, record)| goes(record)).map(|(id, _)| id).collect();
        self.delete(&ids).map(|()| ids.len() as u32)
    }
}
