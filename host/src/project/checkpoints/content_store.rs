//! The saved contents of files. Each is kept once, and this part finds it wherever that is.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Result;
use context_language::{Context, ensure};
use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};

use super::chunks::{Chunk, LargeFiles};
use super::kinds::GitFolders;
use super::objects::{BlobReader, Objects, parse_id};
use super::version::{Content, Hash, Version};
use crate::config::hexadecimal;
use crate::project::tracked;
use crate::sys;

/// Whole files are read in pieces of this length.
const PIECE_BYTES: usize = 1 << 20;

/// The store, while its lock is held.
pub struct ContentStore<'a> {
    pub db: &'a Connection,
    pub folder: &'a Path,
    /// How many bytes the checkpoints may take.
    pub budget: u64,
    pub git: GitFolders,
    pub large: LargeFiles,
    pub objects: &'a Objects,
    pub blobs: BlobReader<'a>,
    /// What has been added to the database and to the objects.
    pub written: Cell<u64>,
}

/// The key under which a blob is in the database, once the pack that held it has been dropped.
pub fn blob_key(id: &[u8]) -> String {
    format!("blob-{}", hexadecimal(id))
}

impl ContentStore<'_> {
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.db.unchecked_transaction()?;
        let result = work()?;
        transaction.commit()?;
        Ok(result)
    }

    pub fn insert(&self, key: &str, bytes: &[u8]) -> Result<()> {
        if self.db.prepare_cached("INSERT OR IGNORE INTO contents VALUES (?, ?)")?.execute(params![key, bytes])? > 0 {
            self.written.set(self.written.get() + bytes.len() as u64);
        }
        Ok(())
    }

    pub fn row(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let mut statement = self.db.prepare_cached("SELECT bytes FROM contents WHERE hash = ?")?;
        Ok(statement.query_row([key], |row| row.get(0)).optional()?)
    }

    fn small(&self, hash: &Hash) -> Result<Vec<u8>> {
        let bytes = self.row(&hexadecimal(hash))?.context("its saved copy is missing")?;
        ensure!(Sha256::digest(&bytes)[..] == *hash, "its saved copy is damaged");
        Ok(bytes)
    }

    pub fn chunks(&self, list: &Hash) -> Result<Vec<Chunk>> {
        Ok(postcard::from_bytes(&self.small(list)?)?)
    }

    /// Whether all that a version needs is still there.
    pub fn holds(&self, version: &Version) -> bool {
        let is_whole = |path: &Path, length: u64| path.metadata().is_ok_and(|found| found.len() == length);
        let Version::File { content, length, .. } = version else { return true };
        match content {
            Content::Small(hash) => self.small(hash).is_ok(),
            Content::Chunks(list) => self
                .chunks(list)
                .is_ok_and(|chunks| chunks.iter().all(|chunk| self.large.path_of(&chunk.hash).is_file())),
            Content::Whole(name) => is_whole(&self.large.path_of(name), *length),
            Content::Object(name) => is_whole(&self.objects.path_of(name), *length),
            Content::Blob(id) => {
                parse_id(id).is_ok_and(|id| self.blobs.length_of(&id).is_some())
                    || self.row(&blob_key(id)).is_ok_and(|row| row.is_some())
            }
        }
    }

    /// Hands over a content in order, as pieces with their offsets. What they leave out is zeros.
    fn for_each_piece(&self, content: &Content, mut take: impl FnMut(u64, &[u8]) -> io::Result<()>) -> Result<()> {
        let mut whole = match content {
            Content::Small(hash) => return Ok(take(0, &self.small(hash)?)?),
            Content::Blob(id) => {
                let bytes = self.row(&blob_key(id))?.map_or_else(|| self.blobs.read(&parse_id(id)?), Ok)?;
                return Ok(take(0, &bytes)?);
            }
            Content::Chunks(list) => {
                for chunk in self.chunks(list)? {
                    take(chunk.offset, &self.large.read(&chunk)?)?;
                }
                return Ok(());
            }
            Content::Whole(name) => File::open(self.large.path_of(name))?,
            Content::Object(name) => File::open(self.objects.path_of(name))?,
        };
        let mut buffer = vec![0; PIECE_BYTES];
        let mut offset = 0;
        while let length @ 1.. = whole.read(&mut buffer)? {
            take(offset, &buffer[..length])?;
            offset += length as u64;
        }
        Ok(())
    }

    /// Fills an empty file.
    pub fn write_to(&self, content: &Content, length: u64, file: &mut File) -> Result<()> {
        if let Content::Whole(name) = content {
            // This makes a clone again, where it can.
            io::copy(&mut File::open(self.large.path_of(name))?, file)?;
        } else {
            self.for_each_piece(content, |offset, bytes| sys::write_all_at(file, bytes, offset))?;
        }
        Ok(file.set_len(length)?)
    }

    /// The bytes of a file of at most `limit` bytes.
    pub fn read(&self, version: &Version, limit: u64) -> Option<Vec<u8>> {
        let Version::File { content, length, .. } = version else { return None };
        if *length > limit {
            return None;
        }
        let mut whole = Vec::new();
        let append = |offset: u64, bytes: &[u8]| {
            whole.resize(offset as usize, 0);
            whole.extend_from_slice(bytes);
            Ok(())
        };
        self.for_each_piece(content, append).ok()?;
        whole.resize(*length as usize, 0);
        Some(whole)
    }

    fn digest(&self, content: &Content, length: u64) -> Option<Hash> {
        static ZEROS: [u8; 4096] = [0; 4096];
        let mut hasher = Sha256::new();
        let mut position = 0;
        let mut take = |offset: u64, bytes: &[u8]| {
            for start in (position..offset).step_by(ZEROS.len()) {
                hasher.update(&ZEROS[..(offset - start).min(ZEROS.len() as u64) as usize]);
            }
            hasher.update(bytes);
            position = offset + bytes.len() as u64;
            Ok(())
        };
        self.for_each_piece(content, &mut take).ok()?;
        take(length, &[]).ok()?;
        Some(hasher.finalize().into())
    }

    /// Whether two lists of chunks give the same file. They can differ even so, as one may have a hole where the other
    /// has zeros. Only the chunks that they do not share are read, up to the first difference.
    fn have_same_bytes(&self, first: &Hash, second: &Hash) -> bool {
        let (Ok(first), Ok(second)) = (self.chunks(first), self.chunks(second)) else { return false };
        let is_damaged = Cell::new(false);
        let nonzero_bytes = |chunk: &Chunk| {
            let start = chunk.offset;
            let bytes = self.large.read(chunk).inspect_err(|_| is_damaged.set(true)).unwrap_or_default();
            (start..).zip(bytes).filter(|&(_, byte)| byte != 0)
        };
        let only_in_first = first.iter().filter(|chunk| !includes(&second, chunk)).flat_map(nonzero_bytes);
        let only_in_second = second.iter().filter(|chunk| !includes(&first, chunk)).flat_map(nonzero_bytes);
        only_in_first.eq(only_in_second) && !is_damaged.get()
    }

    /// Whether two versions of a path are the same to their user, however each is kept.
    pub fn are_same(&self, path: &Path, first: &Version, second: &Version) -> bool {
        if first == second || first.is_folder() && first.folder_mode() == second.folder_mode() {
            return true;
        }
        let Version::File { mode, length, content } = first else { return false };
        let Version::File { mode: other_mode, length: other_length, content: other } = second else { return false };
        if mode != other_mode {
            return false;
        }
        if self.git.is_index(path) {
            let [first, second] = [first, second].map(|version| self.read(version, crate::project::files::MAX_BYTES));
            return first.zip(second).is_some_and(|(a, b)| a == b || tracked::stage_the_same(&a, &b));
        }
        match (content, other) {
            _ if length != other_length => false,
            // These are named by their bytes, so different names mean different bytes.
            (Content::Small(_), Content::Small(_)) | (Content::Blob(_), Content::Blob(_)) => false,
            (Content::Chunks(first), Content::Chunks(second)) => self.have_same_bytes(first, second),
            _ => self.digest(content, *length).is_some_and(|digest| Some(digest) == self.digest(other, *length)),
        }
    }
}

/// `chunks` are in the order of their offsets.
fn includes(chunks: &[Chunk], wanted: &Chunk) -> bool {
    chunks
        .binary_search_by_key(&wanted.offset, |chunk| chunk.offset)
        .is_ok_and(|index| chunks[index].hash == wanted.hash)
}
