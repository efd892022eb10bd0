//! The kernel's reports of what happens to files. They are read on demand, so all that happened before a call to
//! `drain` is in its answer.

use std::ffi::OsString;

pub use platform::FileEvents;

pub type WatchId = i32;

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux reports any"))]
pub enum FileEvent {
    /// Something happened to an entry of a watched folder, or to the watched thing itself if `name` is empty.
    Touched { watch: WatchId, name: OsString, is_folder: bool },
    /// The watched thing is gone.
    Ended(WatchId),
    /// Too much happened, and some of it went unreported.
    Overflow,
}

#[cfg(target_os = "linux")]
mod platform {
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    use super::{FileEvent, WatchId};

    pub struct FileEvents(OwnedFd);

    impl FileEvents {
        /// Gives `None` if this system has no reports to give, or none left for this user.
        pub fn new() -> Option<FileEvents> {
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(FileEvents)
        }

        /// How many folders we may watch. The user's editors and dev servers draw on the same allowance.
        pub fn fair_share() -> usize {
            let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap_or_default();
            limit.trim().parse::<usize>().unwrap_or(8192) / 8
        }

        /// Reports the entries of a folder that are created, saved, moved or deleted.
        pub fn watch_changes(&self, folder: &Path) -> Option<WatchId> {
            let changes = WatchFlags::CREATE | WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::DELETE;
            inotify::add_watch(&self.0, folder, changes | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW).ok()
        }

        /// The same, and also each write to a file that stays open and each change of a mode.
        pub fn watch_every_change(&self, folder: &Path) -> Option<WatchId> {
            let changes =
                WatchFlags::CREATE | WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::MOVE | WatchFlags::DELETE;
            inotify::add_watch(&self.0, folder, changes | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW).ok()
        }

        /// Reports when a file, a folder or an entry of that folder is opened.
        pub fn watch_opening(&self, path: &Path) -> Option<WatchId> {
            inotify::add_watch(&self.0, path, WatchFlags::OPEN).ok()
        }

        pub fn drain(&self) -> Vec<FileEvent> {
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut reader = inotify::Reader::new(&self.0, &mut buffer);
            let mut events = Vec::new();
            while let Ok(event) = reader.next() {
                let flags = event.events();
                events.push(if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                    FileEvent::Overflow
                } else if flags.contains(ReadFlags::IGNORED) {
                    FileEvent::Ended(event.wd())
                } else {
                    let name = OsStr::from_bytes(event.file_name().unwrap_or_default().to_bytes()).into();
                    FileEvent::Touched { watch: event.wd(), name, is_folder: flags.contains(ReadFlags::ISDIR) }
                });
            }
            events
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::path::Path;

    use super::{FileEvent, WatchId};

    /// No other system reports without a delay, so there is none of these.
    pub enum FileEvents {}

    impl FileEvents {
        pub fn new() -> Option<FileEvents> {
            None
        }

        pub fn fair_share() -> usize {
            0
        }

        pub fn watch_changes(&self, _: &Path) -> Option<WatchId> {
            match *self {}
        }

        pub fn watch_every_change(&self, _: &Path) -> Option<WatchId> {
            match *self {}
        }

        pub fn drain(&self) -> Vec<FileEvent> {
            match *self {}
        }
    }
}
