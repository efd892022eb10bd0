//! Encrypts a secret with DPAPI, so that only this user's login can read it.

use std::io;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Security::Cryptography::{
    CRYPT_INTEGER_BLOB, CRYPTPROTECT_UI_FORBIDDEN, CryptProtectData, CryptUnprotectData,
};
use windows_sys::core::BOOL;

use super::calls::{Allocation, checked};

pub fn protect(secret: &[u8]) -> io::Result<Vec<u8>> {
    transform(secret, |input, output| {
        // SAFETY: both blobs are valid, and all else may be null.
        unsafe { CryptProtectData(input, null(), null(), null(), null(), CRYPTPROTECT_UI_FORBIDDEN, output) }
    })
}

pub fn unprotect(stored: &[u8]) -> io::Result<Vec<u8>> {
    transform(stored, |input, output| {
        // SAFETY: both blobs are valid, and all else may be null.
        unsafe { CryptUnprotectData(input, null_mut(), null(), null(), null(), CRYPTPROTECT_UI_FORBIDDEN, output) }
    })
}

fn transform(
    bytes: &[u8],
    call: impl FnOnce(&CRYPT_INTEGER_BLOB, &mut CRYPT_INTEGER_BLOB) -> BOOL,
) -> io::Result<Vec<u8>> {
    let length = bytes.len().try_into().map_err(io::Error::other)?;
    let input = CRYPT_INTEGER_BLOB { cbData: length, pbData: bytes.as_ptr().cast_mut() };
    let mut output = CRYPT_INTEGER_BLOB::default();
    checked(call(&input, &mut output))?;
    let _allocation = Allocation(output.pbData.cast());
    // SAFETY: the call has succeeded, so the blob describes its result.
    Ok(unsafe { std::slice::from_raw_parts(output.pbData, output.cbData as usize) }.into())
}
