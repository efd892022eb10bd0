//! A picture on the clipboard. A terminal cannot paste one, so the desktop's own program is asked for it.

use std::process::Stdio;
use std::time::Duration;

use context_language::{Phrase, phrase};
use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(3);

/// Each is a program and its arguments, and prints the picture as a PNG.
const READERS: &[(&str, &[&str])] = cfg_select! {
    target_os = "macos" => &[(
        "sh",
        &["-c", "osascript -e 'the clipboard as «class PNGf»' | sed 's/^«data PNGf//; s/»$//' | xxd -r -p"],
    )],
    windows => &[(
        "powershell",
        &[
            "-NoProfile",
            "-Command",
            "$png = [IO.MemoryStream]::new(); (Get-Clipboard -Format Image).Save($png, 'Png'); \
             $png.WriteTo([Console]::OpenStandardOutput())",
        ],
    )],
    _ => &[
        ("wl-paste", &["--no-newline", "--type", "image/png"]),
        ("xclip", &["-selection", "clipboard", "-target", "image/png", "-out"]),
    ],
};

/// What to tell a user who has none.
pub const ADVICE: Phrase = if cfg!(any(target_os = "macos", windows)) {
    phrase!("Copy one, or drag its file here")
} else {
    phrase!("That needs wl-paste or xclip. You can also drag its file here")
};

pub async fn picture() -> Option<Vec<u8>> {
    for (program, arguments) in READERS {
        let output = Command::new(program).args(*arguments).stdin(Stdio::null()).kill_on_drop(true).output();
        // Asked for a picture, xclip may give the text that it holds.
        if let Ok(Ok(output)) = tokio::time::timeout(PATIENCE, output).await
            && output.stdout.starts_with(b"\x89PNG")
        {
            return Some(output.stdout);
        }
    }
    None
}
