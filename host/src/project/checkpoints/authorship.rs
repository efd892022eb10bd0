//! Tells the agent's changes from everyone else's, by when they happened. What changes while a call is under way is the
//! agent's doing. The kernel's reports say when each file was touched, and where there are none, its time of change does.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::journal::ChangeAuthor;
use crate::sys::{self, FileEvent, FileEvents, FileStatus, WatchId};

/// Where changes may go unreported, a pause calls for a new snapshot if it lasted this many times as long as one takes.
const PAUSE_PER_SCAN: u32 = 10;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// Tells whether a job in the background has ended.
pub type IsOver = Box<dyn Fn() -> bool + Send>;

#[derive(Default)]
pub struct Authorship {
    events: Option<FileEvents>,
    most_watches: usize,
    watched: HashMap<WatchId, PathBuf>,
    /// Whether some covered folder has no watch.
    has_blind_spot: bool,
    open_calls: usize,
    /// When the first of the open calls began, or else when the last call or snapshot ended.
    last_switch: Option<SystemTime>,
    scan_time: Duration,
    jobs: Vec<IsOver>,
    /// What has happened since the latest snapshot began.
    recent: Record,
    /// What happened before that, until the snapshot has been stored.
    earlier: Vec<Record>,
}

#[derive(Default)]
struct Record {
    began: Option<SystemTime>,
    calls: Vec<Range<SystemTime>>,
    by_agent: HashSet<PathBuf>,
    by_others: HashSet<PathBuf>,
    had_job: bool,
}

impl Authorship {
    pub fn watch(&mut self, folder: &Path) {
        let events = self.events.as_ref().filter(|_| self.watched.len() < self.most_watches);
        match events.and_then(|events| events.watch_every_change(folder)) {
            Some(watch) => drop(self.watched.insert(watch, folder.into())),
            None => self.has_blind_spot = true,
        }
    }

    pub fn begin_call(&mut self) {
        self.take_in_events();
        if self.open_calls == 0 {
            self.last_switch = Some(sys::file_clock());
        }
        self.open_calls += 1;
    }

    pub fn end_call(&mut self) {
        self.take_in_events();
        self.open_calls -= 1;
        if self.open_calls == 0 {
            let now = SystemTime::now();
            self.recent.calls.extend(self.last_switch.replace(now).map(|start| start..now));
        }
    }

    pub fn expect_job(&mut self, is_over: IsOver) {
        self.jobs.push(is_over);
        self.recent.had_job = true;
    }

    pub fn has_jobs(&self) -> bool {
        self.jobs.iter().any(|is_over| !is_over())
    }

    /// A file tool is about to replace this file, and with it the only sign of an unreported change by someone else.
    pub fn check_before_write(&mut self, path: &Path, changed: SystemTime) {
        if self.has_blind_spot && self.is_since_snapshot(changed) && !self.was_during_call(changed) {
            self.recent.by_others.insert(path.into());
        }
    }

    /// Whether someone else may have changed a file since the latest snapshot. If the agent then changed it too, an undo
    /// would take back both changes.
    pub fn needs_snapshot(&mut self) -> bool {
        self.take_in_events();
        let pause = self.last_switch.filter(|_| self.open_calls == 0).and_then(|time| time.elapsed().ok());
        let has_paused = pause.is_some_and(|pause| pause > SHORTEST_PAUSE.max(self.scan_time * PAUSE_PER_SCAN));
        !self.recent.by_others.is_empty() || self.has_blind_spot && has_paused
    }

    pub fn begin_snapshot(&mut self) {
        if self.events.is_none() {
            self.events = FileEvents::new();
            self.most_watches = FileEvents::fair_share();
        }
        self.take_in_events();
        self.jobs.retain(|is_over| !is_over());
        self.has_blind_spot = false;
        let next = Record { began: Some(sys::file_clock()), had_job: !self.jobs.is_empty(), ..Record::default() };
        self.earlier.push(std::mem::replace(&mut self.recent, next));
    }

    pub fn end_snapshot(&mut self, scan_time: Duration) {
        self.earlier.clear();
        self.scan_time = scan_time;
        if self.open_calls == 0 {
            self.last_switch = Some(SystemTime::now());
        }
    }

    pub fn take_in_events(&mut self) {
        let touched = if self.open_calls > 0 { &mut self.recent.by_agent } else { &mut self.recent.by_others };
        for event in self.events.iter().flat_map(FileEvents::drain) {
            match event {
                FileEvent::Touched { watch, name, is_folder } => {
                    // The folder above reports the same event, with a name.
                    if let Some(folder) = self.watched.get(&watch).filter(|_| !name.is_empty()) {
                        touched.insert(folder.join(name));
                        self.has_blind_spot |= is_folder;
                    }
                }
                FileEvent::Ended(watch) => drop(self.watched.remove(&watch)),
                FileEvent::Overflow => drop(touched.insert("/".into())),
            }
        }
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.earlier.iter().chain([&self.recent])
    }

    fn was_during_call(&self, time: SystemTime) -> bool {
        let is_in_open_call = self.open_calls > 0 && self.last_switch.is_some_and(|start| start <= time);
        is_in_open_call || self.records().flat_map(|record| &record.calls).any(|call| call.contains(&time))
    }

    fn is_since_snapshot(&self, time: SystemTime) -> bool {
        self.records().find_map(|record| record.began).is_some_and(|began| began <= time)
    }

    /// Who changed a path since the snapshot before. It gives `None` if the agent had no part in it.
    pub fn author_of(&self, path: &Path) -> Option<ChangeAuthor> {
        let reaches = |touched: &HashSet<PathBuf>| path.ancestors().any(|above| touched.contains(above));
        let mut by_agent = self.records().any(|record| reaches(&record.by_agent));
        let mut by_others = self.records().any(|record| reaches(&record.by_others));
        let is_named = self.records().any(|record| record.by_agent.contains(path) || record.by_others.contains(path));
        // A time of change shows only who came last, and a job may act at any moment.
        let had_calls = self.open_calls > 0 || self.records().any(|record| !record.calls.is_empty());
        let may_be_agent = had_calls && !by_others || self.records().any(|record| record.had_job);
        if !is_named {
            // When a file is deleted, or moves with its folder, only a folder above it shows the time.
            let mut times =
                path.ancestors().filter_map(|above| Some((above, sys::symlink_metadata(above).ok()?.changed_at())));
            match times.find(|(_, time)| self.is_since_snapshot(*time)) {
                Some((_, time)) if self.was_during_call(time) => by_agent = true,
                Some((changed, _)) => by_others |= changed == path,
                None => {}
            }
        }
        match (by_agent, by_others) {
            (true, false) => Some(ChangeAuthor::Command),
            (true, true) => Some(ChangeAuthor::Unsure),
            (false, _) => may_be_agent.then_some(ChangeAuthor::Unsure),
        }
    }
}
