//! Saved versions of files. Each content is kept once: a small one in the database, a large one beside it.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};

use super::survey::{is_ignored, is_in_git};
use crate::config::{digest, hexadecimal};
use crate::project::files;

/// Also the size up to which an ignored file is saved.
const SMALL: u64 = 1 << 20;

/// As `schema.sql` describes it.
pub type Version = Option<String>;

pub struct Vault<'a> {
    pub db: &'a Connection,
    pub large: PathBuf,
}

pub fn is_saved(version: &Version) -> bool {
    version.as_ref().is_none_or(|version| !version.starts_with("unsaved"))
}

impl Vault<'_> {
    /// Saves what is at `path` now. Unless `always`, a large ignored file is only noted.
    pub fn save(&self, path: &Path, always: bool) -> Result<Version> {
        let Some(found) = path.symlink_metadata().ok().filter(|found| !found.is_dir()) else { return Ok(None) };
        if let Ok(target) = path.read_link() {
            return Ok(Some(format!("link:{}", self.keep(target.as_os_str().as_bytes())?)));
        }
        let is_wanted =
            found.is_file() && (always || found.len() <= SMALL || is_in_git(path) || !is_ignored(path, false));
        let Some(Ok(mut file)) = is_wanted.then(|| File::open(path)) else {
            return Ok(Some(format!("unsaved:{}.{}", found.mtime(), found.mtime_nsec())));
        };
        let hash = if is_git_object(path) && self.link(path).is_some() {
            digest(path.as_os_str().as_bytes())
        } else if found.len() <= SMALL {
            let mut bytes = Vec::with_capacity(found.len() as usize + 1);
            file.read_to_end(&mut bytes).map_err(Into::into).and_then(|_| self.keep(&bytes))?
        } else {
            self.keep_large(file)?
        };
        Ok(Some(format!("{:o}:{hash}", found.mode() & 0o777)))
    }

    /// git names an object by its content and never changes it, so a hard link is as good as a copy.
    fn link(&self, object: &Path) -> Option<()> {
        let linked = fs::hard_link(object, self.large.join(digest(object.as_os_str().as_bytes())));
        linked.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }).ok()
    }

    fn keep(&self, bytes: &[u8]) -> Result<String> {
        let hash = digest(bytes);
        self.db.prepare_cached("INSERT OR IGNORE INTO contents VALUES (?, ?)")?.execute(params![hash, bytes])?;
        Ok(hash)
    }

    fn keep_large(&self, mut file: File) -> Result<String> {
        let (mut copy, mut hasher, mut buffer) =
            (tempfile::NamedTempFile::new_in(&self.large)?, Sha256::new(), vec![0; 1 << 18]);
        while let length @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
            copy.write_all(&buffer[..length])?;
        }
        let hash = hexadecimal(&hasher.finalize());
        copy.persist(self.large.join(&hash))?;
        Ok(hash)
    }

    /// A version's content, if it is small.
    pub fn small_content(&self, version: &str) -> Result<Option<Vec<u8>>> {
        let hash = version.rsplit(':').next();
        Ok(self
            .db
            .prepare_cached("SELECT bytes FROM contents WHERE hash = ?")?
            .query_row([hash], |row| row.get(0))
            .optional()?)
    }

    /// Makes `path` that version. Whatever it is now has been saved.
    pub fn restore(&self, path: &Path, version: &Version) -> Result<()> {
        let folder = path.parent().context("it has no folder")?;
        let nearest = folder.ancestors().find(|folder| folder.symlink_metadata().is_ok()).unwrap_or(folder);
        ensure!(nearest.canonicalize()? == nearest, "{} has become a link", nearest.display());
        let Some((kind, hash)) = version.as_deref().and_then(|version| version.split_once(':')) else {
            return Ok(fs::remove_file(path)?);
        };
        fs::create_dir_all(folder)?;
        let (small, present) = (self.small_content(hash)?, path.symlink_metadata().ok());
        if let Some(bytes) = &small
            && kind != "link"
            && present.as_ref().is_some_and(|present| present.is_file() && !present.permissions().readonly())
        {
            files::write(path, bytes)?;
        } else {
            let draft = folder.join(format!(".context-{:08x}", fastrand::u32(..)));
            match small {
                Some(target) if kind == "link" => symlink(std::ffi::OsStr::from_bytes(&target), &draft)?,
                Some(bytes) => fs::write(&draft, bytes)?,
                None => fs::copy(self.large.join(hash), &draft).map(drop)?,
            }
            present.filter(|present| present.is_dir()).map(|_| fs::remove_dir(path));
            fs::rename(&draft, path).inspect_err(|_| drop(fs::remove_file(&draft)))?;
        }
        Ok(u32::from_str_radix(kind, 8)
            .map_or(Ok(()), |mode| fs::set_permissions(path, Permissions::from_mode(mode)))?)
    }

    /// Deletes the contents that no version names.
    pub fn sweep(&self) -> Result<()> {
        const NAMED: &str = "SELECT substr(version, instr(version, ':') + 1) FROM (SELECT version FROM files
            UNION SELECT before FROM changes UNION SELECT after FROM changes) WHERE version IS NOT NULL";
        self.db.execute(&format!("DELETE FROM contents WHERE hash NOT IN ({NAMED})"), [])?;
        let named = self
            .db
            .prepare(NAMED)?
            .query_map([], |row| row.get(0))?
            .collect::<Result<std::collections::HashSet<String>, _>>()?;
        for entry in
            fs::read_dir(&self.large)?.flatten().filter(|entry| !named.contains(&*entry.file_name().to_string_lossy()))
        {
            fs::remove_file(entry.path())?;
        }
        Ok(self.db.execute_batch("PRAGMA incremental_vacuum")?)
    }
}

fn is_git_object(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_named_by_content = name.starts_with(b"pack-") || name.len() >= 38 && name.iter().all(u8::is_ascii_hexdigit);
    is_named_by_content && path.ancestors().nth(2).is_some_and(|folder| folder.ends_with(".git/objects"))
}
