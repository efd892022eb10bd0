//! Follows the numbers of a plain table by their position in the line. Its rows may differ in form, as a name with
//! spaces makes them do, so positions are counted from both ends.

use super::column::Column;
use super::fields;
use super::lines::{Line, Lines};

const FROM_START: usize = 24;
const FROM_END: usize = 4;

pub struct Grid<'a> {
    /// Those counted from the start come first.
    columns: Vec<Column<'a, Line<'a>>>,
    rows: usize,
}

impl<'a> Grid<'a> {
    pub fn read(lines: Lines<'a>) -> Self {
        let mut grid = Grid { columns: (0..FROM_START + FROM_END).map(|_| Column::default()).collect(), rows: 0 };
        let mut values = Vec::new();
        for line in lines.all() {
            values.clear();
            values.extend(fields::split(line.text).map(|place| &line.text[place]));
            grid.rows += usize::from(!values.is_empty());
            let (from_start, from_end) = grid.columns.split_at_mut(FROM_START);
            let cells = from_start.iter_mut().zip(&values).chain(from_end.iter_mut().zip(values.iter().rev()));
            for (column, value) in cells.filter(|(_, value)| !fields::is_word(value)) {
                column.add(value, line);
            }
        }
        grid
    }

    /// The columns in which most rows have a quantity.
    pub fn numeric_columns(&self) -> impl Iterator<Item = &Column<'a, Line<'a>>> {
        self.columns.iter().filter(|column| column.quantities() * 10 > self.rows * 6)
    }
}
