//! Follows the numbers of a plain table by their position in the line. Its rows may differ in form, as a name with
//! spaces makes them do, so positions are counted from both ends.

use super::column::Column;
use super::fields;
use super::lines::{Line, Lines};

const FROM_START: usize = 24;
const FROM_END: usize = 4;
/// This many lines at each end may be headings or totals.
const MARGIN_LINES: usize = 8;

pub struct Grid<'a> {
    /// Those counted from the start come first.
    columns: Vec<Column<'a, Line<'a>>>,
    /// For each column, whether a row in the body of the table has a word there. That row's fields may be shifted.
    has_gap: Vec<bool>,
    rows: usize,
}

impl<'a> Grid<'a> {
    pub fn read(lines: Lines<'a>) -> Self {
        let width = FROM_START + FROM_END;
        let mut grid =
            Grid { columns: (0..width).map(|_| Column::default()).collect(), has_gap: vec![false; width], rows: 0 };
        let mut values = Vec::new();
        for line in lines.all() {
            values.clear();
            values.extend(fields::split(line.text).map(|place| &line.text[place]));
            grid.rows += usize::from(!values.is_empty());
            let is_in_body = line.number > MARGIN_LINES && line.number + MARGIN_LINES <= lines.count;
            let cells = (0..FROM_START).zip(&values).chain((FROM_START..width).zip(values.iter().rev()));
            for (index, value) in cells {
                if fields::is_word(value) {
                    grid.has_gap[index] |= is_in_body;
                } else {
                    grid.columns[index].add(value, line);
                }
            }
        }
        grid
    }

    /// The columns in which most rows have a quantity.
    pub fn numeric_columns(&self) -> impl Iterator<Item = &Column<'a, Line<'a>>> {
        self.columns.iter().filter(|column| self.is_numeric(column))
    }

    /// The highest value of each column in which no row can be hiding a higher one.
    pub fn highest(&self) -> impl Iterator<Item = (&'a str, Line<'a>)> {
        let whole =
            self.columns.iter().zip(&self.has_gap).filter(|(column, has_gap)| self.is_numeric(column) && !**has_gap);
        whole.filter_map(|(column, _)| column.highest())
    }

    fn is_numeric(&self, column: &Column<Line>) -> bool {
        column.quantities() * 10 > self.rows * 6
    }
}
