//! Saves the files that a scan found new or changed, in the cheapest way that each allows and as far as they fit.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use gix_hash::ObjectId;
use rayon::ThreadPool;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::chunks::LargeFiles;
use super::content_store::ContentStore;
use super::kinds;
use super::objects::{Allowance, BlobReader, is_blob_of};
use super::scan::Scanned;
use super::tree::{Tree, TreeEntry};
use super::version::{self, Content, Version};
use crate::config::hexadecimal;
use crate::sys::{self, FileStatus, Metadata};

/// A file up to this length goes into the database.
const SMALL_BYTES: u64 = 256 << 10;
/// A blob is unpacked in memory, so a longer file is saved by us even if git has it.
const LONGEST_BLOB: u64 = 32 << 20;
/// About this much is read into memory at a time.
const BATCH_BYTES: u64 = 4 << 20;

/// A file that counts against the budget. If `unread` is `None`, it is saved already.
struct Candidate<'a> {
    entry: &'a mut TreeEntry,
    unread: Option<(PathBuf, Metadata)>,
}

/// A file that has been read.
struct Copied {
    version: Version,
    /// The key and the bytes that must still go into the database.
    row: Option<(String, Vec<u8>)>,
}

impl ContentStore<'_> {
    /// The latest state may take half of the budget, so that a turn which changes all of it can be kept too.
    fn room_for_latest(&self) -> u64 {
        self.budget / 2
    }

    /// The rest of the disk is left for the user's work.
    fn room_on_disk(&self) -> Result<u64> {
        Ok(sys::free_bytes(self.folder)? / 2)
    }

    pub fn save_scanned(&self, mut scanned: Vec<Scanned>, pool: &ThreadPool) -> Result<Tree> {
        self.keep_objects(&mut scanned)?;
        let objects = self.objects;
        let with_unread = scanned.par_iter_mut().filter(|folder| !folder.unread.is_empty());
        pool.install(|| with_unread.for_each_init(|| objects.reader(), |blobs, folder| find_blobs(folder, blobs)));
        let wanted = self.choose(&mut scanned)?;
        self.copy_all(wanted, pool)?;
        Ok(Tree { listings: scanned.into_iter().map(|scanned| (scanned.folder, scanned.listing)).collect() })
    }

    fn keep_objects(&self, scanned: &mut [Scanned]) -> Result<()> {
        let room = self.room_for_latest().min(self.room_on_disk()?);
        let mut allowance = Allowance::within(room);
        let mut folders: Vec<_> = scanned.iter_mut().filter(|scanned| kinds::holds_objects(&scanned.folder)).collect();
        // Packs come first, as one of them holds the most history.
        folders.sort_by_key(|scanned| !scanned.folder.ends_with("pack"));
        for Scanned { folder, listing, unread, .. } in folders {
            unread.retain(|(position, found)| {
                let entry = &mut listing.entries[*position];
                let Some((name, size)) = self.objects.keep(&folder.join(&entry.name), found, &mut allowance) else {
                    return true;
                };
                entry.version = file_version(found, found.len(), Content::Object(name));
                entry.size = size;
                false
            });
        }
        self.written.set(self.written.get() + room - allowance.room);
        Ok(())
    }

    /// Gives the unread files that fit. The smallest come first, even if that pushes out a large one which was saved.
    fn choose<'a>(&self, scanned: &'a mut [Scanned]) -> Result<Vec<(&'a mut TreeEntry, PathBuf, Metadata)>> {
        let mut candidates = Vec::new();
        let mut room = self.room_for_latest();
        for Scanned { folder, listing, unread, .. } in scanned {
            let mut unread = std::mem::take(unread).into_iter().peekable();
            for (position, entry) in listing.entries.iter_mut().enumerate() {
                if let Some((_, found)) = unread.next_if(|(next, _)| *next == position) {
                    entry.size = sys::allocated_bytes(&found);
                    candidates.push(Candidate { unread: Some((folder.join(&entry.name), found)), entry });
                } else if matches!(entry.version.content(), Some(Content::Object(_))) {
                    // Other files' contents may be in it, so it stays.
                    room = room.saturating_sub(entry.size);
                } else if entry.size > 0 {
                    candidates.push(Candidate { entry, unread: None });
                }
            }
        }
        candidates.sort_by_key(|candidate| (candidate.entry.size, candidate.unread.is_some()));
        let mut room_on_disk = self.room_on_disk()?;
        let mut wanted = Vec::new();
        for Candidate { entry, unread } in candidates {
            if entry.size > room || unread.is_some() && entry.size > room_on_disk {
                if unread.is_none() {
                    entry.version = Version::Unsaved { mark: entry.identity };
                }
                entry.size = 0;
                continue;
            }
            room -= entry.size;
            if let Some((path, found)) = unread {
                room_on_disk -= entry.size;
                wanted.push((entry, path, found));
            }
        }
        Ok(wanted)
    }

    fn copy_all(&self, wanted: Vec<(&mut TreeEntry, PathBuf, Metadata)>, pool: &ThreadPool) -> Result<()> {
        let large = &self.large;
        let mut wanted = wanted.into_iter().peekable();
        while wanted.peek().is_some() {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while let Some(next) = wanted.next_if(|_| bytes < BATCH_BYTES) {
                bytes += next.2.len().min(SMALL_BYTES);
                batch.push(next);
            }
            let copies: Vec<_> =
                pool.install(|| batch.par_iter().map(|(_, path, found)| copy(path, found, large)).collect());
            let mut rows = Vec::new();
            for ((entry, ..), copied) in batch.into_iter().zip(copies) {
                match copied {
                    Ok(Copied { version, row }) => {
                        entry.version = version;
                        rows.extend(row);
                    }
                    Err(error) if error.kind() == io::ErrorKind::NotFound => entry.version = Version::Absent,
                    // It cannot be read, or the disk is full, so it stays unsaved.
                    Err(_) => entry.size = 0,
                }
            }
            // Rows go in sooner in the order of their keys.
            rows.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
            for (key, bytes) in rows {
                self.insert(&key, &bytes)?;
            }
        }
        Ok(())
    }

    /// Saves what stands at one path, given its metadata.
    pub fn save(&self, path: &Path, found: Option<&Metadata>) -> Result<Version> {
        let Some(found) = found else { return Ok(Version::Absent) };
        if found.is_dir() {
            return Ok(Version::Folder { mode: found.mode_bits() });
        }
        if let Ok(target) = path.read_link() {
            return Ok(Version::Link(target.into()));
        }
        let fits = sys::allocated_bytes(found) <= self.room_for_latest().min(self.room_on_disk()?);
        let Some(Ok(Copied { version, row })) = fits.then(|| copy(path, found, &self.large)) else {
            return Ok(Version::unsaved(found));
        };
        if let Some((key, bytes)) = row {
            self.insert(&key, &bytes)?;
        }
        Ok(version)
    }
}

fn file_version(found: &Metadata, length: u64, content: Content) -> Version {
    Version::File { mode: found.mode_bits(), length, content }
}

/// Takes off the list of unread files those whose bytes are in our copy of git's objects.
fn find_blobs(scanned: &mut Scanned, blobs: &BlobReader) {
    let Scanned { folder, listing, unread, index } = scanned;
    let Some(index) = Option::as_ref(index) else { return };
    let blob_of = |path: &Path, found: &Metadata| -> Option<ObjectId> {
        let staged = index.staged_blob(path, found).filter(|_| found.len() <= LONGEST_BLOB)?;
        // A blob whose line endings or encoding were converted has another length.
        let has_length = blobs.length_of(&staged.id) == Some(found.len());
        let has_bytes = || staged.is_current || read(path, found).is_ok_and(|bytes| is_blob_of(&staged.id, &bytes));
        (has_length && has_bytes()).then_some(staged.id)
    };
    unread.retain(|(position, found)| {
        let entry = &mut listing.entries[*position];
        let Some(id) = blob_of(&folder.join(&entry.name), found) else { return true };
        entry.version = file_version(found, found.len(), Content::Blob(id.as_bytes().to_vec()));
        false
    });
}

/// A file that has grown meanwhile is cut short. It has a new stamp by then, so the next snapshot reads it again.
fn read(path: &Path, found: &Metadata) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(found.len() as usize);
    sys::open_regular(path)?.take(found.len()).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn copy(path: &Path, found: &Metadata, large: &LargeFiles) -> io::Result<Copied> {
    let in_database = |bytes: Vec<u8>, length: u64, content: fn(version::Hash) -> Content| {
        let hash = Sha256::digest(&bytes).into();
        Copied { version: file_version(found, length, content(hash)), row: Some((hexadecimal(&hash), bytes)) }
    };
    if found.len() <= SMALL_BYTES {
        let bytes = read(path, found)?;
        let length = bytes.len() as u64;
        return Ok(in_database(bytes, length, Content::Small));
    }
    let file = sys::open_regular(path)?;
    if let Some(name) = large.try_clone(&file, sys::allocated_bytes(found)) {
        let length = large.path_of(&name).metadata()?.len();
        return Ok(Copied { version: file_version(found, length, Content::Whole(name)), row: None });
    }
    let list = postcard::to_vec(&large.split(&file, found.len())?).map_err(io::Error::other)?;
    Ok(in_database(list, found.len(), Content::Chunks))
}
