//! Sums up the values that one field has in many rows, in bounded memory, and names the rows that stand out.

use super::fields;

/// A column with more values than this is not counted further, unless one of them prevails.
const MOST_VALUES: usize = 48;
const MOST_SHAPES: usize = 12;
/// Numbers are followed for the first few shapes, and for the first few numbers in each.
const MEASURED_SHAPES: usize = 6;
const MEASURED_NUMBERS: usize = 2;
const ROWS_PER_VALUE: usize = 3;
/// A value is rare if the average one is this many times as common.
const RARITY: f64 = 8.0;
/// How many of the highest numbers are kept, and how many of the lowest.
const EXTREMES: usize = 6;
/// A number stands out at this many standard deviations from the mean of the others.
const DEVIATIONS: f64 = 5.0;
/// The values of a column are listed if that takes no more than this.
const LISTED_BYTES: usize = 160;
/// Values that follow one another and never come back are listed only if they are this few.
const LISTED_IN_SEQUENCE: usize = 6;

/// `Row` is whatever tells the caller's rows apart.
pub struct Column<'a, Row> {
    values: Counts<&'a str, Row>,
    shapes: Counts<u32, Row>,
    /// The first value of each shape that is measured. This and the next are in the order of `shapes`.
    examples: Vec<&'a str>,
    numbers: Vec<Vec<Numbers<'a, Row>>>,
}

/// A row that stands out. The higher its surprise, the more so.
pub struct Outlier<Row> {
    pub row: Row,
    pub surprise: f64,
}

/// A row with one of the highest numbers of a column, or with the lowest.
pub struct Extreme<Row> {
    pub row: Row,
    /// The highest has 0, the lowest 1, the second highest 2, and so on.
    pub rank: usize,
}

impl<Row> Default for Column<'_, Row> {
    fn default() -> Self {
        Column {
            values: Counts::new(MOST_VALUES),
            shapes: Counts::new(MOST_SHAPES),
            examples: Vec::new(),
            numbers: Vec::new(),
        }
    }
}

impl<'a, Row: Copy> Column<'a, Row> {
    pub fn add(&mut self, value: &'a str, row: Row) {
        self.values.add(value, row);
        if self.shapes.has_given_up {
            return;
        }
        let Some(shape) = self.shapes.add(fields::shape(value), row).filter(|&shape| shape < MEASURED_SHAPES) else {
            return;
        };
        if shape == self.numbers.len() {
            self.examples.push(value);
            self.numbers.push(Vec::new());
        }
        let measured = &mut self.numbers[shape];
        for (index, figure) in fields::figures(value).take(MEASURED_NUMBERS).enumerate() {
            measured.resize_with(measured.len().max(index + 1), Numbers::default);
            if let Some(number) = fields::number(figure) {
                measured[index].decimals.add(figure);
                measured[index].add(Sample { number, value, row });
            }
        }
    }

    pub fn outliers(&self) -> Vec<Outlier<Row>> {
        let mut outliers = self.values.rare();
        outliers.extend(self.shapes.rare());
        for numbers in self.measured() {
            outliers.extend(numbers.outliers());
        }
        outliers
    }

    /// Each unit, such as `K` and `M`, has extremes of its own.
    pub fn extremes(&self) -> Vec<Extreme<Row>> {
        let mut extremes = Vec::new();
        for Numbers { spread, .. } in self.quantity_units() {
            let samples = spread.highest.iter().take(1).chain(spread.lowest.first()).chain(&spread.highest[1..]);
            extremes.extend(samples.enumerate().map(|(rank, sample)| Extreme { row: sample.row, rank }));
        }
        extremes
    }

    /// The highest value and its row, if all values can be compared.
    pub fn highest(&self) -> Option<(&'a str, Row)> {
        let highest = self.sole_number().filter(|numbers| !numbers.is_counter())?.spread.highest.first()?;
        Some((highest.value, highest.row))
    }

    /// How many of its values are a single number that is no mere count of the rows.
    pub fn quantities(&self) -> usize {
        self.quantity_units().map(|numbers| numbers.spread.count).sum()
    }

    fn quantity_units(&self) -> impl Iterator<Item = &Numbers<'a, Row>> {
        let single = self.numbers.iter().filter(|numbers| numbers.len() == 1 && !self.shapes.has_given_up).flatten();
        single.filter(|numbers| numbers.spread.count > 0 && !numbers.is_counter())
    }

    /// The value that every row has, if there is one.
    fn constant(&self) -> Option<&'a str> {
        match &self.values.entries[..] {
            [only] => Some(only.key),
            _ => None,
        }
    }

    /// Says which values it has: the only one, a list with counts, a range for each shape, or `<*>` for many.
    pub fn describe(&self) -> String {
        if let Some(value) = self.constant() {
            return value.into();
        }
        let Counts { entries, total, has_returned, .. } = &self.values;
        let counted = |entry: &Entry<&str, Row>| format!("{} ×{}", entry.key, entry.count);
        let listed = entries.iter().map(counted).collect::<Vec<_>>().join(", ");
        if (1..=LISTED_BYTES).contains(&listed.len()) && (*has_returned || entries.len() <= LISTED_IN_SEQUENCE) {
            return format!("<{listed}>");
        }
        let ranges = self.ranges().filter(|ranges| ranges.len() <= LISTED_BYTES).unwrap_or("*".into());
        match entries.iter().find(|entry| entry.count * 2 > *total && entry.key.len() <= LISTED_BYTES) {
            Some(prevailing) => format!("<{ranges}, of which {}>", counted(prevailing)),
            None => format!("<{ranges}>"),
        }
    }

    /// `None` unless the values of each shape are one word, or one number with a unit.
    fn ranges(&self) -> Option<String> {
        let shapes = &self.shapes.entries;
        if shapes.is_empty() || shapes.len() > self.numbers.len() {
            return None;
        }
        let mut ranges = Vec::new();
        for ((shape, numbers), example) in shapes.iter().zip(&self.numbers).zip(&self.examples) {
            let range = match &numbers[..] {
                [] => (*example).to_owned(),
                [Numbers { spread, decimals, .. }] if spread.count == shape.count && !decimals.are_versions() => {
                    let lowest = spread.lowest.first()?.value;
                    let highest = spread.highest.first()?.value;
                    if lowest == highest { lowest.into() } else { format!("{lowest} to {highest}") }
                }
                _ => return None,
            };
            ranges.push(if shapes.len() == 1 { range } else { format!("{range} ×{}", shape.count) });
        }
        Some(ranges.join(", "))
    }

    fn measured(&self) -> impl Iterator<Item = &Numbers<'a, Row>> {
        self.numbers.iter().filter(|_| !self.shapes.has_given_up).flatten()
    }

    /// The numbers of a column in which every value is one number, with the same unit.
    fn sole_number(&self) -> Option<&Numbers<'a, Row>> {
        match &self.numbers.first()?[..] {
            [numbers] if numbers.spread.count == self.values.total && !numbers.decimals.are_versions() => Some(numbers),
            _ => None,
        }
    }
}

/// How often each key occurs, for as long as the keys are few.
struct Counts<Key, Row> {
    entries: Vec<Entry<Key, Row>>,
    capacity: usize,
    total: usize,
    has_given_up: bool,
    latest: usize,
    /// Whether any key has come back after another one. A date or a phase never does.
    has_returned: bool,
}

struct Entry<Key, Row> {
    key: Key,
    count: usize,
    first_rows: Vec<Row>,
}

impl<Key, Row> Counts<Key, Row> {
    fn new(capacity: usize) -> Self {
        Counts { entries: Vec::new(), capacity, total: 0, has_given_up: false, latest: 0, has_returned: false }
    }
}

impl<Key: PartialEq, Row: Copy> Counts<Key, Row> {
    /// Gives the index of the key's entry, if it has one.
    fn add(&mut self, key: Key, row: Row) -> Option<usize> {
        self.total += 1;
        if self.has_given_up {
            return None;
        }
        let index = match self.entries.iter().position(|entry| entry.key == key) {
            Some(index) => {
                self.has_returned |= index != self.latest;
                index
            }
            None if self.entries.len() < self.capacity => {
                self.entries.push(Entry { key, count: 0, first_rows: Vec::new() });
                self.entries.len() - 1
            }
            None => {
                if self.largest_share() < 0.5 {
                    self.has_given_up = true;
                    self.entries = Vec::new();
                }
                return None;
            }
        };
        let entry = &mut self.entries[index];
        entry.count += 1;
        if entry.first_rows.len() < ROWS_PER_VALUE {
            entry.first_rows.push(row);
        }
        self.latest = index;
        Some(index)
    }

    fn largest_share(&self) -> f64 {
        self.entries.iter().map(|entry| entry.count).max().unwrap_or(0) as f64 / self.total as f64
    }

    fn rare(&self) -> Vec<Outlier<Row>> {
        let is_sequence = self.entries.len() > 2 && !self.has_returned;
        let singles = self.entries.iter().filter(|entry| entry.count == 1).count();
        // Where new keys turn up all the time, another one is no surprise.
        let is_open_ended = self.entries.len() == self.capacity || singles > ROWS_PER_VALUE * 2;
        if is_sequence || is_open_ended && self.largest_share() < 0.95 {
            return Vec::new();
        }
        let mut rare = Vec::new();
        for entry in &self.entries {
            let rarity = self.total as f64 / (entry.count * self.entries.len()) as f64;
            if rarity >= RARITY {
                for (earlier, &row) in (1..).zip(&entry.first_rows) {
                    rare.push(Outlier { row, surprise: rarity / f64::from(earlier) });
                }
            }
        }
        rare
    }
}

#[derive(Clone, Copy)]
struct Sample<'a, Row> {
    number: f64,
    value: &'a str,
    row: Row,
}

/// One number of a column, and its steps from row to row. The steps show a break in a trend.
struct Numbers<'a, Row> {
    spread: Spread<'a, Row>,
    steps: Spread<'a, Row>,
    latest: Option<f64>,
    decimals: Decimals,
}

/// What follows the point in a column's figures.
#[derive(Default)]
struct Decimals {
    first_length: Option<usize>,
    lengths_differ: bool,
    has_trailing_zero: bool,
}

impl Decimals {
    fn add(&mut self, figure: &str) {
        if let Some((_, digits)) = figure.split_once('.').filter(|(_, digits)| !digits.contains(',')) {
            self.lengths_differ |= *self.first_length.get_or_insert(digits.len()) != digits.len();
            self.has_trailing_zero |= digits.len() > 1 && digits.ends_with('0');
        }
    }

    /// No program prints both 3.9 and 3.10 as numbers, and versions have another order.
    fn are_versions(&self) -> bool {
        self.lengths_differ && self.has_trailing_zero
    }
}

impl<Row> Default for Numbers<'_, Row> {
    fn default() -> Self {
        Numbers { spread: Spread::default(), steps: Spread::default(), latest: None, decimals: Decimals::default() }
    }
}

impl<'a, Row: Copy> Numbers<'a, Row> {
    fn add(&mut self, sample: Sample<'a, Row>) {
        self.spread.add(sample);
        if let Some(previous) = self.latest.replace(sample.number) {
            self.steps.add(Sample { number: sample.number - previous, ..sample });
        }
    }

    fn is_counter(&self) -> bool {
        let smallest_step = self.steps.lowest.first().map(|step| step.number);
        smallest_step >= Some(0.0) && smallest_step == self.steps.highest.first().map(|step| step.number)
    }

    fn outliers(&self) -> Vec<Outlier<Row>> {
        let outliers: Vec<_> = self.spread.outliers().into_iter().flatten().collect();
        if !outliers.is_empty() {
            return outliers;
        }
        // A counter that starts again and again makes many large steps, and none of them is news.
        self.steps.outliers().into_iter().filter(|side| side.len() < EXTREMES).flatten().collect()
    }
}

/// The extremes of some numbers, and the mean and variance of the others. An extreme must not count for those, or it
/// would hide a lesser one.
struct Spread<'a, Row> {
    count: usize,
    /// Each has its most extreme sample first.
    highest: Vec<Sample<'a, Row>>,
    lowest: Vec<Sample<'a, Row>>,
    ordinary: Moments,
}

/// Welford's running mean and sum of squared deviations.
#[derive(Default)]
struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl<Row> Default for Spread<'_, Row> {
    fn default() -> Self {
        Spread { count: 0, highest: Vec::new(), lowest: Vec::new(), ordinary: Moments::default() }
    }
}

impl<'a, Row: Copy> Spread<'a, Row> {
    fn add(&mut self, sample: Sample<'a, Row>) {
        self.count += 1;
        let from_highest = keep_extreme(&mut self.highest, sample, 1.0);
        let from_lowest = keep_extreme(&mut self.lowest, sample, -1.0);
        let (Some(from_highest), Some(from_lowest)) = (from_highest, from_lowest) else { return };
        // If the sample has become an extreme, the one that it displaced is now ordinary.
        let ordinary = if from_highest == sample.number { from_lowest } else { from_highest };
        let Moments { count, mean, squares } = &mut self.ordinary;
        let distance = ordinary - *mean;
        *count += 1.0;
        *mean += distance / *count;
        *squares += distance * (ordinary - *mean);
    }

    /// Those among the highest, and those among the lowest.
    fn outliers(&self) -> [Vec<Outlier<Row>>; 2] {
        let Moments { count, mean, squares } = self.ordinary;
        // Rounding makes equal steps differ in their last bits.
        let deviation = (squares / count).sqrt().max(mean.abs() * 1e-6).max(1e-9);
        let outlier = |sample: &Sample<Row>| {
            let deviations = (sample.number - mean).abs() / deviation;
            let stands_out = self.count >= 4 * EXTREMES && deviations >= DEVIATIONS;
            stands_out.then(|| Outlier { row: sample.row, surprise: deviations.min(self.count as f64) })
        };
        [&self.highest, &self.lowest].map(|side| side.iter().filter_map(outlier).collect())
    }
}

/// Offers a sample to a list of extremes. Gives the number that the list has no room for, once it is full.
fn keep_extreme<'a, Row>(extremes: &mut Vec<Sample<'a, Row>>, sample: Sample<'a, Row>, direction: f64) -> Option<f64> {
    let place = extremes.iter().rposition(|other| other.number * direction >= sample.number * direction);
    let place = place.map_or(0, |index| index + 1);
    if place == EXTREMES {
        return Some(sample.number);
    }
    let displaced = if extremes.len() == EXTREMES { extremes.pop() } else { None };
    extremes.insert(place, sample);
    displaced.map(|sample| sample.number)
}
