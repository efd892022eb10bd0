//! The latest saved state of a project, as one listing for each folder.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::database::{decode, encode, path_at};
use super::version::Version;
use crate::sys::path_bytes;

/// It stands for each path that a listing shows not to exist.
static ABSENT: TreeEntry =
    TreeEntry { name: OsString::new(), version: Version::Absent, stamp: None, identity: 0, size: 0 };

#[derive(Default)]
pub struct Tree {
    pub listings: HashMap<PathBuf, Listing>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// If this is false, nothing is known about the names that it leaves out.
    pub is_complete: bool,
    /// They are sorted by name.
    pub entries: Vec<TreeEntry>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TreeEntry {
    pub name: OsString,
    pub version: Version,
    pub stamp: Option<u64>,
    pub identity: u64,
    /// How many bytes of the budget its saved content takes.
    pub size: u64,
}

impl TreeEntry {
    pub fn absent(name: OsString) -> TreeEntry {
        TreeEntry { name, ..ABSENT.clone() }
    }

    pub fn has_stamp(&self, stamp: Option<u64>) -> bool {
        stamp.is_some() && self.stamp == stamp
    }
}

impl Listing {
    pub fn get(&self, name: &OsStr) -> Option<&TreeEntry> {
        let position = self.entries.binary_search_by(|entry| entry.name.as_os_str().cmp(name)).ok()?;
        self.entries.get(position)
    }
}

impl Tree {
    pub fn load(db: &Connection) -> Result<Tree> {
        let mut statement = db.prepare_cached("SELECT path, listing FROM folders")?;
        let mut rows = statement.query([])?;
        let mut listings = HashMap::new();
        while let Some(row) = rows.next()? {
            listings.insert(path_at(row, 0)?, decode(row, 1)?);
        }
        Ok(Tree { listings })
    }

    /// Loads only the listings that tell about these paths.
    pub fn load_around<'a>(db: &Connection, paths: impl Iterator<Item = &'a Path>) -> Result<Tree> {
        let mut statement = db.prepare_cached("SELECT listing FROM folders WHERE path = ?")?;
        let mut listings = HashMap::new();
        for folder in paths.flat_map(|path| path.ancestors().skip(1)).collect::<BTreeSet<_>>() {
            if let Some(row) = statement.query([path_bytes(folder)])?.next()? {
                listings.insert(folder.into(), decode(row, 0)?);
            }
        }
        Ok(Tree { listings })
    }

    pub fn has_listing(db: &Connection, folder: &Path) -> Result<bool> {
        Ok(db.prepare_cached("SELECT 1 FROM folders WHERE path = ?")?.exists([path_bytes(folder)])?)
    }

    /// Marks a file as unsaved until the next snapshot.
    pub fn forget_content(&mut self, path: &Path) {
        let listing = path.parent().and_then(|folder| self.listings.get_mut(folder));
        for entry in listing.into_iter().flat_map(|listing| &mut listing.entries) {
            if path.ends_with(&entry.name) {
                *entry = TreeEntry { version: Version::UNSEEN, stamp: None, size: 0, ..entry.clone() };
            }
        }
    }

    /// Stores the listings of these folders, or their having none.
    pub fn store(&self, db: &Connection, folders: &BTreeSet<&Path>) -> Result<()> {
        for folder in folders {
            match self.listings.get(*folder) {
                Some(listing) => db
                    .prepare_cached("REPLACE INTO folders VALUES (?, ?)")?
                    .execute(params![path_bytes(folder), encode(listing)?])?,
                None => db.prepare_cached("DELETE FROM folders WHERE path = ?")?.execute([path_bytes(folder)])?,
            };
        }
        Ok(())
    }

    /// What was at a path. It gives `None` if that is unknown, which is not the same as there having been nothing.
    pub fn get(&self, path: &Path) -> Option<&TreeEntry> {
        let folder = path.parent()?;
        if let Some(listing) = self.listings.get(folder) {
            return listing.get(path.file_name()?).or(listing.is_complete.then_some(&ABSENT));
        }
        let above = &self.get(folder)?.version;
        (above.is_saved() && !above.is_folder()).then_some(&ABSENT)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Path, &TreeEntry)> {
        let listings = self.listings.iter();
        listings.flat_map(|(folder, listing)| listing.entries.iter().map(move |entry| (folder.as_path(), entry)))
    }

    /// The folders whose listing is not the same in both trees.
    pub fn differing_folders<'a>(&'a self, other: &'a Tree) -> BTreeSet<&'a Path> {
        let changed = self.listings.iter().filter(|(folder, listing)| other.listings.get(*folder) != Some(listing));
        let added = other.listings.iter().filter(|(folder, _)| !self.listings.contains_key(*folder));
        changed.chain(added).map(|(folder, _)| folder.as_path()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_absent_only_if_a_listing_shows_it() {
        let entry = |name: &str, version| TreeEntry { version, ..TreeEntry::absent(name.into()) };
        let top = vec![
            entry("bin", Version::Generated { mode: 0o755 }),
            entry("closed", Version::Unsaved { mark: 1 }),
            entry("link", Version::Link("bin".into())),
            entry("target", Version::Generated { mode: 0o755 }),
        ];
        let listings = [
            ("/p".into(), Listing { is_complete: true, entries: top }),
            ("/p/bin".into(), Listing { is_complete: false, entries: vec![entry("deleted", Version::Absent)] }),
        ];
        let tree = Tree { listings: listings.into() };
        for absent in ["/p/other", "/p/other/deep/file", "/p/link/file", "/p/bin/deleted", "/p/bin/deleted/file"] {
            assert_eq!(tree.get(absent.as_ref()).map(|entry| &entry.version), Some(&Version::Absent), "{absent}");
        }
        for unknown in ["/", "/p", "/q/file", "/p/bin/tool", "/p/target/debug/app", "/p/closed/file"] {
            assert!(tree.get(unknown.as_ref()).is_none(), "{unknown}");
        }
    }
}
