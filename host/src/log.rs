//! The log for diagnosis, which is off unless it is asked for. It holds what the program did and which errors it passed
//! over, but no prompts, replies or files. Each line is masked before it is written.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, message};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::sys;

const KEPT_LOGS: usize = 10;
/// A log stops growing at this length.
const MOST_BYTES: usize = 16 << 20;
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

static WRITER: OnceLock<Sender<Message>> = OnceLock::new();

enum Message {
    Line(String),
    /// It is answered once all lines before it are written.
    Flush(Sender<()>),
}

/// Masking reads the store, whose lock the code that logs may hold. So lines are handed to a thread of their own.
struct Handover;

impl Write for Handover {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = Message::Line(String::from_utf8_lossy(bytes).into());
        WRITER.get().and_then(|writer| writer.send(line).ok()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts this process's log in `folder`, and gives its path.
pub fn start(folder: &Path, mask: impl Fn(&str) -> String + Send + 'static) -> Result<PathBuf> {
    let path = folder.join(format!("{}-{}.log", jiff::Timestamp::now().strftime("%F-%H%M%S%.3f"), std::process::id()));
    let create = || {
        sys::create_private_dir(folder)?;
        sys::create_private_file(&path)?;
        File::options().append(true).open(&path)
    };
    let file = create().with_context(|| message!("cannot create the log {}", path.display()))?;
    let (sender, messages) = channel();
    std::thread::Builder::new().spawn(move || write_lines(file, &messages, mask))?;
    WRITER.get_or_init(|| sender);
    // Libraries log their requests, tokens and all, so only our own lines are kept.
    let own_lines = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::DEBUG);
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Handover);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(own_lines))?;
    for old in logs_in(folder).iter().rev().skip(KEPT_LOGS) {
        fs::remove_file(old).or_log("deleting an old log");
    }
    Ok(path)
}

fn write_lines(mut file: File, messages: &Receiver<Message>, mask: impl Fn(&str) -> String) -> io::Result<()> {
    let mut written = 0;
    for message in messages {
        match message {
            Message::Line(line) if written < MOST_BYTES => {
                written += line.len();
                file.write_all(mask(&line).as_bytes())?;
            }
            Message::Line(_) => {}
            Message::Flush(done) => drop(done.send(())),
        }
    }
    Ok(())
}

/// Waits until all that has been logged is in the file.
pub fn flush() {
    let (done, flushed) = channel();
    if WRITER.get().is_some_and(|writer| writer.send(Message::Flush(done)).is_ok()) {
        flushed.recv_timeout(FLUSH_PATIENCE).ok();
    }
}

/// The logs in a folder, oldest first.
pub fn logs_in(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut logs: Vec<_> = files.filter(|path| path.extension().is_some_and(|ending| ending == "log")).collect();
    logs.sort();
    logs
}

/// For an error that must not stop the work.
pub trait OrLog {
    /// `doing` names what failed, as in "deleting an old log".
    fn or_log(self, doing: &str);
}

impl<T, E: Display> OrLog for Result<T, E> {
    #[track_caller]
    fn or_log(self, doing: &str) {
        if let Err(error) = self {
            tracing::warn!(at = %std::panic::Location::caller(), "{doing} failed: {error:#}");
        }
    }
}
