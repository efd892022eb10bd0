//! Builds the file system that commands see. It starts empty, so what is not named is not there.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount_bind, mount_bind_recursive, mount_change, unmount,
};

use super::checked;
use super::mount_plan::{self, Mount};
use crate::sandbox::layout::Layout;

/// Where the file system for placeholders is mounted, and then covered.
const BACKSTAGE: &str = "/dev/.guards";
pub const WRITABLE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
pub const READ_ONLY: u64 = WRITABLE | MOUNT_ATTR_RDONLY;

/// Where the real file system is while the new one is being built. Its name cannot be guessed, so no link that a
/// command has left leads there.
struct Outside(PathBuf);

impl Outside {
    fn path_of(&self, path: &Path) -> PathBuf {
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }
}

/// `storage` holds the sandbox's own home and its layers. Gives a handle on a file system that no path leads to.
pub fn build(layout: &Layout, storage: &Path) -> Result<File> {
    let plan = mount_plan::prepare(layout, storage)?;
    let outside = enter_empty_root()?;
    devices(&outside)?;
    let mut blanks = vec![PathBuf::from("/"), "/dev".into()];
    for (path, kind) in plan {
        match kind {
            Mount::Bind { source, is_writable } => {
                bind_new(&outside.path_of(&source), &path, if is_writable { WRITABLE } else { READ_ONLY })?;
            }
            Mount::Own(folder) => bind_new(&outside.path_of(&folder), &path, WRITABLE)?,
            Mount::Layered { lower, upper, work } => {
                let [lower, upper, work] = [lower, upper, work].map(|folder| outside.path_of(&folder));
                create(&path, true)?;
                // Some file systems cannot hold a layer. What the user has downloaded is then at least there to read.
                overlay(&outside, [&lower, &upper, &work], &path).or_else(|_| bind_at(&lower, &path, READ_ONLY))?;
            }
            Mount::Hide if !path.exists() => {}
            Mount::Hide if !path.is_dir() => hide_file(&path)?,
            Mount::Blank | Mount::Hide => {
                create(&path, true).and_then(|()| mount("tmpfs", &path, MountFlags::NODEV, c"mode=755"))?;
                blanks.push(path);
            }
        }
    }
    // Read-only, as a command run by root could otherwise set the kernel's parameters.
    create("/proc".as_ref(), true)
        .and_then(|()| mount("proc", "/proc".as_ref(), MountFlags::NODEV | MountFlags::RDONLY, c""))?;
    detach(&outside.0)?;
    fs::remove_dir(&outside.0)?;
    create(BACKSTAGE.as_ref(), true)
        .and_then(|()| mount("tmpfs", BACKSTAGE.as_ref(), MountFlags::NODEV, c"mode=700"))?;
    let backstage = File::open(BACKSTAGE)?;
    mount("tmpfs", BACKSTAGE.as_ref(), MountFlags::NODEV | MountFlags::RDONLY, c"mode=555")?;
    // One that a granted folder has since covered is no longer an empty one of ours.
    for path in blanks.iter().filter(|path| !layout.writable.contains(path)) {
        restrict(path, MOUNT_ATTR_RDONLY, false)?;
    }
    Ok(backstage)
}

fn bind_new(source: &Path, path: &Path, attributes: u64) -> Result<()> {
    create(path, source.is_dir())?;
    bind_at(source, path, attributes)
}

/// Shows `lower` at `path`, and keeps each change in `upper`. Nothing waits for the disk, as it is only a cache.
fn overlay(outside: &Outside, [lower, upper, work]: [&Path; 3], path: &Path) -> Result<()> {
    // The folders are named by descriptors, as a comma or a colon in a path would be read as a part of the options.
    let handles = [File::open(lower)?, File::open(upper)?, File::open(work)?];
    let descriptors = outside.path_of("/proc/self/fd".as_ref());
    let [lower, upper, work] =
        handles.each_ref().map(|handle| format!("{}/{}", descriptors.display(), handle.as_raw_fd()));
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile");
    mount("overlay", path, MountFlags::NODEV, &CString::new(options)?)
}

/// Takes away the top mount at a path, with all the mounts inside it.
pub fn detach(path: &Path) -> Result<()> {
    unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?;
    Ok(())
}

fn enter_empty_root() -> Result<Outside> {
    let staging = Path::new("/tmp");
    mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM).context("cannot mount /")?;
    mount("tmpfs", staging, MountFlags::NODEV, c"mode=755")?;
    let name = uuid::Uuid::new_v4().simple().to_string();
    fs::create_dir(staging.join(&name))?;
    rustix::process::pivot_root(staging, staging.join(&name)).context("cannot change the root")?;
    std::env::set_current_dir("/")?;
    Ok(Outside(Path::new("/").join(name)))
}

fn devices(outside: &Outside) -> Result<()> {
    let dev = Path::new("/dev");
    create(dev, true).and_then(|()| mount("tmpfs", dev, MountFlags::NODEV, c"mode=755"))?;
    for device in ["null", "zero", "full", "random", "urandom", "tty"].map(|name| dev.join(name)) {
        create(&device, false)
            .and_then(|()| bind_at(&outside.path_of(&device), &device, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY))?;
    }
    for (name, target) in
        [("fd", "/proc/self/fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2"), ("ptmx", "pts/ptmx")]
    {
        symlink(target, dev.join(name))?;
    }
    create(&dev.join("shm"), true).and_then(|()| mount("tmpfs", &dev.join("shm"), MountFlags::NODEV, c"mode=1777"))?;
    create(&dev.join("pts"), true)?;
    mount("devpts", &dev.join("pts"), MountFlags::empty(), c"newinstance,ptmxmode=0666")
}

/// A device that cannot be opened gives "permission denied" even to root, and is never taken for
/// an empty file.
fn hide_file(path: &Path) -> Result<()> {
    bind_at("/dev/null".as_ref(), path, READ_ONLY)
}

fn create(path: &Path, is_folder: bool) -> Result<()> {
    let made = match path.parent() {
        _ if path.exists() => Ok(()),
        Some(parent) if !is_folder => fs::create_dir_all(parent).and_then(|()| fs::write(path, "")),
        _ => fs::create_dir_all(path),
    };
    made.with_context(|| format!("cannot make a place for {}", path.display()))
}

/// Binds a folder without the mounts inside it, where the kernel allows that.
pub fn bind_alone(source: &Path, path: &Path) -> Result<()> {
    mount_bind(source, path).or_else(|_| mount_bind_recursive(source, path)).with_context(|| cannot_mount(path))
}

pub fn bind_at(source: &Path, path: &Path, attributes: u64) -> Result<()> {
    mount_bind_recursive(source, path).with_context(|| cannot_mount(path))?;
    restrict(path, attributes, true)
}

/// Mounts a new file system of this kind.
fn mount(kind: &str, path: &Path, flags: MountFlags, options: &CStr) -> Result<()> {
    rustix::mount::mount(kind, path, kind, flags | MountFlags::NOSUID, options).with_context(|| cannot_mount(path))
}

fn cannot_mount(path: &Path) -> String {
    format!("cannot mount {}", path.display())
}

/// rustix does not have this call.
fn restrict(path: &Path, attributes: u64, recursive: bool) -> Result<()> {
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let target = CString::new(path.as_os_str().as_bytes())?;
    let flags = if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the path and the structure are live, and the size is the structure's.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, target.as_ptr(), flags, &change, size_of_val(&change))
    };
    checked(result).map(drop).with_context(|| format!("cannot restrict {}", path.display()))
}
