//! The forms that a path can take. One file has many names here: in any letter case, with either slash, with short
//! names, with dots at the end, as a stream, or through another drive. Rules are safe only if all become one.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf, Prefix};

/// These name a device in any folder, and before Windows 11 with any ending too.
const DEVICES: [&str; 6] = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"];
const NUMBERED_DEVICES: [&str; 2] = ["COM", "LPT"];

/// The standard library starts the name with `\\?\`, which git and shells do not take.
pub fn real_path(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    Ok(with_plain_prefix(&std::fs::canonicalize(path)?))
}

fn prefix_of(path: &Path) -> Option<Prefix<'_>> {
    match path.components().next()? {
        Component::Prefix(prefix) => Some(prefix.kind()),
        _ => None,
    }
}

fn with_plain_prefix(path: &Path) -> PathBuf {
    let start = match prefix_of(path) {
        Some(Prefix::Disk(letter) | Prefix::VerbatimDisk(letter)) => format!(r"{}:\", char::from(letter)),
        Some(Prefix::UNC(server, share) | Prefix::VerbatimUNC(server, share)) => {
            format!(r"\\{}\{}\", server.display(), share.display()).to_lowercase()
        }
        _ => return path.into(),
    };
    let mut plain = PathBuf::from(start);
    plain.extend(path.components().skip_while(|part| matches!(part, Component::Prefix(_) | Component::RootDir)));
    plain
}

/// A stream counts as the file that has it.
pub fn true_spelling(path: PathBuf) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in with_plain_prefix(&path).components() {
        match part {
            Component::Normal(name) => plain.push(without_suffixes(&name.to_string_lossy())),
            other => plain.push(other),
        }
    }
    let respell = |existing: &Path| {
        let mut real = real_path(existing).ok()?;
        real.extend(plain.strip_prefix(existing).ok()?);
        Some(real)
    };
    plain.ancestors().find_map(respell).unwrap_or(plain)
}

/// Takes off a stream's name, and the dots and spaces that Windows would drop.
fn without_suffixes(name: &str) -> &str {
    name.split(':').next().unwrap_or(name).trim_end_matches(['.', ' '])
}

/// Git Bash calls `C:\` `/c`, and the user's temporary folder `/tmp`.
pub fn path_from_shell(text: &str) -> PathBuf {
    if !text.starts_with('/') || text.starts_with("//") {
        return text.into();
    }
    let mut parts = Vec::new();
    for part in text.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    match parts.strip_prefix(&["proc", "cygdrive"]).unwrap_or(&parts) {
        [drive, rest @ ..] if matches!(drive.as_bytes(), [letter] if letter.is_ascii_alphabetic()) => {
            format!("{drive}:/{}", rest.join("/")).into()
        }
        ["tmp", rest @ ..] => std::env::temp_dir().join(rest.join("/")),
        _ => text.into(),
    }
}

pub fn is_special_name(path: &Path) -> bool {
    path.components().any(|part| match part {
        Component::Prefix(prefix) => match prefix.kind() {
            Prefix::DeviceNS(_) | Prefix::Verbatim(_) => true,
            // `C:file` starts from a folder that only the process knows.
            Prefix::Disk(_) => !path.has_root(),
            _ => false,
        },
        Component::Normal(name) => {
            let name = name.to_string_lossy();
            name.contains(':') || without_suffixes(&name).is_empty() || is_device(&name)
        }
        _ => false,
    })
}

fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end().to_ascii_uppercase();
    let is_numbered =
        |start: &&str| stem.strip_prefix(start).is_some_and(|rest| matches!(rest.as_bytes(), [b'1'..=b'9']));
    DEVICES.contains(&stem.as_str()) || NUMBERED_DEVICES.iter().any(is_numbered)
}

pub fn network_share(path: &Path) -> Option<PathBuf> {
    let is_remote = |prefix: &Prefix| !matches!(prefix, Prefix::Disk(_) | Prefix::VerbatimDisk(_));
    // `\\.\UNC\` and other devices can lead to a share too.
    prefix_of(path).filter(is_remote)?;
    with_plain_prefix(path).ancestors().last().map(Into::into)
}

/// `\\.\C:\a` and `\\host\C$\a` may both be `C:\a`.
pub fn local_file_behind(path: &Path) -> Option<String> {
    let drive = match prefix_of(path)? {
        Prefix::Disk(_) | Prefix::VerbatimDisk(_) => return Some(path_text(&with_plain_prefix(path))),
        Prefix::DeviceNS(drive) | Prefix::UNC(_, drive) | Prefix::VerbatimUNC(_, drive) => drive,
        Prefix::Verbatim(_) => return None,
    };
    let [letter, b':' | b'$'] = *drive.as_encoded_bytes() else { return None };
    let rest: PathBuf = path.components().skip(1).collect();
    Some(format!("{}:{}", char::from(letter), path_text(&rest)))
}

/// A mapped drive's real path is on its share, where `cmd.exe` cannot start. So the drive that we started on is put back.
pub fn path_for_programs(folder: &Path) -> PathBuf {
    let on_drive = || {
        network_share(folder)?;
        let start = std::env::current_dir().ok()?;
        let drive = start.ancestors().last()?;
        Some(drive.join(folder.strip_prefix(real_path(drive).ok()?).ok()?))
    };
    on_drive().unwrap_or_else(|| folder.into())
}

pub fn is_personal_name(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name.eq_ignore_ascii_case("AppData")
}

pub fn part_below<'a>(path: &'a Path, folder: &Path) -> Option<Cow<'a, [u8]>> {
    path.strip_prefix(folder).ok().map(path_bytes)
}

pub fn path_bytes(path: &Path) -> Cow<'_, [u8]> {
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    bytes.map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect()
}

/// Only a damaged name is not UTF-8, and it becomes one that no file can have.
pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or("?"))
}

/// Both shells and Windows itself take this form, and it needs no escapes in JSON.
pub fn path_text(path: &Path) -> String {
    path.to_string_lossy().replace('\\', "/")
}
