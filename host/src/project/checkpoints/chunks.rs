//! Keeps large files. A file is cloned where the file system can do that. Otherwise it is cut into chunks at places that
//! its content decides, so that a change to a part of it adds only the chunks around that part.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anyhow::Result;
use context_language::ensure;
use fastcdc::v2020::StreamCDC;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::version::Hash;
use crate::config::hexadecimal;
use crate::sys;

const SHORTEST_CHUNK: usize = 64 << 10;
const USUAL_CHUNK: usize = 256 << 10;
const LONGEST_CHUNK: usize = 1 << 20;
/// Parts of this length are cut side by side.
const SEGMENT_BYTES: u64 = 32 << 20;

/// What lies between two chunks is a hole.
#[derive(Serialize, Deserialize)]
pub struct Chunk {
    pub offset: u64,
    pub hash: Hash,
}

/// The folder of chunks and clones.
pub struct LargeFiles {
    folder: PathBuf,
    may_clone: AtomicBool,
    written: AtomicU64,
}

impl LargeFiles {
    pub fn in_store(store: &Path) -> LargeFiles {
        LargeFiles { folder: store.join("large"), may_clone: true.into(), written: 0.into() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path_of(&self, hash: &Hash) -> PathBuf {
        self.folder.join(hexadecimal(hash))
    }

    pub fn written_bytes(&self) -> u64 {
        self.written.load(Ordering::Relaxed)
    }

    /// A clone is not read, so its name is random.
    pub fn try_clone(&self, file: &File, size: u64) -> Option<Hash> {
        let mut name = Hash::default();
        getrandom::fill(&mut name).ok()?;
        if !self.may_clone.load(Ordering::Relaxed) || sys::clone_file(file, &self.path_of(&name)).is_err() {
            self.may_clone.store(false, Ordering::Relaxed);
            return None;
        }
        self.written.fetch_add(size, Ordering::Relaxed);
        Some(name)
    }

    pub fn split(&self, file: &File, length: u64) -> io::Result<Vec<Chunk>> {
        let mut segments = Vec::new();
        for Range { start, end } in sys::data_ranges(file, length) {
            let starts = (start..end).step_by(SEGMENT_BYTES as usize);
            segments.extend(starts.map(|start| start..end.min(start + SEGMENT_BYTES)));
        }
        let chunks: io::Result<Vec<_>> =
            segments.into_par_iter().map(|range| self.split_segment(file, range)).collect();
        Ok(chunks?.into_iter().flatten().collect())
    }

    fn split_segment(&self, file: &File, range: Range<u64>) -> io::Result<Vec<Chunk>> {
        let start = range.start;
        let mut chunks = Vec::new();
        for chunk in StreamCDC::new(Segment { file, range }, SHORTEST_CHUNK, USUAL_CHUNK, LONGEST_CHUNK) {
            let chunk = chunk?;
            chunks.push(Chunk { offset: start + chunk.offset, hash: self.keep(&chunk.data)? });
        }
        Ok(chunks)
    }

    fn keep(&self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = Sha256::digest(bytes).into();
        let path = self.path_of(&hash);
        // A power cut can leave a chunk short.
        if !path.metadata().is_ok_and(|found| found.len() == bytes.len() as u64) {
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            draft.write_all(bytes)?;
            draft.persist(path)?;
            self.written.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        }
        Ok(hash)
    }

    pub fn read(&self, chunk: &Chunk) -> Result<Vec<u8>> {
        let bytes = fs::read(self.path_of(&chunk.hash))?;
        ensure!(Sha256::digest(&bytes)[..] == chunk.hash, "its saved copy is damaged");
        Ok(bytes)
    }
}

/// Reads a part of a file without moving the file's own position, which other threads share.
struct Segment<'a> {
    file: &'a File,
    range: Range<u64>,
}

impl Read for Segment<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        let length = sys::read_at(self.file, &mut buffer[..wanted], self.range.start)?;
        self.range.start += length as u64;
        Ok(length)
    }
}
