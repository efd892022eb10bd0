//! Windows. An item that has no comment here does what the one of its name in `unix` does.

pub mod disk;
pub mod files;
pub mod launcher;
pub mod layers;
pub mod local_socket;
pub mod locks;
pub mod metadata;
pub mod paths;
pub mod processes;
pub mod shell;
pub mod signals;
pub mod terminal;

mod calls;
mod job;
mod pipe;
pub(super) mod protection;
