//! A picture on the clipboard. A terminal cannot paste one, so the desktop's own program is asked for it.

use std::process::Stdio;
use std::time::Duration;

use context_language::{Phrase, phrase};
use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(3);

/// Each prints the picture as a PNG.
const READERS: &[&str] = if cfg!(target_os = "macos") {
    &["osascript -e 'the clipboard as «class PNGf»' | sed 's/^«data PNGf//; s/»$//' | xxd -r -p"]
} else {
    &["exec wl-paste --no-newline --type image/png", "exec xclip -selection clipboard -target image/png -out"]
};

/// What to tell a user who has none.
pub const ADVICE: Phrase = if cfg!(target_os = "macos") {
    phrase!("Copy one, or drag its file here")
} else {
    phrase!("That needs wl-paste or xclip. You can also drag its file here")
};

pub async fn picture() -> Option<Vec<u8>> {
    for reader in READERS {
        let output = Command::new("sh").args(["-c", reader]).stdin(Stdio::null()).kill_on_drop(true).output();
        // Asked for a picture, xclip may give the text that it holds.
        if let Ok(Ok(output)) = tokio::time::timeout(PATIENCE, output).await
            && output.stdout.starts_with(b"\x89PNG")
        {
            return Some(output.stdout);
        }
    }
    None
}
