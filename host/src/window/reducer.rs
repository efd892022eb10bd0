//! Output is reduced once, as it enters: masked, stored whole, and given to the model as a digest or a page.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;

use super::digest::{self, DigestOptions, Reduced};
use super::profile::{ActiveProfile, Density};
use crate::access::KnownSecrets;
use crate::conversation::text::with_line_breaks;
use crate::store::outputs::{Outputs, StoredOutput};

/// Up to this much passes untouched.
const WHOLE_BYTES: usize = 16 * 1024;
/// A result may take this much, however small the window is.
const SMALLEST_PAGE_BYTES: usize = 4096;
/// The most text that one call returns, where the window allows.
const PAGE_BYTES: usize = 50_000;
const OUTPUT_PAGE_BYTES: usize = 30_000;
/// A stored line is broken at this length, so that all of it can be fetched by line.
const LONGEST_LINE: usize = 4000;

/// One agent's way into the store of outputs.
pub struct Reducer {
    pub outputs: Arc<Outputs>,
    pub profile: Arc<ActiveProfile>,
    pub lineage: String,
    pub secrets: Arc<KnownSecrets>,
    /// The window of the model in use, in tokens.
    window: AtomicUsize,
}

/// Where an output came from, and what it was wanted for.
#[derive(Clone, Default)]
pub struct OutputOrigin {
    pub tool: &'static str,
    pub label: String,
    pub intent: String,
    /// It is paged whatever it looks like.
    pub is_verbatim: bool,
    pub has_failed: bool,
}

impl Reducer {
    pub fn new(
        outputs: Arc<Outputs>,
        profile: Arc<ActiveProfile>,
        lineage: String,
        secrets: Arc<KnownSecrets>,
    ) -> Self {
        Reducer { outputs, profile, lineage, secrets, window: usize::MAX.into() }
    }

    pub fn fit(&self, window: u32) {
        self.window.store(window as usize, Ordering::Relaxed);
    }

    /// No result takes more than about a sixth of the window.
    pub fn within_window(&self, bytes: usize) -> usize {
        bytes.min((self.window.load(Ordering::Relaxed) / 3 * 2).max(SMALLEST_PAGE_BYTES))
    }

    pub fn page_bytes(&self) -> usize {
        self.within_window(PAGE_BYTES)
    }

    /// What the model gets of an output. If that is not all of it, its first line says where the rest is.
    pub async fn reduce_output(self: &Arc<Self>, text: String, origin: OutputOrigin) -> Result<String> {
        if text.len() <= self.within_window(WHOLE_BYTES) {
            return Ok(self.masked(text));
        }
        let reducer = self.clone();
        Ok(tokio::task::spawn_blocking(move || reducer.reduce(reducer.masked(text), &origin)).await?)
    }

    /// Masking comes before any line is cut or broken, as half a secret would no longer be recognised.
    fn masked(&self, mut text: String) -> String {
        self.secrets.masker().mask_in_place(&mut text);
        text
    }

    fn reduce(&self, text: String, origin: &OutputOrigin) -> String {
        let profile = self.profile.get();
        let page_bytes = self.within_window(if origin.is_verbatim { PAGE_BYTES } else { OUTPUT_PAGE_BYTES });
        let options = DigestOptions {
            page_bytes,
            budget_bytes: match profile.compression.output_density {
                Density::Normal => 8000,
                Density::Terse => 3000,
                Density::Ultra => 1200,
            }
            .min(page_bytes / 3),
            // The usual threshold keeps a kind of line that is up to 0.3% of the output.
            rare_share: (0.003 * 10f64.powf((0.3 - profile.compression.entropy_threshold) * 4.0)).min(0.05),
            intent: if profile.pipeline.intent { &origin.intent } else { "" },
            has_failed: origin.has_failed,
            ranks: profile.pipeline.relevance,
            collapses: profile.pipeline.compression,
            compacts: profile.pipeline.translation,
        };
        let original = (text.len() <= page_bytes).then(|| text.clone());
        let mut text = if origin.is_verbatim { text } else { digest::break_between_records(text) };
        // Breaking a line would spoil a record, so records are read first.
        let of_records = (!origin.is_verbatim).then(|| digest::of_records(&text, &options)).flatten();
        if of_records.is_none() {
            text = with_bounded_lines(text);
        }
        let reduce = || match of_records {
            Some(reduced) => reduced,
            None if origin.is_verbatim => digest::page(&text, page_bytes),
            None => digest::reduce(&text, &options),
        };
        let store = || {
            self.store(
                StoredOutput { kind: origin.tool.into(), label: origin.label.clone(), ..StoredOutput::default() },
                &text,
            )
        };
        // What cannot pass whole is stored while it is being reduced.
        let (reduced, stored) = std::thread::scope(|scope| {
            let storing = original.is_none().then(|| scope.spawn(store));
            (reduce(), storing.and_then(|storing| storing.join().ok()))
        });
        let (noun, shown) = match reduced {
            Reduced::Whole => return original.unwrap_or(text),
            Reduced::Page(page) => ("Part", page),
            Reduced::Digest(digest) => ("Digest", digest),
        };
        match stored.unwrap_or_else(store) {
            Ok(source) => {
                self.outputs.note_shown(source.id, shown.len());
                format!("[{noun} of {}. Read or Grep that path for the lines left out]\n{shown}", source.handle())
            }
            Err(error) => format!("[{noun} only. The rest was not kept: {error:#}]\n{shown}"),
        }
    }

    /// Stores a text for searches, and shows none of it.
    pub fn index(&self, about: StoredOutput, text: String) -> Result<StoredOutput> {
        self.store(about, &with_bounded_lines(self.masked(text)))
    }

    fn store(&self, about: StoredOutput, text: &str) -> Result<StoredOutput> {
        self.outputs.add(StoredOutput { lineage: self.lineage.clone(), ..about }, text)
    }

    /// What a search covers: this conversation's outputs, and all that was indexed or fetched in the project.
    pub fn searchable(&self) -> Result<Vec<StoredOutput>> {
        let mut sources = self.outputs.sources()?;
        sources.retain(|source| source.lineage == self.lineage || source.is_document());
        Ok(sources)
    }
}

fn with_bounded_lines(text: String) -> String {
    let mut breaks = Vec::new();
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
        while end - start > LONGEST_LINE {
            start = text.floor_char_boundary(start + LONGEST_LINE);
            breaks.push(start);
        }
        start = end + 1;
    }
    with_line_breaks(text, &breaks)
}
