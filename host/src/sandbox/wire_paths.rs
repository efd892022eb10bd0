//! Paths that need not be UTF-8, as JSON for the helper.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::guards::Guard;
use crate::sys;

/// A path as JSON. It is text where it can be, and otherwise its bytes.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum WirePath {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<&PathBuf> for WirePath {
    fn from(path: &PathBuf) -> WirePath {
        path.to_str().map_or_else(|| WirePath::Bytes(sys::path_bytes(path).into()), |text| WirePath::Text(text.into()))
    }
}

impl From<WirePath> for PathBuf {
    fn from(path: WirePath) -> PathBuf {
        match path {
            WirePath::Text(text) => text.into(),
            WirePath::Bytes(bytes) => sys::path_from_bytes(&bytes).into(),
        }
    }
}

/// Serialises a set of paths that need not be UTF-8.
pub(super) mod any_paths {
    use super::*;

    pub fn serialize<S: Serializer>(paths: &BTreeSet<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(paths.iter().map(WirePath::from))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<BTreeSet<PathBuf>, D::Error> {
        Ok(Vec::<WirePath>::deserialize(deserializer)?.into_iter().map(Into::into).collect())
    }
}

/// Serialises guards by paths that need not be UTF-8.
pub(super) mod by_any_path {
    use super::*;

    pub fn serialize<S: Serializer>(guards: &BTreeMap<PathBuf, Guard>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(guards.iter().map(|(path, guard)| (WirePath::from(path), guard)))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<BTreeMap<PathBuf, Guard>, D::Error> {
        let guards = Vec::<(WirePath, Guard)>::deserialize(deserializer)?;
        Ok(guards.into_iter().map(|(path, guard)| (path.into(), guard)).collect())
    }
}
