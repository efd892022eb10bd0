//! The plugins that the user has added.

use anyhow::Result;
use rusqlite::params;

use super::Store;

#[derive(Clone, PartialEq)]
pub struct Installed {
    pub name: String,
    pub manifest: String,
    pub digest: String,
    pub bytes: u32,
    pub interface: String,
    pub source: String,
    pub enabled: bool,
}

impl Store {
    pub fn plugins(&self) -> Result<Vec<Installed>> {
        let installed = |row: &rusqlite::Row| {
            let (name, manifest, digest, bytes, interface, source, enabled) = row.try_into()?;
            Ok(Installed { name, manifest, digest, bytes, interface, source, enabled })
        };
        self.with(|db| {
            Ok(db
                .prepare("SELECT * FROM plugins ORDER BY name")?
                .query_map([], installed)?
                .collect::<Result<_, _>>()?)
        })
    }

    pub fn save_plugin(&self, row: &Installed) -> Result<()> {
        let values = params![row.name, row.manifest, row.digest, row.bytes, row.interface, row.source, row.enabled];
        self.execute("REPLACE INTO plugins VALUES (?, ?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    /// Its profiles and stored data go too, or a later plugin of that name would inherit their keys.
    pub fn delete_plugin(&self, name: &str) -> Result<()> {
        for profile in self.profiles()?.iter().filter(|profile| profile.provider == name) {
            self.remove_profile(profile)?;
        }
        self.delete_plugin_data(name)?;
        self.execute("DELETE FROM plugins WHERE name = ?", [name]).map(drop)
    }
}
