//! Compiled plugins on disk. An entry is machine code followed by its CRC-32.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::sys;

/// What CRC-32 gives for any data followed by its own checksum.
const INTACT: u32 = 0x2144_df1c;

pub fn entry(folder: &Path, engine: &Engine, name: &str, digest: &str) -> PathBuf {
    let mut key = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut key);
    folder.join(name).join(format!("{digest}-{:016x}.cwasm", key.finish()))
}

/// Maps an entry, unless it is missing or damaged.
pub fn load(engine: &Engine, entry: &Path) -> Result<Component> {
    let mut file = File::open(entry)?;
    let mut checksum = crc32fast::Hasher::new();
    let mut buffer = [0; 32 * 1024];
    while let length @ 1.. = file.read(&mut buffer)? {
        checksum.update(&buffer[..length]);
    }
    ensure!(checksum.finalize() == INTACT, "damaged");
    // SAFETY: `save` wrote these bytes, in a folder that only the user can write to, and it
    // replaces entries by renaming, so a mapped file never changes.
    Ok(unsafe { Component::deserialize_file(engine, entry) }?)
}

/// Writes an entry in place of the plugin's older ones.
pub fn save(entry: &Path, code: &[u8]) -> Result<()> {
    let folder = entry.parent().unwrap_or(entry);
    sys::create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(code)?;
    file.write_all(&crc32fast::hash(code).to_le_bytes())?;
    file.persist(entry)?;
    for other in std::fs::read_dir(folder)?.flatten().map(|other| other.path()) {
        if other != entry && other.extension() == entry.extension() {
            std::fs::remove_file(other)?;
        }
    }
    Ok(())
}
