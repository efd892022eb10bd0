//! The system's own store for a secret, where it has one that needs no set-up.

pub use platform::{load, save};

#[cfg(windows)]
pub use super::windows::protection::{protect, unprotect};

/// What a file should hold in the place of a secret. Here the file's mode protects it.
#[cfg(unix)]
pub fn protect(secret: &[u8]) -> std::io::Result<Vec<u8>> {
    Ok(secret.into())
}

#[cfg(unix)]
pub fn unprotect(stored: &[u8]) -> std::io::Result<Vec<u8>> {
    Ok(stored.into())
}

pub const EXISTS: bool = cfg!(target_os = "macos");

#[cfg(target_os = "macos")]
mod platform {
    use security_framework::passwords::{get_generic_password, set_generic_password};

    const SERVICE: &str = "Context Code";
    /// Apple calls it `errSecItemNotFound`.
    const ITEM_NOT_FOUND: i32 = -25300;

    /// A keychain that is locked, or that the user has refused, is an error. It must not pass for one with no key.
    pub fn load(folder: &std::path::Path) -> std::io::Result<Option<Vec<u8>>> {
        match get_generic_password(SERVICE, &folder.to_string_lossy()) {
            Err(error) if error.code() == ITEM_NOT_FOUND => Ok(None),
            found => found.map(Some).map_err(std::io::Error::other),
        }
    }

    pub fn save(folder: &std::path::Path, key: &[u8]) -> bool {
        set_generic_password(SERVICE, &folder.to_string_lossy(), key).is_ok()
    }
}

#[cfg(not(target_os = "macos"))]
mod platform {
    pub fn load(_: &std::path::Path) -> std::io::Result<Option<Vec<u8>>> {
        Ok(None)
    }

    pub fn save(_: &std::path::Path, _: &[u8]) -> bool {
        false
    }
}
