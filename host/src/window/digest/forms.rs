//! Finds the forms of line that an output repeats with other values. This is the Drain method of mining log templates:
//! a line joins the most similar form with as many fields, and each field in which they differ becomes a variable.

use std::cmp::Reverse;
use std::ops::Range;

use super::column::Column;
use super::fields::{self, MOST_FIELDS};
use super::lines::{Line, Lines};
use crate::conversation::text::shorten;

/// Of each number of fields. It bounds the work for each line.
const MOST_FORMS: usize = 48;
/// Fewer lines than this are no pattern.
const SMALLEST_FORM: usize = 4;
/// The commonest forms have their values followed, up to this many columns in all.
const MOST_COLUMNS: usize = 800;
const DESCRIPTION_CHARACTERS: usize = 500;

pub struct Forms<'a> {
    /// By their number of fields.
    groups: Vec<Vec<Form<'a>>>,
}

pub struct Form<'a> {
    /// The shape of each field, or `None` for a variable one.
    shapes: Vec<Option<u32>>,
    pub first: Line<'a>,
    pub count: usize,
    pub bytes: usize,
    /// It is empty if the form's values are not followed.
    pub columns: Vec<Column<'a, Line<'a>>>,
}

/// A line's fields. One value serves for all lines, so that a line costs no allocation.
#[derive(Default)]
struct Fields<'a> {
    line: &'a str,
    places: Vec<Range<usize>>,
    shapes: Vec<u32>,
}

impl<'a> Fields<'a> {
    fn read(&mut self, line: &'a str) {
        if line == self.line {
            return;
        }
        self.line = line;
        self.places.clear();
        self.places.extend(fields::split(line));
        self.shapes.clear();
        self.shapes.extend(self.places.iter().map(|place| fields::shape(&line[place.clone()])));
    }

    fn texts(&self) -> impl Iterator<Item = &'a str> {
        self.places.iter().map(|place| &self.line[place.clone()])
    }
}

impl Default for Forms<'_> {
    fn default() -> Self {
        Forms { groups: (0..=MOST_FIELDS).map(|_| Vec::new()).collect() }
    }
}

impl<'a> Forms<'a> {
    pub fn learn(lines: Lines<'a>) -> Self {
        let mut forms = Forms::default();
        let mut fields = Fields::default();
        for line in lines.all() {
            fields.read(line.text);
            if !fields.shapes.is_empty() {
                add_to_group(&mut forms.groups[fields.shapes.len()], line, &fields);
            }
        }
        for group in &mut forms.groups {
            group.retain(|form| form.count >= SMALLEST_FORM);
            // A line may fit several forms, and belongs to the most specific.
            group.sort_by_key(|form| form.shapes.iter().filter(|shape| shape.is_none()).count());
        }
        forms
    }

    /// Goes through the lines again, now that the forms are known, to count them exactly and to follow their values.
    /// `each` gets every line that has a field, with about how many lines its form has.
    pub fn measure(&mut self, lines: Lines<'a>, mut each: impl FnMut(Line<'a>, Option<usize>)) {
        let mut commonest: Vec<_> = self.groups.iter_mut().flatten().collect();
        commonest.sort_by_key(|form| Reverse(form.count));
        let mut room = MOST_COLUMNS;
        for form in commonest {
            if let Some(left) = room.checked_sub(form.shapes.len()) {
                room = left;
                form.columns.resize_with(form.shapes.len(), Column::default);
            }
        }
        let learnt: Vec<Vec<usize>> = (self.groups.iter_mut())
            .map(|group| group.iter_mut().map(|form| std::mem::take(&mut form.count)).collect())
            .collect();
        let mut fields = Fields::default();
        for line in lines.all() {
            fields.read(line.text);
            let width = fields.shapes.len();
            let index = self.groups[width].iter().position(|form| form.fits(&fields.shapes));
            if let Some(index) = index {
                self.groups[width][index].add(line, &fields);
            }
            if width > 0 {
                each(line, index.map(|index| learnt[width][index]));
            }
        }
    }

    /// The commonest comes first.
    pub fn all(&self) -> Vec<&Form<'a>> {
        let mut forms: Vec<_> = self.groups.iter().flatten().filter(|form| form.count > 0).collect();
        forms.sort_by_key(|form| Reverse(form.count));
        forms
    }

    pub fn of(&self, line: &str) -> Option<&Form<'a>> {
        let mut fields = Fields::default();
        fields.read(line);
        self.groups[fields.shapes.len()].iter().find(|form| form.fits(&fields.shapes))
    }

    /// Whether a few forms make up most of a text, as they do in a table or a log.
    pub fn covers_most(&self, text_bytes: usize) -> bool {
        self.all().iter().take(8).map(|form| form.bytes).sum::<usize>() * 10 > text_bytes * 7
    }

    /// Whether the same words, said over and over, are a good part of a text. In a table the values are.
    pub fn is_mostly_boilerplate(&self, text_bytes: usize) -> bool {
        self.all().iter().map(|form| form.fixed_bytes() * form.count).sum::<usize>() * 2 > text_bytes
    }
}

fn add_to_group<'a>(group: &mut Vec<Form<'a>>, line: Line<'a>, fields: &Fields) {
    let index = group.iter().position(|form| form.fits(&fields.shapes)).or_else(|| widen_nearest(group, fields));
    if let Some(index) = index {
        group[index].count += 1;
        group[index].bytes += line.text.len() + 1;
        return;
    }
    // A routine may begin late in the output, so the oldest form that has not caught on makes room.
    if group.len() == MOST_FORMS {
        let Some(weakest) = group.iter().position(|form| form.count < SMALLEST_FORM) else { return };
        group.remove(weakest);
    }
    let shapes = fields.shapes.iter().copied().map(Some).collect();
    group.push(Form { shapes, first: line, count: 1, bytes: line.text.len() + 1, columns: Vec::new() });
}

/// Makes the most similar form fit a line, if they have enough in common. Times and numbers are in most lines, so only
/// words count for that.
fn widen_nearest(group: &mut [Form], fields: &Fields) -> Option<usize> {
    let words = fields.texts().filter(|field| fields::is_word(field)).count();
    let most_variables = (words / 2).max(1).min(fields.shapes.len() - 1);
    let variables =
        |form: &Form| form.shapes.iter().zip(&fields.shapes).filter(|(own, new)| **own != Some(**new)).count();
    let (fewest, index) = group.iter().map(variables).zip(0..).min()?;
    if fewest > most_variables {
        return None;
    }
    for (own, new) in group[index].shapes.iter_mut().zip(&fields.shapes) {
        own.take_if(|own| own != new);
    }
    Some(index)
}

impl<'a> Form<'a> {
    fn fits(&self, shapes: &[u32]) -> bool {
        self.shapes.iter().zip(shapes).all(|(own, other)| own.is_none_or(|own| own == *other))
    }

    fn add(&mut self, line: Line<'a>, fields: &Fields<'a>) {
        if self.count == 0 {
            self.first = line;
        }
        self.count += 1;
        for (column, value) in self.columns.iter_mut().zip(fields.texts()) {
            column.add(value, line);
        }
    }

    /// How much of each line is the same words, with a separator after each.
    pub fn fixed_bytes(&self) -> usize {
        let fixed = fields::split(self.first.text).zip(&self.shapes).filter(|(_, shape)| shape.is_some());
        let fixed = fixed.map(|(place, _)| &self.first.text[place]).filter(|field| fields::is_word(field));
        // Numbered names, such as those of files, are a list and not a message.
        let fixed = fixed.filter(|field| self.shapes.len() > 2 || !field.contains(|c: char| c.is_ascii_digit()));
        fixed.map(|field| field.bytes().filter(|byte| !byte.is_ascii_digit()).count() + 1).sum()
    }

    /// Words for the digest on how many lines it has, and which values.
    pub fn note(&self) -> String {
        format!("{} lines have this form: {}", self.count, shorten(&self.describe(), DESCRIPTION_CHARACTERS))
    }

    /// Its first line, with each field that varies replaced by what is known of its values.
    fn describe(&self) -> String {
        let line = self.first.text;
        let mut description = String::new();
        let mut copied = 0;
        for (place, column) in fields::split(line).zip(&self.columns) {
            description += &line[copied..place.start];
            description += &column.describe();
            copied = place.end;
        }
        description += &line[copied..];
        description.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}
