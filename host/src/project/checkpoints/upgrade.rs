//! Converts checkpoints of the first format, which knew only files and links, and wrote a version as text.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash as _, Hasher};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension};

use super::compare::is_from_elsewhere;
use super::database::path_at;
use super::journal::{self, Change, ChangeAuthor, ChangeOrigin, JournalTurnId};
use super::kinds;
use super::tree::{Tree, TreeEntry};
use super::version::{Content, Hash, Version};
use crate::sys::{self, FileStatus};

/// That format kept no folder's mode.
const USUAL_FOLDER_MODE: u32 = 0o755;

/// Where both saw a file change, the snapshot's row is the truth, and the tool's says who did it.
const CHANGES_OF_TURN: &str = "SELECT own.path, own.before, own.after,
        tool.path IS NOT NULL AND NOT tool.interleaved AND tool.before IS own.before AND tool.after IS own.after
    FROM released_changes AS own
    LEFT JOIN released_changes AS tool ON (tool.turn, tool.path, tool.by_tool) = (own.turn, own.path, 1)
    WHERE own.turn = ? AND NOT (own.by_tool AND EXISTS
        (SELECT 1 FROM released_changes WHERE (turn, path, by_tool) = (own.turn, own.path, 0)))";

type Changes = BTreeMap<PathBuf, (ChangeAuthor, Change)>;

struct Upgrade<'a> {
    db: &'a Connection,
    large: PathBuf,
}

/// `folder` holds the checkpoints of the project at `root`.
pub fn convert_first_format(db: &Connection, folder: &Path, root: &Path) -> Result<()> {
    let upgrade = Upgrade { db, large: folder.join("large") };
    let mut turns = db.prepare("SELECT number, started FROM turns ORDER BY number")?;
    let turns: Vec<(i64, i64)> = turns.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    let mut created = db.prepare("SELECT path FROM released_changes WHERE before IS NULL")?;
    let mut created = created.query_and_then([], |row| path_at(row, 0))?.collect::<Result<_>>()?;
    for (number, started) in turns {
        let mut changes = upgrade.changes_of(number)?;
        find_origins(&mut changes, SystemTime::UNIX_EPOCH + Duration::from_secs(started.unsigned_abs()));
        add_new_folders(&mut changes, &mut created, root);
        add_git_folders(&mut changes);
        complete_databases(&mut changes);
        for (path, (author, change)) in &changes {
            journal::add_change(db, JournalTurnId(number), path, *author, change)?;
        }
    }
    // Only a turn that was killed still needs the state from before it.
    if !journal::running_turns(db)?.is_empty() {
        upgrade.convert_latest_state()?;
    }
    Ok(db.execute_batch("DROP TABLE files; DROP TABLE released_changes")?)
}

impl Upgrade<'_> {
    fn changes_of(&self, turn: i64) -> Result<Changes> {
        let mut statement = self.db.prepare_cached(CHANGES_OF_TURN)?;
        let mut rows = statement.query([turn])?;
        let mut changes = Changes::new();
        while let Some(row) = rows.next()? {
            let author = if row.get(3)? { ChangeAuthor::Tool } else { ChangeAuthor::Unsure };
            let before = self.version(row.get(1)?)?;
            let after = self.version(row.get(2)?)?;
            // A tool wrote through hard links.
            let origin = if author == ChangeAuthor::Tool { ChangeOrigin::InPlace } else { ChangeOrigin::New };
            changes.insert(path_at(row, 0)?, (author, Change { before, after, origin, is_database: false }));
        }
        Ok(changes)
    }

    /// The text is `MODE:HASH`, `link:HASH` or `unsaved:TIME`. The bytes are in the database, or else in `large`.
    fn version(&self, text: Option<String>) -> Result<Version> {
        let Some(text) = text else { return Ok(Version::Absent) };
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        let unsaved = Version::Unsaved { mark: hasher.finish() };
        let Some((kind, name, hash)) =
            text.split_once(':').and_then(|(kind, name)| Some((kind, name, parse_hash(name)?)))
        else {
            return Ok(unsaved);
        };
        let mut stored = self.db.prepare_cached("SELECT bytes FROM contents WHERE hash = ?")?;
        let bytes: Option<Vec<u8>> = stored.query_row([name], |row| row.get(0)).optional()?;
        Ok(match (u32::from_str_radix(kind, 8), bytes, self.large.join(name).metadata()) {
            (Err(_), Some(target), _) => Version::Link(sys::path_from_bytes(&target).into()),
            (Ok(mode), Some(bytes), _) => {
                Version::File { mode, length: bytes.len() as u64, content: Content::Small(hash) }
            }
            (Ok(mode), None, Ok(found)) => Version::File { mode, length: found.len(), content: Content::Whole(hash) },
            _ => unsaved,
        })
    }

    /// Every file of a folder that had any was listed. Of its subfolders, only those with files are known.
    fn convert_latest_state(&self) -> Result<()> {
        let mut statement = self.db.prepare("SELECT path, version FROM files")?;
        let mut rows = statement.query([])?;
        let mut tree = Tree::default();
        while let Some(row) = rows.next()? {
            let path = path_at(row, 0)?;
            let Some((folder, name)) = path.parent().zip(path.file_name()) else { continue };
            let entry = TreeEntry { version: self.version(row.get(1)?)?, ..TreeEntry::absent(name.into()) };
            tree.listings.entry(folder.into()).or_default().entries.push(entry);
        }
        for (folder, listing) in &mut tree.listings {
            let listed: BTreeSet<_> = listing.entries.iter().map(|entry| entry.name.clone()).collect();
            let present = std::fs::read_dir(folder).into_iter().flatten().flatten();
            let files = present
                .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()))
                .map(|entry| entry.file_name());
            listing.entries.extend(files.filter(|name| !listed.contains(name)).map(TreeEntry::absent));
            listing.entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        }
        tree.store(self.db, &tree.listings.keys().map(PathBuf::as_path).collect())
    }
}

fn parse_hash(text: &str) -> Option<Hash> {
    let bytes = (0..text.len()).step_by(2).map(|start| u8::from_str_radix(text.get(start..start + 2)?, 16).ok());
    bytes.collect::<Option<Vec<u8>>>()?.try_into().ok()
}

/// That format took a file which had been moved, or had only come into view, for a new one.
fn find_origins(changes: &mut Changes, started: SystemTime) {
    let gone = changes.iter().filter(|(_, (_, change))| change.after == Version::Absent);
    let sources: BTreeMap<Vec<u8>, PathBuf> =
        gone.filter_map(|(path, (_, change))| Some((postcard::to_vec(&change.before).ok()?, path.clone()))).collect();
    for (path, (author, change)) in changes.iter_mut().filter(|(_, (_, change))| change.before == Version::Absent) {
        if let Some(source) = postcard::to_vec(&change.after).ok().and_then(|version| sources.get(&version)) {
            change.origin = ChangeOrigin::MovedFrom(source.into());
        } else if *author != ChangeAuthor::Tool && is_from_elsewhere(path, started) {
            change.origin = ChangeOrigin::Elsewhere;
        }
    }
}

fn folder_change(before: Version, after: Version) -> (ChangeAuthor, Change) {
    (ChangeAuthor::Tool, Change { before, after, origin: ChangeOrigin::New, is_database: false })
}

/// A folder counts as new if it holds nothing but what turns have `created`.
fn add_new_folders(changes: &mut Changes, created: &mut HashSet<PathBuf>, root: &Path) {
    let new_files = changes.iter().filter(|(_, (_, change))| change.before == Version::Absent);
    let above = new_files.flat_map(|(path, _)| path.ancestors().skip(1));
    let folders: BTreeSet<_> =
        above.filter(|folder| folder.starts_with(root) && *folder != root).map(PathBuf::from).collect();
    for folder in folders.into_iter().rev() {
        let (Ok(found), Ok(entries)) = (sys::symlink_metadata(&folder), folder.read_dir()) else { continue };
        if entries.flatten().all(|entry| created.contains(&entry.path())) {
            let row = folder_change(Version::Absent, Version::Folder { mode: found.mode_bits() });
            changes.entry(folder.clone()).or_insert(row);
            created.insert(folder);
        }
    }
}

/// git does not know its folder without these two, even if they are empty.
fn add_git_folders(changes: &mut Changes) {
    let wiped =
        changes.iter().filter(|(path, (_, change))| path.ends_with(".git/HEAD") && change.after == Version::Absent);
    let needed: Vec<_> =
        wiped.flat_map(|(head, _)| ["refs", "objects"].map(|name| head.with_file_name(name))).collect();
    for folder in needed {
        changes.insert(folder, folder_change(Version::Folder { mode: USUAL_FOLDER_MODE }, Version::Absent));
    }
}

/// If only a database's log has a row, nothing tells whether the main file still fits it, so it cannot go back.
fn complete_databases(changes: &mut Changes) {
    let logs = changes.keys().filter(|path| kinds::database_of(path) != *path);
    let mains: BTreeSet<_> = logs.map(|log| kinds::database_of(log).to_owned()).filter(|main| main.is_file()).collect();
    for main in mains {
        let unknown = Change {
            before: Version::UNSEEN,
            after: Version::UNSEEN,
            origin: ChangeOrigin::InPlace,
            is_database: true,
        };
        changes.entry(main.clone()).or_insert((ChangeAuthor::Unsure, unknown));
        for path in kinds::database_files(&main) {
            changes.entry(path).and_modify(|(_, change)| change.is_database = true);
        }
    }
}
