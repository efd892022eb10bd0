//! The project's paths for `@` mentions, listed in the background, and fuzzy matching.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering};

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::project::{Project, walk};
use crate::sys;

/// Started in a home folder, the list would otherwise take minutes and gigabytes.
const MOST_FILES: usize = 200_000;

pub struct FileIndex {
    project: Project,
    /// Folders end in a slash. Shallow paths come first.
    pub paths: Vec<String>,
    listing: Option<JoinHandle<Vec<String>>>,
}

impl FileIndex {
    pub fn new(project: Project) -> Self {
        FileIndex { project, paths: Vec::new(), listing: None }
    }

    /// The old list serves until the new one is ready.
    pub fn refresh(&mut self) {
        let project = self.project.clone();
        self.listing.get_or_insert_with(|| tokio::task::spawn_blocking(move || list(&project)));
    }

    /// Resolves when a new list has arrived.
    pub async fn refreshed(&mut self) {
        let Some(listing) = &mut self.listing else { return std::future::pending().await };
        self.paths = listing.await.unwrap_or_default();
        self.listing = None;
    }
}

fn list(project: &Project) -> Vec<String> {
    let seen = AtomicUsize::new(0);
    let enough = CancellationToken::new();
    let files = walk::list(project.root(), &enough, |_| {
        if seen.fetch_add(1, Ordering::Relaxed) == MOST_FILES {
            enough.cancel();
        }
        true
    });
    let skipped = project.root().join("").as_os_str().len();
    let mut paths: Vec<String> = Vec::with_capacity(files.len());
    for file in files.iter().filter_map(|path| path.to_str()?.get(skipped..)) {
        let file = sys::path_text(file.as_ref());
        // The list is sorted, so a folder is new unless the previous path is in it.
        let is_new = |folder: &&str| !paths.last().is_some_and(|previous| previous.starts_with(folder));
        let folders: Vec<_> = file.rmatch_indices('/').map(|(at, _)| &file[..=at]).take_while(is_new).collect();
        paths.extend(folders.into_iter().chain([file.as_str()]).map(Into::into));
    }
    let depth = |path: &str| path.trim_end_matches('/').bytes().filter(|&byte| byte == b'/').count();
    paths.sort_by_cached_key(|path| (depth(path), path.starts_with('.')));
    paths
}

/// The positions of the items that match, best first. Equals keep their order.
pub fn fuzzy(query: &str, items: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<usize> {
    let pattern = Pattern::parse(query, CaseMatching::Smart, Normalization::Smart);
    let mut matcher = Matcher::new(Config::DEFAULT.match_paths());
    let mut scratch = Vec::new();
    let scored = items.into_iter().enumerate().filter_map(|(index, item)| {
        Some((Reverse(pattern.score(Utf32Str::new(item.as_ref(), &mut scratch), &mut matcher)?), index))
    });
    let mut scored: Vec<_> = scored.collect();
    scored.sort_unstable();
    scored.into_iter().map(|(_, index)| index).collect()
}
