//! Limits and prices that a plugin ships, for services that do not report them.
//!
//! Each line of a catalogue has, between tabs: the model, its window, its longest answer, whether it
//! sees images, and its prices. Where long prompts cost more, the length at which that starts and those prices follow.
//! Prices are dollars per million tokens of input, output, cache reads and cache writes.

use crate::{Error, ErrorKind, ListedModel, ModelInfo, Reply, Usage};

const LONGEST_ANSWER: u32 = 64_000;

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

/// A model's limits. One that is newer than the catalogue is taken to have those of the latest in its family, or failing
/// that of its maker's line. Its prices are never guessed.
pub fn limits(catalogue: &str, model: &str) -> Option<ModelInfo> {
    let (family, version) = family_and_version(model);
    let predecessor = || {
        let earlier = ids(catalogue).map(|id| (family_and_version(id), id));
        let earlier = earlier.filter(|((own, own_version), _)| {
            own.first() == family.first() && !own_version.is_empty() && *own_version <= version
        });
        let (_, id) = earlier.max_by_key(|((own, own_version), _)| (*own == family, own_version.clone()))?;
        find(catalogue, id)
    };
    let Entry { context_window, max_output, accepts_images, .. } = find(catalogue, model).or_else(predecessor)?;
    Some(ModelInfo {
        context_window,
        max_output: max_output.min(context_window / 2).min(LONGEST_ANSWER),
        accepts_images,
    })
}

/// The words of a name, and the numbers of its version. A date ends the version.
fn family_and_version(model: &str) -> (Vec<&str>, Vec<u8>) {
    let words = model.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let numbers = model.split(|c: char| !c.is_ascii_digit()).filter(|number| !number.is_empty());
    (words.collect(), numbers.map_while(|number| number.parse().ok().filter(|_| number.len() <= 2)).collect())
}

/// The last in the catalogue comes first, which is mostly the newest.
pub fn ids(catalogue: &str) -> impl Iterator<Item = &str> {
    catalogue.lines().rev().filter_map(|line| Some(line.split_once('\t')?.0))
}

/// A model's limits, or cautious ones if nothing is known of its family.
pub fn describe(catalogue: &str, model: &str) -> ModelInfo {
    limits(catalogue, model).unwrap_or(ModelInfo { context_window: 128_000, max_output: 16_384, accepts_images: false })
}

/// Gives a reply its cost at list prices.
pub fn priced(catalogue: &str, model: &str, reply: Reply) -> Reply {
    Reply { cost: find(catalogue, model).and_then(|entry| entry.cost(&reply.usage)), ..reply }
}

/// The service's own listing, or the catalogue's models where it has no such route.
pub fn or_shipped(listed: Result<Vec<ListedModel>, Error>, catalogue: &str) -> Result<Vec<ListedModel>, Error> {
    listed.or_else(|error| match error.kind {
        ErrorKind::BadRequest if error.message.contains("HTTP 404") => {
            Ok(ids(catalogue).map(ListedModel::named).collect())
        }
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
    fn a_newer_model_has_the_limits_of_its_family() {
        let catalogue = "a-big-4-5\t200\t9\ttrue\na-big-5\t1000\t9\ttrue\na-small-4-5-20251001\t100\t9\ttrue\n";
        let cases = [
            ("a-big-6", Some(1000)),
            ("a-big-4-7", Some(200)),
            ("a-small-7.1", Some(100)),
            ("a-new-6", Some(1000)),
            ("a-big-3", None),
            ("b-big-6", None),
        ];
        for (model, window) in cases {
            assert_eq!(limits(catalogue, model).map(|info| info.context_window), window, "{model}");
        }
    }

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
