//! Limits and prices that a plugin ships, for services that do not report them.
//!
//! Each line of a catalogue has, between tabs: the model, its window, its longest answer, whether it
//! sees images, and its prices. Where long prompts cost more, the length at which that starts and those prices follow.
//! Prices are dollars per million tokens of input, output, cache reads and cache writes.

use crate::{Error, ErrorKind, ListedModel, ModelInfo, Reply, Usage};

pub struct Entry {
    pub context_window: u32,
    pub max_output: u32,
    pub accepts_images: bool,
    prices: Vec<f64>,
}

pub fn find(catalogue: &str, model: &str) -> Option<Entry> {
    let mut fields = catalogue.lines().find_map(|line| line.strip_prefix(model)?.strip_prefix('\t'))?.split('\t');
    let context_window = fields.next()?.parse().ok()?;
    let max_output = fields.next()?.parse().ok()?;
    let accepts_images = fields.next()?.parse().ok()?;
    Some(Entry {
        accepts_images,
        context_window,
        max_output,
        prices: fields.map(|field| field.parse().ok()).collect::<Option<_>>()?,
    })
}

/// A model's limits, or cautious ones if it is not in the catalogue.
pub fn describe(catalogue: &str, model: &str) -> ModelInfo {
    let unknown = ModelInfo { context_window: 128_000, max_output: 16_384, accepts_images: false };
    find(catalogue, model).map_or(unknown, |Entry { context_window, max_output, accepts_images, .. }| ModelInfo {
        context_window,
        max_output: max_output.min(context_window / 2).min(64_000),
        accepts_images,
    })
}

/// Gives a reply its cost at list prices.
pub fn priced(catalogue: &str, model: &str, reply: Reply) -> Reply {
    Reply { cost: find(catalogue, model).and_then(|entry| entry.cost(&reply.usage)), ..reply }
}

/// The service's own listing, or the catalogue's models where it has no such route.
pub fn or_shipped(listed: Result<Vec<ListedModel>, Error>, catalogue: &str) -> Result<Vec<ListedModel>, Error> {
    let ids = catalogue.lines().rev().filter_map(|line| Some(line.split_once('\t')?.0));
    listed.or_else(|error| match error.kind {
        ErrorKind::BadRequest if error.message.contains("HTTP 404") => Ok(ids.map(ListedModel::named).collect()),
        _ => Err(error),
    })
}

impl Entry {
    /// What one request cost, in dollars.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        let [input, output, cache_read, cache_write] = match self.prices.split_first_chunk()? {
            (_, [threshold, long @ ..]) if usage.input as f64 > *threshold => long.first_chunk()?,
            (usual, _) => usual,
        };
        let uncached = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let parts = [
            (uncached, input),
            (usage.output, output),
            (usage.cache_read, cache_read),
            (usage.cache_write, cache_write),
        ];
        Some(parts.iter().map(|&(tokens, price)| tokens as f64 * price / 1e6).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_tokens_and_long_prompts_have_their_own_prices() {
        let catalogue =
            "# note\nbig-2\t1\t1\ttrue\t9\t9\t9\t9\nbig\t9000000\t64\ttrue\t2\t10\t0.5\t4\t3000000\t4\t20\t1\t8\n";
        let cost = |input| {
            let usage = Usage { input, output: 1_000_000, cache_read: 1_000_000, cache_write: 1_000_000 };
            find(catalogue, "big").unwrap().cost(&usage)
        };
        assert_eq!([cost(3_000_000), cost(4_000_000)], [Some(16.5), Some(37.0)]);
        assert!(find(catalogue, "bi").is_none());
    }
}
