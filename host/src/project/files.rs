//! Reading and replacing a file's bytes.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use context_language::{Context, message};
use tempfile::NamedTempFile;

use crate::config::json;
use crate::config::text_file::TextFile;
use crate::sys::{self, FileStatus};

/// How the name of a file starts while it is being written. Only a kill leaves one behind.
pub const DRAFT: &str = ".context-draft-";
pub const MAX_BYTES: u64 = 128 << 20;

/// Closing any descriptor of a file drops all of the process's locks on it, so only the store
/// may open the store's files.
pub fn is_store(path: &Path) -> bool {
    path.file_name().is_some_and(|name| {
        [&b"provider-state."[..], b"checkpoints.sqlite3", b"outputs.sqlite3"]
            .iter()
            .any(|start| name.as_encoded_bytes().starts_with(start))
    })
}

/// Reads a regular file. A pipe or a device could block, or never end.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    match fs::metadata(path)? {
        _ if is_store(path) => Err(io::Error::other(message!("it is Context Code's own store"))),
        found if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
        found if !found.is_file() => Err(io::Error::other(message!("it is not a regular file"))),
        found if found.len() > MAX_BYTES => Err(io::Error::other(message!(
            "it is larger than the limit of {} MiB. Use Grep, or head, tail and sed",
            MAX_BYTES >> 20
        ))),
        _ => fs::read(path),
    }
}

/// Gives a resolved path new content, all at once where the file system allows. The mode, owner,
/// extended attributes and hard links of an existing file are kept.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let original = match sys::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(folder)?;
            return commit(draft_in(folder, 0o666)?, path, bytes);
        }
        found => found?,
    };
    if original.permissions().readonly() {
        return Err(io::Error::new(ErrorKind::PermissionDenied, message!("it is read-only")));
    }
    // Opening it proves that we may write to it, which a rename would not check.
    let mut file = OpenOptions::new().write(true).open(path)?;
    if original.link_count() == 1 {
        match twin_of(&file, folder).and_then(|twin| commit(twin, path, bytes)) {
            // Another user's file, a closed folder or a mount point cannot be swapped.
            Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ResourceBusy) => {}
            settled => return settled,
        }
    }
    overwrite(&mut file, original.len(), bytes)
}

/// An empty file to rename over `path`. If a regular file is there, it has that one's owner and extended attributes.
pub fn replacement_for(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    let twin = sys::open_regular(path).and_then(|file| twin_of(&file, folder));
    twin.or_else(|_| draft_in(folder, 0o600))
}

fn draft_in(folder: &Path, mode: u32) -> io::Result<NamedTempFile> {
    sys::create_draft(folder, DRAFT, mode)
}

fn twin_of(file: &File, folder: &Path) -> io::Result<NamedTempFile> {
    let twin = draft_in(folder, 0o600)?;
    sys::copy_attributes(file, twin.as_file())?;
    Ok(twin)
}

fn commit(mut draft: NamedTempFile, path: &Path, bytes: &[u8]) -> io::Result<()> {
    draft.write_all(bytes)?;
    sys::put_in_place(draft, path)
}

/// Grows the file first, so that a full disk is met before any old byte has changed.
fn overwrite(file: &mut File, old_length: u64, bytes: &[u8]) -> io::Result<()> {
    let (replacing, added) = bytes.split_at(bytes.len().min(old_length as usize));
    if let Err(error) = sys::write_all_at(file, added, old_length) {
        return file.set_len(old_length).and(Err(error));
    }
    file.write_all(replacing)?;
    file.set_len(bytes.len() as u64)
}

/// Removes what a killed write has left in a folder.
pub fn remove_drafts(folder: &Path) {
    let drafts = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(DRAFT.as_bytes()));
    for draft in drafts {
        _ = fs::remove_file(draft.path());
    }
}

/// Changes a file of settings, or makes it. It keeps its comments, its encoding, and any byte in it that is not text.
pub fn edit_json(path: &Path, edit: impl FnOnce(&json::Editor) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let before = match read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.with_context(|| message!("cannot read {}", path.display()))?,
    };
    let file = TextFile::decode(&before);
    let editor = json::Editor::new(&file.text).with_context(|| message!("there is a mistake in {}", path.display()))?;
    edit(&editor)?;
    let text = editor.text();
    let bytes = file.encode(&text).unwrap_or_else(|_| text.into_bytes());
    write(path, &bytes).with_context(|| message!("cannot write {}", path.display()))
}
