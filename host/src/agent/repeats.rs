//! Notices a model that goes in circles. A circle of any length shows in the same way: calls come round again with the
//! results that they had before, and nothing new happens in between.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use anyhow::Result;
use context_language::bail;
use regex::bytes::Regex;

use crate::conversation::{ToolCall, ToolResult};

/// At which repeat the model is warned, and at which the turn stops.
struct Limits {
    warning: u32,
    stop: u32,
}

const WORKING: Limits = Limits { warning: 3, stop: 5 };
/// A model that waits between its checks is polling, which may rightly take long.
const POLLING: Limits = Limits { warning: 100, stop: 120 };

/// What differs between two runs that did the same: times, durations, and the number under which output is stored.
static INCIDENTAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)[0-9][0-9.]* ?(?:ms|s|seconds)\b|[0-9]{2}:[0-9]{2}:[0-9.]+|output:[0-9]+")
        .expect("the pattern is a constant, and tested")
});

/// A failure often names a temporary file, an address or a process as well, which is no progress either.
static INCIDENTAL_IN_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\S*tmp\S*|\w*(?:[0-9]{4}|[0-9][a-zA-Z]|[a-zA-Z][0-9])\w*")
        .expect("the pattern is a constant, and tested")
});

/// The hash of a call together with its result.
type Exchange = u64;

#[derive(Default)]
pub struct Repeats {
    seen: HashSet<Exchange>,
    /// In how many steps each has come up since anything new happened.
    counts: HashMap<Exchange, u32>,
    this_step: HashSet<Exchange>,
    has_waited: bool,
    /// The tool whose call has come round too often.
    stuck_on: Option<String>,
}

impl Repeats {
    /// Counts a result. Gives a warning for the model when one is due. `waits` is whether the call lets time pass.
    pub fn observe(&mut self, call: &ToolCall, result: &ToolResult, waits: bool) -> Option<String> {
        let exchange = exchange(call, result);
        if self.seen.insert(exchange) {
            self.counts = self.this_step.iter().map(|&earlier| (earlier, 1)).collect();
            self.has_waited = false;
            self.stuck_on = None;
        }
        self.has_waited |= waits;
        let count = self.counts.entry(exchange).or_default();
        *count += u32::from(self.this_step.insert(exchange));
        let limits = if self.has_waited { POLLING } else { WORKING };
        if *count >= limits.stop {
            self.stuck_on = Some(call.name.clone());
        }
        let outcome = if result.is_error() { "has failed" } else { "has given the same result" };
        (*count >= limits.warning).then(|| {
            format!(
                "This same call {outcome} {count} times, with nothing new in between. Do something else, or tell the \
                 user why you are stuck. If you are waiting for something, use sleep"
            )
        })
    }

    /// Fails once the model has ignored its warnings.
    pub fn finish_step(&mut self) -> Result<()> {
        self.this_step.clear();
        if let Some(tool) = self.stuck_on.take() {
            bail!(
                "stopped, because the model kept repeating one {tool} call and got nowhere. Tell it what to do instead"
            );
        }
        Ok(())
    }
}

fn exchange(call: &ToolCall, result: &ToolResult) -> Exchange {
    // Arguments that do not parse count as one call, as a reply is never cut at the same byte twice.
    let mut arguments = serde_json::from_str::<serde_json::Value>(&call.arguments).unwrap_or_default();
    arguments.sort_all_objects();
    if let Some(arguments) = arguments.as_object_mut() {
        // A model may word its purpose afresh each time.
        arguments
            .retain(|name, _| call.name != "Bash" || !["description", "intent", "reason"].contains(&name.as_str()));
    }
    let mut hasher = DefaultHasher::new();
    (&call.name, arguments.to_string(), result.is_error()).hash(&mut hasher);
    let text = INCIDENTAL.replace_all(result.text.as_bytes(), b"");
    if result.is_error() {
        INCIDENTAL_IN_FAILURE.replace_all(&text, b"").hash(&mut hasher);
    } else {
        text.hash(&mut hasher);
    }
    for image in &result.images {
        image.base64.hash(&mut hasher);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives the steps at which the first warning and the stop came. Each step is a command and its output.
    fn run(steps: impl Iterator<Item = (String, String)>) -> (Option<usize>, Option<usize>) {
        let mut repeats = Repeats::default();
        let mut warned = None;
        for (step, (command, text)) in (1..).zip(steps).take(150) {
            let call = ToolCall::new("Bash", &serde_json::json!({ "command": command }));
            let result = ToolResult { text, ..ToolResult::default() };
            if repeats.observe(&call, &result, command.starts_with("sleep")).is_some() {
                warned.get_or_insert(step);
            }
            if repeats.finish_step().is_err() {
                return (warned, Some(step));
            }
        }
        (warned, None)
    }

    #[test]
    fn a_circle_of_any_length_is_stopped_after_a_warning() {
        for length in 1..25 {
            let outcome = run((0..).map(|step| (format!("check {}", step % length), format!("done in {step}.5s"))));
            assert_eq!(outcome, (Some(length * 3), Some(length * 5)), "{length}");
        }
    }

    #[test]
    fn progress_and_polling_go_on() {
        let changing = (0..).map(|step| ("status".to_owned(), format!("{step}% done")));
        assert_eq!(run(changing), (None, None));
        let editing =
            (0..).map(|step| (if step % 2 == 0 { format!("edit {step}") } else { "test".into() }, String::new()));
        assert_eq!(run(editing), (None, None));
        let waiting = (0..).map(|_| ("sleep 9; status".to_owned(), "pending".to_owned()));
        assert_eq!(run(waiting), (Some(100), Some(120)));
    }
}
