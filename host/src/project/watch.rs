//! Keeps a list of the files in a tree whose names matter. The tree is walked once. After that an update costs only
//! as much as has changed, because the kernel reports it.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::path::{Path, PathBuf};

use crate::sys::{self, FileEvent, FileEvents, Stamp, WatchId};

/// The walk goes level by level and stops here, so that a huge folder of data cannot hold up work for long.
pub const MAX_ENTRIES: usize = 2_000_000;
/// Where the kernel does not report, this many folders nearest the top are looked at in every update.
const POLLED_FOLDERS: usize = 64;

/// How the walk treats a folder.
#[derive(Clone, Copy, PartialEq)]
pub enum Visit {
    Skip,
    /// It seldom changes, so it is walked last and is looked at again only in a thorough update.
    Last,
    Watch,
}

pub trait Selection: Send {
    fn keeps(&self, path: &Path, is_folder: bool) -> bool;

    fn visit(&self, folder: &Path) -> Visit;
}

pub struct Watch {
    roots: Vec<PathBuf>,
    selection: Box<dyn Selection>,
    pub found: BTreeSet<PathBuf>,
    /// Whether the walk stopped at [`MAX_ENTRIES`].
    pub is_cut_short: bool,
    events: Option<FileEvents>,
    watched: HashMap<WatchId, PathBuf>,
    most_watched: usize,
    /// The folders that the kernel does not report on, as they were when last listed.
    unwatched: BTreeMap<PathBuf, (Option<Stamp>, Visit)>,
    polled: Vec<PathBuf>,
    has_changed: bool,
}

impl Watch {
    pub fn new(roots: Vec<PathBuf>, selection: Box<dyn Selection>) -> Watch {
        let mut watch = Watch {
            roots,
            selection,
            found: BTreeSet::new(),
            is_cut_short: false,
            events: FileEvents::new(),
            watched: HashMap::new(),
            most_watched: FileEvents::fair_share(),
            unwatched: BTreeMap::new(),
            polled: Vec::new(),
            has_changed: true,
        };
        watch.walk_all();
        watch
    }

    /// Takes in what has changed. Says whether any file that was found has come, gone or been saved.
    pub fn update(&mut self, is_thorough: bool) -> bool {
        for event in self.events.as_ref().map(FileEvents::drain).unwrap_or_default() {
            match event {
                FileEvent::Touched { watch, name, is_folder } => {
                    if let Some(path) = self.watched.get(&watch).map(|folder| folder.join(name)) {
                        self.reconsider(path, is_folder);
                    }
                }
                FileEvent::Ended(watch) => _ = self.watched.remove(&watch),
                FileEvent::Overflow => self.walk_all(),
            }
        }
        let suspects = if is_thorough { self.unwatched.keys().cloned().collect() } else { self.polled.clone() };
        for folder in suspects {
            if let Some(&(stamp, visit)) = self.unwatched.get(&folder)
                && stamp != Stamp::at(&folder)
            {
                self.forget(&folder);
                self.walk([(folder, visit)].into());
            }
        }
        // Where the kernel does not report, saving a file in place leaves no trace on its folder.
        std::mem::take(&mut self.has_changed) || is_thorough
    }

    /// Whether a file lies near the top, and yet an ordinary update would miss that it was saved in place.
    pub fn needs_polling(&self, path: &Path) -> bool {
        self.polled.iter().any(|folder| path.parent() == Some(folder))
    }

    fn reconsider(&mut self, path: PathBuf, is_folder: bool) {
        if !is_folder && !self.selection.keeps(&path, false) {
            return;
        }
        self.forget(&path);
        self.has_changed |= self.found.remove(&path);
        if let Ok(found) = sys::symlink_metadata(&path) {
            let mut pending = VecDeque::new();
            self.consider(path, found.is_dir(), Visit::Watch, &mut pending);
            self.walk(pending);
        }
    }

    /// Drops all that is known of what a folder holds.
    fn forget(&mut self, folder: &Path) {
        let is_inside = |path: &&PathBuf| path.starts_with(folder);
        let found: Vec<_> = self.found.range(folder.to_owned()..).take_while(is_inside).cloned().collect();
        for path in found.iter().filter(|path| *path != folder) {
            self.has_changed |= self.found.remove(path);
        }
        let folders = self.unwatched.range(folder.to_owned()..).map(|(path, _)| path);
        for path in folders.take_while(is_inside).cloned().collect::<Vec<_>>() {
            self.unwatched.remove(&path);
        }
    }

    fn walk_all(&mut self) {
        self.has_changed = true;
        self.found.clear();
        self.unwatched.clear();
        self.walk(self.roots.iter().map(|root| (root.clone(), Visit::Watch)).collect());
    }

    fn walk(&mut self, mut pending: VecDeque<(PathBuf, Visit)>) {
        let mut last = VecDeque::new();
        let mut entries = 0;
        while let Some((folder, visit)) = pending.pop_front().or_else(|| last.pop_front()) {
            if entries > MAX_ENTRIES {
                self.is_cut_short = true;
                return;
            }
            // Watching comes first, so that nothing can slip in between the listing and the watch.
            self.follow(&folder, visit);
            let mut inner = VecDeque::new();
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                entries += 1;
                self.consider(entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()), visit, &mut inner);
            }
            for next in inner {
                if next.1 == Visit::Last { last.push_back(next) } else { pending.push_back(next) }
            }
        }
    }

    fn consider(&mut self, path: PathBuf, is_folder: bool, parent: Visit, pending: &mut VecDeque<(PathBuf, Visit)>) {
        if is_folder {
            match self.selection.visit(&path) {
                Visit::Skip => {}
                Visit::Watch => pending.push_back((path.clone(), parent)),
                Visit::Last => pending.push_back((path.clone(), Visit::Last)),
            }
        }
        if self.selection.keeps(&path, is_folder) {
            self.has_changed = true;
            self.found.insert(path);
        }
    }

    fn follow(&mut self, folder: &Path, visit: Visit) {
        let has_room = visit == Visit::Watch && self.watched.len() < self.most_watched;
        if let Some(watch) = self.events.as_ref().filter(|_| has_room).and_then(|events| events.watch_changes(folder)) {
            self.watched.insert(watch, folder.into());
            return;
        }
        self.unwatched.insert(folder.into(), (Stamp::at(folder), visit));
        if visit == Visit::Watch
            && self.polled.len() < POLLED_FOLDERS
            && !self.polled.iter().any(|known| known == folder)
        {
            self.polled.push(folder.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    struct Keys;

    impl Selection for Keys {
        fn keeps(&self, path: &Path, _: bool) -> bool {
            path.extension().is_some_and(|ending| ending == "key")
        }

        fn visit(&self, _: &Path) -> Visit {
            Visit::Watch
        }
    }

    #[test]
    fn after_random_changes_an_update_finds_what_a_new_walk_does() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_owned();
        let mut random = fastrand::Rng::with_seed(1);
        let mut place = |last: &[&str]| {
            let folders: PathBuf = (0..random.usize(..3)).map(|_| ["a", "b", "c"][random.usize(..3)]).collect();
            root.join(folders).join(last[random.usize(..last.len())])
        };
        let mut watch = Watch::new(vec![root.clone()], Box::new(Keys));
        let mut most_found = 0;
        for round in 0..300 {
            let file = place(&["x.key", "y.key", "z.txt"]);
            let other_file = place(&["x.key", "z.txt"]);
            let inner = place(&["a", "b", "c"]);
            let other_inner = place(&["a", "b", "c"]);
            // An operation on a path that is missing fails, which changes nothing.
            match round % 7 {
                0 => fs::rename(file, other_file).ok(),
                1 => fs::rename(inner, other_inner).ok(),
                2 => fs::remove_dir_all(inner).ok(),
                _ => fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, "")).ok(),
            };
            if round % 3 == 0 {
                watch.update(FileEvents::new().is_none());
                assert_eq!(watch.found, Watch::new(vec![root.clone()], Box::new(Keys)).found, "round {round}");
                most_found = most_found.max(watch.found.len());
            }
        }
        assert!(most_found > 5);
    }
}
