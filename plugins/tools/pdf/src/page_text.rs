//! Turns the glyphs that a page draws into lines of text. A PDF has no spaces or line ends, only positions.

use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::BfString;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
    InterpreterSettings, SoftMask, interpret_page,
};

/// A glyph's own space has this many units to the size of its font. The distances below are in those units.
const EM: f64 = 1000.0;
const WORD_GAP: f64 = 0.15 * EM;
/// A gap as wide as this parts the cells of a table.
const CELL_GAP: f64 = 1.5 * EM;
/// A subscript or a superscript moves less than this.
const LINE_GAP: f64 = 0.7 * EM;
/// Smaller text that is raised by this much is an exponent or a footnote's mark.
const RAISED: f64 = 0.25 * EM;
const SMALLER: f64 = 0.9;
const PARAGRAPH_GAP: f64 = 1.9 * EM;

#[derive(Default)]
struct PageText {
    text: String,
    /// Where the previous glyph stood, and how wide it was.
    previous: Option<(Affine, f64)>,
    /// The place and the code of the first glyph in the previous run.
    start_of_run: Option<(Affine, u32)>,
    has_pictures: bool,
}

/// The text in the order in which it is drawn, which is nearly always the order in which it is read.
pub fn of<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>) -> String {
    let (width, height) = page.render_dimensions();
    let bounds = Rect::new(0.0, 0.0, width.into(), height.into());
    let mut context = Context::new(Affine::IDENTITY, bounds, cache, page.xref(), InterpreterSettings::default());
    let mut device = PageText::default();
    interpret_page(page, &mut context, &mut device);
    let text = device.text.trim();
    if device.has_pictures && !text.is_empty() {
        format!("{text}\n[This page also has pictures, which are not shown]")
    } else {
        text.into()
    }
}

impl PageText {
    fn add(&mut self, glyph: &Glyph, transform: Affine) {
        let width = match glyph {
            Glyph::Outline(glyph) => glyph.advance_width(),
            Glyph::Type3(glyph) => glyph.advance_width(),
        };
        let width = width.map_or(EM / 2.0, f64::from);
        if let Some((previous, previous_width)) = self.previous.replace((transform, width)) {
            // Seen from the previous glyph, rotated and scaled text is like any other.
            let position = previous.inverse() * (transform * Point::ZERO);
            self.separate(position.x - previous_width, position.y.abs());
            let is_smaller = (transform.determinant() / previous.determinant()).abs().sqrt() < SMALLER;
            if is_smaller && (RAISED..LINE_GAP).contains(&position.y) {
                self.text.push('^');
            }
        }
        self.text += &characters(glyph);
    }

    fn separate(&mut self, across: f64, down: f64) {
        let separator = match (across, down) {
            (_, PARAGRAPH_GAP..) => "\n\n",
            (_, LINE_GAP..) => "\n",
            _ if across.abs() >= CELL_GAP => "\t",
            (WORD_GAP.., _) => " ",
            _ => return,
        };
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text += separator;
    }
}

/// A ligature is spelt out, so that a search finds its word.
fn characters(glyph: &Glyph) -> String {
    match glyph.as_unicode() {
        Some(BfString::Char(ligature @ 'ﬀ'..='ﬄ')) => {
            ["ff", "fi", "fl", "ffi", "ffl"][ligature as usize - 'ﬀ' as usize].into()
        }
        Some(BfString::Char(character)) => character.into(),
        Some(BfString::String(text)) => text,
        None => char::REPLACEMENT_CHARACTER.into(),
    }
}

impl<'a> Device<'a> for PageText {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        // Text with an outline is drawn twice in one place.
        let start = run.glyphs().first().map(|glyph| (props.transform * glyph.transform(), glyph.char_code()));
        if std::mem::replace(&mut self.start_of_run, start) == start {
            return;
        }
        for glyph in run.glyphs() {
            self.add(glyph, props.transform * glyph.transform());
        }
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {}

    fn draw_image(&mut self, _: Image<'a, '_>, _: ImageDrawProps<'a>) {
        self.has_pictures = true;
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn pop_clip(&mut self) {}

    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {}

    fn pop_transparency_group(&mut self) {}
}
