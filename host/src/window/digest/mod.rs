//! Chooses what the model gets to see of a long output. It goes by content alone.
//!
//! Nothing here keeps data for each line, so the memory that it takes does not grow with the output.

mod column;
mod fields;
mod findings;
mod forms;
mod grid;
mod kind;
mod lines;
mod log;
mod records;
mod selection;
mod signs;
mod table;
mod verdict;

use forms::Forms;
use grid::Grid;
use kind::OutputKind;
use lines::Lines;
pub use records::break_between_records;
use selection::Selection;
pub use signs::is_failure;
pub use verdict::telling_line;

/// How much to keep, and which stages run.
#[derive(Clone)]
pub struct DigestOptions<'a> {
    /// The most that any result may take.
    pub page_bytes: usize,
    /// What a log's digest may spend on lines that are not failures. A table of records may take twice that.
    pub budget_bytes: usize,
    /// A form of line is rare if it is at most this share of the output.
    pub rare_share: f64,
    /// What the call was for. Lines with its words are kept.
    pub intent: &'a str,
    /// Whether the command failed. Its output is then taken for a report, whatever it looks like.
    pub has_failed: bool,
    /// Whether to look for rows whose values stand out.
    pub ranks: bool,
    /// Whether lines of one form are described together.
    pub collapses: bool,
    /// Whether a list of records becomes a table.
    pub compacts: bool,
}

/// What stands for an output, less the line that says where the whole is.
pub enum Reduced {
    Whole,
    /// Its start and its end.
    Page(String),
    Digest(String),
}

/// `None` if the text is not a list of records.
pub fn of_records(text: &str, options: &DigestOptions) -> Option<Reduced> {
    if !options.compacts {
        return None;
    }
    let lines = Lines::new(text);
    let records = records::find(lines)?;
    Some(if_worth_it(table::write(lines, &records, options), text, options))
}

pub fn reduce(text: &str, options: &DigestOptions) -> Reduced {
    let lines = Lines::new(text);
    let kind = kind::of(lines, options.has_failed);
    if kind == OutputKind::Diff {
        return page(text, options.page_bytes);
    }
    let forms = if options.collapses { Forms::learn(lines) } else { Forms::default() };
    let is_noise = match kind {
        OutputKind::Report => true,
        OutputKind::Timed if text.len() > options.page_bytes => true,
        OutputKind::Timed | OutputKind::Unknown => forms.is_mostly_boilerplate(text.len()),
        OutputKind::Source | OutputKind::Diff => false,
    };
    if is_noise {
        return if_worth_it(log::digest_of_report(lines, forms, options), text, options);
    }
    if text.len() <= options.page_bytes {
        return Reduced::Whole;
    }
    let grid = Grid::read(lines);
    if kind == OutputKind::Source && !forms.covers_most(text.len()) && grid.numeric_columns().next().is_none() {
        return page(text, options.page_bytes);
    }
    Reduced::Digest(log::digest_of_data(lines, forms, &grid, options))
}

/// A small saving is not worth the chance of a further call.
fn if_worth_it(digest: String, text: &str, options: &DigestOptions) -> Reduced {
    if digest.len() < text.len() * 2 / 3 || text.len() > options.page_bytes {
        Reduced::Digest(digest)
    } else {
        Reduced::Whole
    }
}

pub fn page(text: &str, bytes: usize) -> Reduced {
    if text.len() <= bytes {
        return Reduced::Whole;
    }
    let mut selection = Selection::new(Lines::new(text));
    selection.take_ends(bytes);
    Reduced::Page(selection.write())
}

#[cfg(test)]
mod tests;
