//! The limits that a service reports in a response's headers.

use crate::http::Response;
use crate::{Allowance, Renewal};

/// Reads Anthropic's `anthropic-ratelimit-NAME-PART`, and the `x-ratelimit-PART-NAME` of the others.
pub fn from_headers(response: &Response) -> Vec<Allowance> {
    let allowance = |name: &str| {
        let header = |part| {
            let anthropic = response.header(&format!("anthropic-ratelimit-{name}-{part}"));
            anthropic.or_else(|| response.header(&format!("x-ratelimit-{part}-{name}")))
        };
        let limit: u64 = header("limit")?.parse().ok()?;
        let remaining: u64 = header("remaining")?.parse().ok()?;
        let renewal =
            header("reset").map(|text| milliseconds(text).map_or(Renewal::Date(text.into()), Renewal::AfterMs));
        Some(Allowance::counted(name.replace('-', " "), limit.saturating_sub(remaining) as f64, limit as f64, renewal))
    };
    ["requests", "tokens", "input-tokens", "output-tokens"].into_iter().filter_map(allowance).collect()
}

/// Reads a span such as `6m0s`, `1.5s` or `20ms`.
pub(crate) fn milliseconds(span: &str) -> Option<u64> {
    let units = [("ms", 1.0), ("s", 1e3), ("m", 6e4), ("h", 36e5), ("d", 864e5)];
    let mut rest = span;
    let mut total = 0.0;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c: char| c.is_ascii_alphabetic())?);
        let (unit, scale) = units.iter().find(|(unit, _)| tail.starts_with(unit))?;
        total += number.parse::<f64>().ok()? * scale;
        rest = &tail[unit.len()..];
    }
    (!span.is_empty()).then_some(total as u64)
}
