//! Brings the saved state up to date, and charges what differs to the turns that are running. With none running, it was
//! the user's doing.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use super::authorship::Authorship;
use super::compare::Comparison;
use super::content_store::ContentStore;
use super::journal::{self, Change, ChangeAuthor, JournalTurnId, Row, RunningTurn};
use super::scan::Scan;
use super::tree::Tree;
use super::version::Version;
use super::{Checkpoints, Gaps, kinds};
use crate::conversation::lock;
use crate::sys::{self, FileStatus};

/// More threads than this would only wait for the disk.
const MOST_THREADS: usize = 8;
/// How often a database is read that a program keeps writing to.
const MOST_ROUNDS: usize = 5;
/// It is longer than a tick of the clock that dates files.
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(15);

impl Checkpoints {
    pub(super) fn snapshot(&self, content_store: &ContentStore) -> Result<()> {
        let running = journal::running_turns(content_store.db)?;
        let mut roots = self.roots_with(&[]);
        roots.extend(lock(&self.roots).iter().cloned());
        roots.extend(running.iter().flat_map(|turn| &turn.roots).map(PathBuf::from));
        let before = Tree::load(content_store.db)?;
        let since: i64 = content_store.db.query_row("SELECT taken_at FROM totals", [], |row| row.get(0))?;
        let since = SystemTime::UNIX_EPOCH + Duration::from_nanos(since.unsigned_abs());

        lock(&self.authorship).begin_snapshot();
        let now = sys::file_clock();
        let (after, scan_time) = content_store.transaction(|| {
            let (mut after, scan_time) = self.read_tree(content_store, &roots, &before, !running.is_empty())?;
            let mut torn = torn_databases(&after, now);
            for _ in 1..MOST_ROUNDS {
                if torn.is_empty() {
                    break;
                }
                std::thread::sleep(PAUSE_BETWEEN_ROUNDS);
                let round_began = sys::file_clock();
                after = self.read_tree(content_store, &roots, &after, !running.is_empty())?.0;
                torn = torn_databases(&after, round_began);
            }
            for main in torn {
                after.forget_content(&main);
            }
            let folders = before.differing_folders(&after);
            after.store(content_store.db, &folders)?;
            let taken_at = now.duration_since(SystemTime::UNIX_EPOCH)?.as_nanos() as i64;
            content_store.db.execute("UPDATE totals SET taken_at = ?", [taken_at])?;
            if !running.is_empty() {
                self.charge(content_store, &running, &Comparison { before: &before, after: &after, since }, &folders)?;
            }
            Ok((after, scan_time))
        })?;
        tracing::debug!(folders = after.listings.len(), ?scan_time, "took a snapshot");
        lock(&self.authorship).end_snapshot(scan_time);

        let unsaved = after.entries().filter(|(_, entry)| matches!(entry.version, Version::Unsaved { .. }));
        *lock(&self.gaps) = Arc::new(Gaps::of(unsaved.map(|(folder, entry)| folder.join(&entry.name))));
        Ok(())
    }

    /// Gives the tree as it is now, and how long the walk over it took.
    fn read_tree(
        &self,
        content_store: &ContentStore,
        roots: &BTreeSet<PathBuf>,
        earlier: &Tree,
        is_mid_turn: bool,
    ) -> Result<(Tree, Duration)> {
        let scan = Scan {
            roots,
            skipped: &self.project.resolve(&self.config.path().to_string_lossy()),
            git: &content_store.git,
            earlier,
            is_mid_turn,
            now: sys::file_clock(),
            watch: &|folder| lock(&self.authorship).watch(folder),
        };
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        let start = Instant::now();
        let scanned = pool.install(|| scan.run())?;
        let scan_time = start.elapsed();
        Ok((content_store.save_scanned(scanned, &pool)?, scan_time))
    }

    fn charge(
        &self,
        content_store: &ContentStore,
        running: &[RunningTurn],
        comparison: &Comparison,
        folders: &BTreeSet<&Path>,
    ) -> Result<()> {
        let changes = comparison.changes(content_store, folders);
        let mut authorship = lock(&self.authorship);
        authorship.take_in_events();
        let mut writes = HashMap::new();
        for turn in running {
            writes.insert(turn.id, writes_by_path(content_store, turn.id)?);
        }
        for (path, change) in &changes {
            let has_written = |turn: &&RunningTurn| {
                writes[&turn.id].get(path).is_some_and(|writes| account_for(content_store, writes, path, change))
            };
            // What one terminal's file tool wrote is no part of another terminal's turn.
            let writer = running.iter().find(has_written).filter(|_| !change.is_database);
            for turn in writer.map_or(running, std::slice::from_ref) {
                journal::add_change(content_store.db, turn.id, path, ChangeAuthor::Pending, change)?;
            }
        }
        for turn in running {
            if *lock(&self.own_turn) == Some(turn.id) {
                attribute(content_store, turn.id, comparison, Some(&authorship))?;
            // In a container, the process that was killed may have had the id that we have now.
            } else if turn.process == std::process::id() || !sys::processes::is_running(turn.process) {
                attribute(content_store, turn.id, comparison, None)?;
                journal::end_turn(content_store.db, turn.id)?;
            }
        }
        Ok(())
    }
}

/// The databases whose main file changed while their files were being read, so that the copies may not fit together.
fn torn_databases(tree: &Tree, since: SystemTime) -> BTreeSet<PathBuf> {
    let logs = tree.entries().filter(|(_, entry)| kinds::database_of(entry.name.as_ref()) != entry.name);
    let mains = logs.map(|(folder, entry)| folder.join(kinds::database_of(entry.name.as_ref())));
    let is_saved = |main: &PathBuf| tree.get(main).is_some_and(|entry| entry.version.content().is_some());
    let has_changed = |main: &PathBuf| sys::symlink_metadata(main).is_ok_and(|found| found.changed_at() >= since);
    mains.filter(is_saved).filter(has_changed).collect()
}

/// Says who made each of a turn's new changes, and forgets those that were the user's alone. A turn that was killed has
/// no record of its authorship.
fn attribute(
    content_store: &ContentStore,
    turn: JournalTurnId,
    comparison: &Comparison,
    authorship: Option<&Authorship>,
) -> Result<()> {
    let writes = writes_by_path(content_store, turn)?;
    for row in writes.values().flatten() {
        // Where snapshots see a file, what they saw is the truth, and the tool's rows only say who did it.
        let is_covered = comparison.before.get(&row.path).is_some() && comparison.after.get(&row.path).is_some();
        journal::set_author(content_store.db, row.id, (!is_covered).then_some(ChangeAuthor::Tool))?;
    }
    let author_of = |row: &Row| {
        let witnessed = authorship.map_or(Some(ChangeAuthor::Unsure), |authorship| authorship.author_of(&row.path));
        match writes.get(&row.path) {
            Some(writes) if account_for(content_store, writes, &row.path, &row.change) => Some(ChangeAuthor::Tool),
            Some(_) => witnessed.or(Some(ChangeAuthor::Unsure)),
            None => witnessed,
        }
    };
    let pending = journal::changes_by(content_store.db, turn, ChangeAuthor::Pending)?;
    let mut units: BTreeMap<&Path, Vec<&Row>> = BTreeMap::new();
    for row in &pending {
        let unit = if row.change.is_database { kinds::database_of(&row.path) } else { &row.path };
        units.entry(unit).or_default().push(row);
    }
    for rows in units.values() {
        let is_real = |row: &&&Row| {
            row.change.before != row.change.after && !(row.change.is_database && kinds::is_shared_memory(&row.path))
        };
        let authors: Vec<_> = rows.iter().filter(is_real).map(|row| author_of(row)).collect();
        let least_sure = authors.iter().copied().flatten().max();
        let author = if authors.contains(&None) { least_sure.and(Some(ChangeAuthor::Unsure)) } else { least_sure };
        for row in rows {
            journal::set_author(content_store.db, row.id, author)?;
        }
    }
    Ok(())
}

fn writes_by_path(content_store: &ContentStore, turn: JournalTurnId) -> Result<HashMap<PathBuf, Vec<Row>>> {
    let mut writes: HashMap<_, Vec<_>> = HashMap::new();
    for row in journal::changes_by(content_store.db, turn, ChangeAuthor::Written)? {
        writes.entry(row.path.clone()).or_default().push(row);
    }
    Ok(writes)
}

/// Whether the file tools' writes lead from how a file was to how it is, with nothing in between.
fn account_for(content_store: &ContentStore, writes: &[Row], path: &Path, change: &Change) -> bool {
    let mut reached = &change.before;
    for write in writes {
        if !content_store.are_same(path, reached, &write.change.before) {
            return false;
        }
        reached = &write.change.after;
    }
    content_store.are_same(path, reached, &change.after)
}
