//! The user's console.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::Globalization::{GetUserDefaultUILanguage, LCIDToLocaleName};
use windows_sys::Win32::System::Console::{INPUT_RECORD, WINDOW_BUFFER_SIZE_EVENT, WriteConsoleInputW};

use super::calls::checked;

/// The console reports each key with its modifiers.
pub const NEEDS_KEYBOARD_PROTOCOL: bool = false;
pub const USUAL_EDITOR: &str = "notepad";
/// Windows calls it `LOCALE_NAME_MAX_LENGTH`.
const LONGEST_LOCALE: usize = 85;

/// This also switches them on.
pub fn takes_escape_sequences() -> bool {
    crossterm::ansi_support::supports_ansi()
}

pub fn feign_resize() -> io::Result<()> {
    let console = File::options().read(true).write(true).open("CONIN$")?;
    let event = INPUT_RECORD { EventType: WINDOW_BUFFER_SIZE_EVENT as u16, ..INPUT_RECORD::default() };
    // SAFETY: the handle is open, and there is one record.
    checked(unsafe { WriteConsoleInputW(console.as_raw_handle(), &event, 1, &mut 0) })
}

pub fn locale() -> Option<String> {
    let mut name = [0; LONGEST_LOCALE];
    // SAFETY: the length is the buffer's.
    let length =
        unsafe { LCIDToLocaleName(GetUserDefaultUILanguage().into(), name.as_mut_ptr(), name.len() as i32, 0) };
    // The length counts the final NUL.
    String::from_utf16(name.get(..usize::try_from(length - 1).ok()?)?).ok()
}
