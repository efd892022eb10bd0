//! The system's own store for a secret, where it has one that needs no set-up.

pub use platform::{load, save};

pub const EXISTS: bool = cfg!(target_os = "macos");

#[cfg(target_os = "macos")]
mod platform {
    use security_framework::passwords::{get_generic_password, set_generic_password};

    const SERVICE: &str = "Context Code";

    pub fn load(folder: &std::path::Path) -> Option<Vec<u8>> {
        get_generic_password(SERVICE, &folder.to_string_lossy()).ok()
    }

    pub fn save(folder: &std::path::Path, key: &[u8]) -> bool {
        set_generic_password(SERVICE, &folder.to_string_lossy(), key).is_ok()
    }
}

#[cfg(not(target_os = "macos"))]
mod platform {
    pub fn load(_: &std::path::Path) -> Option<Vec<u8>> {
        None
    }

    pub fn save(_: &std::path::Path, _: &[u8]) -> bool {
        false
    }
}
