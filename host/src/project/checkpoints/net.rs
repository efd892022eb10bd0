//! What some turns did to each path, taken together, and what stands at that path now.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::content_store::ContentStore;
use super::journal::{self, ChangeAuthor, ChangeOrigin, Row, TurnSpan};
use super::tree::Tree;
use super::version::{self, Version};
use super::{Checkpoints, kinds};
use crate::sys::{self, Metadata, RealPath};

pub struct NetChange {
    pub before: Version,
    pub after: Version,
    pub author: ChangeAuthor,
    /// Whether something else changed the path between two of the turns.
    pub is_interleaved: bool,
    /// A path in it is the one that the file had before the first turn.
    pub origin: ChangeOrigin,
    pub is_database: bool,
}

impl Checkpoints {
    /// Leaves out the paths that ended as they began.
    pub(super) fn net_changes(
        &self,
        content_store: &ContentStore,
        span: TurnSpan,
    ) -> Result<BTreeMap<PathBuf, NetChange>> {
        if !journal::running_turns(content_store.db)?.is_empty() {
            self.snapshot(content_store)?;
        }
        let mut nets = BTreeMap::new();
        for row in journal::changes_in(content_store.db, span)? {
            add_row(content_store, &mut nets, row);
        }
        let has_changed = |path: &Path, net: &NetChange| !content_store.are_same(path, &net.before, &net.after);
        let real = nets
            .iter()
            .filter(|(path, net)| net.is_database && !kinds::is_shared_memory(path) && has_changed(path, net));
        let databases: HashSet<_> = real.map(|(path, _)| kinds::database_of(path).to_owned()).collect();
        nets.retain(|path, net| {
            if net.is_database { databases.contains(kinds::database_of(path)) } else { has_changed(path, net) }
        });
        Ok(nets)
    }
}

fn add_row(content_store: &ContentStore, nets: &mut BTreeMap<PathBuf, NetChange>, row: Row) {
    let Row { path, author, change, .. } = row;
    let origin = match &change.origin {
        ChangeOrigin::MovedFrom(source) => match nets.get(Path::new(source)) {
            // The file had been moved before, to a path that was empty.
            Some(net) if net.before == Version::Absent && net.origin != ChangeOrigin::InPlace => net.origin.clone(),
            _ => change.origin,
        },
        _ => change.origin,
    };
    let net = nets.entry(path.clone()).or_insert_with(|| NetChange {
        before: change.before.clone(),
        after: change.before.clone(),
        author,
        is_interleaved: false,
        origin: ChangeOrigin::InPlace,
        is_database: false,
    });
    net.is_interleaved |= !content_store.are_same(&path, &net.after, &change.before);
    net.author = net.author.max(author);
    net.is_database |= change.is_database;
    net.after = change.after;
    // What was moved here is still owed to its old place, even after it has been rewritten.
    let was_moved = matches!(net.origin, ChangeOrigin::MovedFrom(_) | ChangeOrigin::Elsewhere);
    if origin != ChangeOrigin::InPlace && !(was_moved && origin == ChangeOrigin::New) {
        net.origin = origin;
    }
}

/// What stands at a path. Whatever is reached only through a link, or by another case of its name, is not at that path.
pub fn look_at(path: &Path) -> Option<Metadata> {
    let found = sys::symlink_metadata(path).ok()?;
    let followed = if found.is_symlink() { path.parent()? } else { path };
    followed.real_path().is_ok_and(|real| real == followed).then_some(found)
}

/// The version of what was found at a path. It is saved, unless the latest snapshot has it already.
pub fn present_version(
    content_store: &ContentStore,
    latest: &Tree,
    path: &Path,
    found: Option<&Metadata>,
) -> Result<Version> {
    let stamp = found.and_then(|found| version::stamp(found, sys::file_clock()));
    match latest.get(path).filter(|entry| entry.has_stamp(stamp)) {
        Some(entry) => Ok(entry.version.clone()),
        None => content_store.save(path, found),
    }
}
