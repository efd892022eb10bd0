//! Tables, for Markdown and for commands alike.

use super::Line;
use super::line::width_of;
use super::style::{BOLD, DIM, PLAIN};

const GAP: usize = 2;
/// Below this, a column is too narrow to read and each row becomes a short list instead.
const NARROWEST: usize = 10;
const LONGEST_NAME: usize = 36;
const WIDE_SCREEN: usize = 90;

#[derive(Default)]
pub struct Table {
    pub headings: Vec<Line>,
    pub rows: Vec<Vec<Line>>,
    pub right_aligned: Vec<bool>,
}

impl Table {
    pub fn of_texts(headings: &[String], rows: &[Vec<String>]) -> Table {
        let plain = |cells: &[String]| cells.iter().map(|cell| Line::new(PLAIN, cell)).collect();
        Table {
            headings: plain(headings),
            rows: rows.iter().map(|row| plain(row)).collect(),
            right_aligned: Vec::new(),
        }
    }

    /// Long cells wrap within their column, so nothing is cut.
    pub fn lines(&self, width: usize) -> Vec<Line> {
        let Some(widths) = self.column_widths(width) else { return self.as_lists(width) };
        let mut lines = Vec::new();
        if !self.headings.is_empty() {
            lines.extend(self.row(&self.headings, &widths).into_iter().map(|line| line.on(BOLD)));
            let rules: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
            lines.push(Line::new(DIM, rules.join(&" ".repeat(GAP))));
        }
        lines.extend(self.rows.iter().flat_map(|cells| self.row(cells, &widths)));
        lines
    }

    /// Narrows the widest columns until all fit.
    fn column_widths(&self, width: usize) -> Option<Vec<usize>> {
        let mut wanted: Vec<usize> = Vec::new();
        for cells in self.rows.iter().chain([&self.headings]) {
            wanted.resize(wanted.len().max(cells.len()), 1);
            for (most, cell) in wanted.iter_mut().zip(cells) {
                *most = cell.width().max(*most);
            }
        }
        // A column is not narrowed past its longest word, as a name that is cut in two is hard to read.
        let mut floors = vec![NARROWEST; wanted.len()];
        for cells in self.rows.iter().filter(|_| !self.headings.is_empty()) {
            for (floor, cell) in floors.iter_mut().zip(cells) {
                let longest = cell.text().split(' ').map(width_of).max().unwrap_or(0);
                *floor = longest.clamp(*floor, LONGEST_NAME);
            }
        }
        let widest = wanted.iter().copied().max().unwrap_or(0).min(width);
        let fitting = |floors: &[usize]| {
            let capped =
                |cap: usize| wanted.iter().zip(floors).map(|(&column, &floor)| column.min(cap.max(floor))).collect();
            let fits = |widths: &Vec<usize>| {
                widths.iter().map(|column| column + GAP).sum::<usize>() <= width.saturating_add(GAP)
            };
            (0..=widest).rev().map(capped).find(fits)
        };
        // On a wide screen, even cut names read better than lists.
        fitting(&floors).or_else(|| fitting(&vec![NARROWEST; wanted.len()]).filter(|_| width >= WIDE_SCREEN))
    }

    fn row(&self, cells: &[Line], widths: &[usize]) -> Vec<Line> {
        let cells: Vec<_> =
            cells.iter().zip(widths).map(|(cell, &width)| cell.wrapped(width, &Line::default())).collect();
        let line = |index| {
            let mut line = Line::default();
            let mut start = 0;
            for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
                if let Some(piece) = cell.get(index).filter(|piece: &&Line| !piece.is_empty()) {
                    let slack = if self.right_aligned.get(column) == Some(&true) {
                        width.saturating_sub(piece.width())
                    } else {
                        0
                    };
                    line = line.padded(start + slack).join(piece.clone());
                }
                start += width + GAP;
            }
            line
        };
        (0..cells.iter().map(Vec::len).max().unwrap_or(1)).map(line).collect()
    }

    fn as_lists(&self, width: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        for cells in &self.rows {
            lines.extend((!lines.is_empty()).then(Line::default));
            for (column, cell) in cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
                let label = self.headings.get(column).map(|heading| heading.clone().add(PLAIN, ": ").on(BOLD));
                lines.extend(label.unwrap_or_default().join(cell.clone()).wrapped(width, &Line::new(PLAIN, "  ")));
            }
        }
        lines
    }
}
