//! The declarations of a whole tree that the rest of it leans on most, within a budget.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{WorkingFolder, files, outline, walk};
use crate::config::text_file::TextFile;
use crate::conversation::lock;
use crate::conversation::text::{count, shorten};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const MOST_FILES: usize = 5000;
const DAMPING: f64 = 0.85;

struct File {
    path: PathBuf,
    /// Each one's name, line and text.
    declarations: Vec<(String, usize, String)>,
    names: Vec<String>,
}

pub fn of(
    root: &Path,
    folder: &WorkingFolder,
    hides: impl Fn(&Path) -> bool + Sync,
    bytes: usize,
    cancel: &CancellationToken,
) -> String {
    let found = Mutex::new(Vec::new());
    let enough = cancel.child_token();
    let deadline = Instant::now() + TIME_LIMIT;
    walk::visit(root, &enough, || {
        |entry: ignore::DirEntry| {
            let is_wanted = entry.file_type().is_some_and(|kind| kind.is_file())
                && super::syntax::is_source(entry.path())
                && !hides(entry.path());
            let file = is_wanted.then(|| read(entry.into_path())).flatten();
            let mut found = lock(&found);
            found.extend(file);
            if found.len() >= MOST_FILES || Instant::now() > deadline {
                enough.cancel();
            }
        }
    });
    let mut files = std::mem::take(&mut *lock(&found));
    files.sort_by(|a, b| a.path.cmp(&b.path));

    let mut chosen: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    let mut used = 0;
    for (file, declaration) in ranked(&files) {
        used += files[file].declarations[declaration].2.len()
            + 6
            + if chosen.contains_key(&file) { 0 } else { folder.display(&files[file].path).len() + 1 };
        if used > bytes {
            break;
        }
        chosen.entry(file).or_default().push(declaration);
    }
    let partial = if enough.is_cancelled() { ", which is only part of the tree. Map a subfolder" } else { "" };
    let mut lines = vec![format!("[The most used declarations of {}{partial}]", count(files.len(), "source file"))];
    for (file, mut declarations) in chosen {
        declarations.sort_unstable();
        lines.push(folder.display(&files[file].path));
        lines.extend(
            declarations
                .iter()
                .map(|&index| &files[file].declarations[index])
                .map(|(_, number, text)| format!("{number}\t{text}")),
        );
    }
    lines.join("\n")
}

fn read(path: PathBuf) -> Option<File> {
    let bytes = files::read(&path).ok()?;
    let text = TextFile::decode(&bytes).text;
    let outline = outline::of(&path, &text, true)?;
    let lines = text.lines().collect::<Vec<_>>();
    let named = outline.declarations.into_iter().filter(|declaration| !declaration.name.is_empty());
    let declarations = named.filter_map(|found| {
        Some((found.name, found.lines.start + 1, shorten(lines.get(found.lines.start)?.trim(), 140).into()))
    });
    Some(File { declarations: declarations.collect(), names: outline.names.into_iter().collect(), path })
}

/// PageRank over files, where naming what another declares is a link. Gives each file and declaration, best first.
fn ranked(files: &[File]) -> Vec<(usize, usize)> {
    let mut declarers: HashMap<&str, Vec<(usize, usize)>> = HashMap::new();
    for (file, (index, (name, ..))) in files
        .iter()
        .enumerate()
        .flat_map(|(file, own)| own.declarations.iter().enumerate().map(move |each| (file, each)))
    {
        let places = declarers.entry(name).or_default();
        places.extend(places.last().is_none_or(|(last, _)| *last != file).then_some((file, index)));
    }
    // A name that many files declare, or that is a plain word, says little about which is meant.
    let links = |(own, file): (usize, &File)| -> Vec<((usize, usize), f64)> {
        let targets = file
            .names
            .iter()
            .filter_map(|name| Some((name, declarers.get(name.as_str()).filter(|places| places.len() <= 5)?)));
        let weight = |name: &str| {
            if name.trim_start_matches('_').contains(|c: char| c == '_' || c.is_uppercase()) { 1.0 } else { 0.1 }
        };
        let weighted = targets
            .flat_map(|(name, places)| places.iter().map(move |&place| (place, weight(name) / places.len() as f64)));
        let links: Vec<_> = weighted.filter(|((target, _), _)| *target != own).collect();
        let total: f64 = links.iter().map(|(_, weight)| weight).sum();
        links.into_iter().map(|(place, weight)| (place, weight / total)).collect()
    };
    let links: Vec<_> = files.iter().enumerate().map(links).collect();
    let mut ranks = vec![1.0; files.len()];
    for _ in 0..20 {
        let mut next = vec![1.0 - DAMPING; files.len()];
        for (rank, ((target, _), share)) in
            ranks.iter().zip(&links).flat_map(|(rank, links)| links.iter().map(move |link| (rank, link)))
        {
            next[*target] += DAMPING * rank * share;
        }
        ranks = next;
    }
    let mut scores: BTreeMap<_, f64> =
        declarers.values().flatten().map(|&place| (place, ranks[place.0] / 1e6)).collect();
    for (rank, (place, share)) in
        ranks.iter().zip(&links).flat_map(|(rank, links)| links.iter().map(move |link| (rank, link)))
    {
        *scores.entry(*place).or_default() += rank * share;
    }
    let mut order: Vec<_> = scores.into_iter().collect();
    order.sort_by(|a, b| b.1.total_cmp(&a.1));
    order.into_iter().map(|(place, _)| place).collect()
}
