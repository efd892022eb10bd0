//! Our copy of git's objects. It restores a damaged repository, and it holds every file that git holds, so that those
//! need not be read.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::{Context, ensure};
use gix_hash::{Kind, ObjectId, oid};
use gix_object::{Find, FindHeader};

use super::kinds;
use crate::sys::{self, FileStatus, Metadata};

/// One snapshot copies this much. The rest gets hard links, which are instant, but which share the fate of a file that is
/// overwritten in place. git never does that, and makes these files read-only.
const COPIED_BYTES: u64 = 128 << 20;
/// Copying any file takes about as long as copying this many bytes.
const LEAST_COST: u64 = 64 << 10;

pub struct Objects {
    folder: PathBuf,
}

/// What is left for copies during one snapshot.
pub struct Allowance {
    quick_bytes: u64,
    pub room: u64,
}

impl Allowance {
    pub fn within(room: u64) -> Allowance {
        Allowance { quick_bytes: COPIED_BYTES.min(room / 2), room }
    }
}

impl Objects {
    pub fn at(folder: PathBuf) -> Objects {
        Objects { folder }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path_of(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Gives the name under which the file is kept, and how many bytes that takes. It gives `None` for a file that is no
    /// object, or that differs from the object of its name and so is damaged.
    pub fn keep(&self, path: &Path, found: &Metadata, allowance: &mut Allowance) -> Option<(String, u64)> {
        let (name, kind) = kinds::object_name(path)?;
        let name = format!("{}/{name}", folder_name(kind));
        let kept = self.path_of(&name);
        let is_linked = match sys::metadata(&kept) {
            Ok(ours) if (ours.device(), ours.inode()) == (found.device(), found.inode()) => true,
            Ok(_) if have_same_bytes(path, &kept).unwrap_or(false) => false,
            Ok(_) => return None,
            Err(_) => add(path, found.len(), &kept, allowance).ok()?,
        };
        Some((name, if is_linked { 0 } else { found.len() }))
    }

    pub fn reader(&self) -> BlobReader<'_> {
        BlobReader { objects: self, handles: Default::default() }
    }
}

/// Gives whether it made a hard link.
fn add(source: &Path, length: u64, target: &Path, allowance: &mut Allowance) -> io::Result<bool> {
    let folder = target.parent().unwrap_or(target);
    fs::create_dir_all(folder)?;
    let mut file = sys::open_regular(source)?;
    let fits = length <= allowance.room;
    if !fits || sys::clone_file(&file, target).is_err() {
        let cost = length.max(LEAST_COST);
        if cost <= allowance.quick_bytes {
            allowance.quick_bytes -= cost;
        } else if fs::hard_link(source, target).is_ok() {
            return Ok(true);
        }
        if !fits {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        io::copy(&mut file, draft.as_file_mut())?;
        draft.persist(target)?;
    }
    allowance.room -= length;
    Ok(false)
}

fn have_same_bytes(first: &Path, second: &Path) -> io::Result<bool> {
    let mut first = BufReader::with_capacity(1 << 18, sys::open_regular(first)?);
    let mut second = BufReader::with_capacity(1 << 18, File::open(second)?);
    loop {
        let ours = first.fill_buf()?;
        let theirs = second.fill_buf()?;
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        first.consume(length);
        second.consume(length);
    }
}

/// One folder cannot hold objects that are named by different hashes.
fn folder_name(kind: Kind) -> &'static str {
    if kind == Kind::Sha1 { "sha1" } else { "sha256" }
}

/// It sees the packs that were there when it was first used.
pub struct BlobReader<'a> {
    objects: &'a Objects,
    handles: [OnceCell<Option<gix_odb::Handle>>; 2],
}

impl BlobReader<'_> {
    fn handle(&self, kind: Kind) -> Option<&gix_odb::Handle> {
        let open = || {
            let mut handle = gix_odb::at(self.objects.path_of(folder_name(kind)), kind).ok()?;
            handle.refresh_never();
            Some(handle)
        };
        self.handles[usize::from(kind != Kind::Sha1)].get_or_init(open).as_ref()
    }

    pub fn length_of(&self, id: &oid) -> Option<u64> {
        Some(self.handle(id.kind())?.try_header(id).ok()??.size)
    }

    pub fn read(&self, id: &oid) -> Result<Vec<u8>> {
        let mut buffer = Vec::new();
        let object = self.handle(id.kind()).and_then(|handle| handle.try_find(id, &mut buffer).ok()?);
        let bytes = object.context("its saved copy is missing")?.data;
        ensure!(is_blob_of(id, bytes), "its saved copy is damaged");
        Ok(bytes.to_vec())
    }
}

pub fn is_blob_of(id: &oid, bytes: &[u8]) -> bool {
    gix_object::compute_hash(id.kind(), gix_object::Kind::Blob, bytes).is_ok_and(|computed| computed.as_ref() == id)
}

pub fn parse_id(bytes: &[u8]) -> Result<ObjectId> {
    oid::try_from_bytes(bytes).ok().map(oid::to_owned).context("its saved copy is damaged")
}
