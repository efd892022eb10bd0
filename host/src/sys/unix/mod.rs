//! Linux and macOS.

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
