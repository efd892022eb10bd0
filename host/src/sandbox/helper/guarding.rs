//! Keeps the mounts that guard paths in step with what each command is allowed.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags};

use super::mounts::{self, READ_ONLY, WRITABLE};
use crate::sandbox::{Guard, Guards, Placeholder};
use crate::sys::{FileEvent, FileEvents, RealPath, WatchId};

/// It is a comment in most formats that secret files have.
const NOTE: &str = "# This is closed to commands, because it may hold secrets or a rule restricts it.\n";
const NOTE_IN_FOLDER: &str = "CLOSED";
/// A placeholder is filled with spaces up to this length, and with a hole beyond it.
const MAX_FILLED_BYTES: u64 = 1 << 20;
/// Only this process can look anything up in this folder. A mode of 0 would not stop root, whose git would then take the
/// files for deleted.
const SEALED_FOLDER: &str = "/proc/self/fdinfo";

/// The guards that are mounted, and the placeholders that they show.
pub struct Guarding {
    /// A file system for placeholders. No path leads to it, so only this process can reach it.
    backstage: File,
    last_name: u64,
    /// The key is the mount's id, which stays the same if a folder above it is renamed.
    mounted: HashMap<u64, Mounted>,
    /// Each unmovable folder's inode, and the mount that holds it.
    held: HashMap<PathBuf, (u64, PathBuf)>,
    events: Option<FileEvents>,
}

struct Mounted {
    path: PathBuf,
    guard: Guard,
    /// What was made backstage for it.
    source: Option<PathBuf>,
    watch: Option<WatchId>,
}

struct Found {
    inode: u64,
    device: (u32, u32),
    is_folder: bool,
    /// The id of the mount that starts here, if one does.
    mount: Option<u64>,
}

/// Gives `None` for a missing path or a link. A mount would follow the link to a file that was not meant.
fn look_at(path: &Path) -> Option<Found> {
    let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::MNT_ID;
    let found = rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, wanted).ok()?;
    let kind = rustix::fs::FileType::from_raw_mode(found.stx_mode.into());
    (!kind.is_symlink()).then(|| Found {
        inode: found.stx_ino,
        device: (found.stx_dev_major, found.stx_dev_minor),
        is_folder: kind.is_dir(),
        mount: found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT).then_some(found.stx_mnt_id),
    })
}

impl Guarding {
    pub fn new(backstage: File) -> Guarding {
        Guarding { backstage, last_name: 0, mounted: HashMap::new(), held: HashMap::new(), events: None }
    }

    /// Mounts the guards that are missing, and takes away those that are no longer wanted.
    pub fn apply(&mut self, guards: &Guards) -> Result<()> {
        let kept: BTreeSet<u64> = guards.paths.iter().filter_map(|(path, guard)| self.in_place(path, guard)).collect();
        let mut unwanted: Vec<_> = self.mounted.extract_if(|id, _| !kept.contains(id)).collect();
        if !unwanted.is_empty() || kept.len() < guards.paths.len() {
            unwanted.sort_by(|(_, a), (_, b)| b.path.cmp(&a.path));
            for (id, mounted) in unwanted {
                self.take_away(id, &mounted);
            }
            for (path, guard) in &guards.paths {
                if self.in_place(path, guard).is_none() {
                    self.mount(path, guard).with_context(|| format!("cannot guard {}", path.display()))?;
                }
            }
        }
        self.hold(&guards.unmovable)?;
        self.opened();
        Ok(())
    }

    /// The closed paths whose placeholders have been opened since the last call.
    pub fn opened(&self) -> BTreeSet<PathBuf> {
        let events = self.events.as_ref().map(FileEvents::drain).unwrap_or_default();
        let watch_of = |event| if let FileEvent::Touched { watch, .. } = event { Some(watch) } else { None };
        let watches: BTreeSet<_> = events.into_iter().filter_map(watch_of).collect();
        let opened =
            self.mounted.values().filter(|mounted| mounted.watch.is_some_and(|watch| watches.contains(&watch)));
        opened.map(|mounted| mounted.path.clone()).collect()
    }

    /// The id of the mount that is this guard, if it is there. Someone else's mount, such as a container's volume, is
    /// no guard.
    fn in_place(&mut self, path: &Path, guard: &Guard) -> Option<u64> {
        let id = look_at(path)?.mount?;
        let mounted = self.mounted.get_mut(&id).filter(|mounted| mounted.guard == *guard)?;
        if mounted.path != path {
            mounted.path = path.into();
        }
        Some(id)
    }

    fn take_away(&self, id: u64, Mounted { path, source, .. }: &Mounted) {
        if look_at(path).and_then(|found| found.mount) != Some(id) {
            return;
        }
        mounts::detach(path).ok();
        // Guarding a folder copies the mounts in it, so a placeholder may be there more than once.
        let backstage = look_at(&self.backstage_path().join(".")).map(|found| found.device);
        while look_at(path).is_some_and(|found| found.mount.is_some() && Some(found.device) == backstage)
            && mounts::detach(path).is_ok()
        {}
        if let Some(source) = source {
            fs::remove_file(source).or_else(|_| fs::remove_dir_all(source)).ok();
        }
    }

    fn mount(&mut self, path: &Path, guard: &Guard) -> Result<()> {
        if matches!(guard, Guard::Extended { .. }) {
            fit_window(path);
        }
        // A command could have put a link in the way, which would lead the mount elsewhere.
        let Some(found) = look_at(path).filter(|_| path.real_path().is_ok_and(|real| real == path)) else {
            return Ok(());
        };
        let mut source = None;
        match guard {
            Guard::Pinned => mounts::bind_at(path, path, WRITABLE)?,
            Guard::ReadOnly => mounts::bind_at(path, path, READ_ONLY)?,
            Guard::Sealed if found.is_folder => mounts::bind_at(SEALED_FOLDER.as_ref(), path, READ_ONLY)?,
            Guard::Sealed => source = Some(self.make_placeholder(false, &[])?),
            Guard::Closed(tracked) => source = Some(self.make_placeholder(found.is_folder, tracked)?),
            Guard::Extended { .. } if !path.is_file() => return Ok(()),
            Guard::Extended { lines, .. } => {
                let copy = self.next_name();
                fs::write(&copy, [&fs::read(path)?, &b"\n"[..], lines.as_bytes()].concat())?;
                source = Some(copy);
            }
        }
        let mut watch = None;
        if let Some(source) = &source {
            mounts::bind_at(source, path, READ_ONLY)?;
            if guard.hides() {
                self.events = self.events.take().or_else(FileEvents::new);
                watch = self.events.as_ref().and_then(|events| events.watch_opening(source));
            }
        }
        if let Some(id) = look_at(path).and_then(|found| found.mount) {
            self.mounted.insert(id, Mounted { path: path.into(), guard: guard.clone(), source, watch });
        }
        Ok(())
    }

    fn make_placeholder(&mut self, is_folder: bool, tracked: &[Placeholder]) -> Result<PathBuf> {
        let place = self.next_name();
        if is_folder {
            fs::create_dir(&place)?;
        }
        fs::write(if is_folder { place.join(NOTE_IN_FOLDER) } else { place.clone() }, NOTE)?;
        // What git tracks may be a file where there is now a folder, or the reverse.
        for Placeholder { path, length, is_executable } in
            tracked.iter().filter(|file| file.path.as_os_str().is_empty() != is_folder)
        {
            let file = if is_folder { place.join(path) } else { place.clone() };
            let mut content = Vec::from(NOTE);
            content.resize((*length).min(MAX_FILLED_BYTES) as usize, b' ');
            fs::create_dir_all(file.parent().filter(|_| is_folder).unwrap_or(&self.backstage_path()))?;
            fs::write(&file, content)?;
            File::options().write(true).open(&file)?.set_len(*length)?;
            fs::set_permissions(&file, Permissions::from_mode(if *is_executable { 0o755 } else { 0o644 }))?;
        }
        Ok(place)
    }

    /// A folder cannot be renamed while something is mounted on it anywhere in this namespace. A mount in its usual
    /// place would also keep files from being moved in and out, so this one is made backstage.
    fn hold(&mut self, folders: &BTreeSet<PathBuf>) -> Result<()> {
        let inode_of = |folder: &Path| look_at(folder).map(|found| found.inode);
        let released =
            self.held.extract_if(|folder, (inode, _)| !folders.contains(folder) || inode_of(folder) != Some(*inode));
        for (_, (_, place)) in released {
            mounts::detach(&place).and_then(|()| Ok(fs::remove_dir(&place)?)).ok();
        }
        for folder in folders {
            if !self.held.contains_key(folder)
                && let Some(Found { inode, is_folder: true, mount: None, .. }) = look_at(folder)
                && let Some((parent, name)) = folder.parent().zip(folder.file_name())
            {
                let place = self.next_name();
                fs::create_dir(&place)?;
                mounts::bind_alone(parent, &place)?;
                mounts::bind_alone(&place.join(name), &place.join(name))?;
                self.held.insert(folder.clone(), (inode, place));
            }
        }
        Ok(())
    }

    fn backstage_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.backstage.as_raw_fd()).into()
    }

    fn next_name(&mut self) -> PathBuf {
        self.last_name += 1;
        self.backstage_path().join(self.last_name.to_string())
    }
}

/// Creates an empty file in git's `info` folder if there is none, as a mount needs something to cover.
fn fit_window(path: &Path) {
    if let Some(folder) = path.parent() {
        fs::create_dir(folder).ok();
        if folder.real_path().is_ok_and(|real| real == folder) {
            File::create_new(path).ok();
        }
    }
}
