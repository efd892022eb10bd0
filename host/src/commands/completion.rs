//! What can come next in a slash command, read off its definition.

use clap::{Arg, CommandFactory};

use super::{Choice, Context, Slash, conversations};

fn candidate(value: impl Into<String>, description: Option<impl ToString>) -> Choice {
    Choice { label: value.into(), note: description.map(|text| text.to_string()).unwrap_or_default() }
}

/// The candidates for the last word of `line`, which may be empty.
pub fn complete(line: &str, context: &Context) -> Vec<Choice> {
    let (before, word) = line.rsplit_once(' ').unwrap_or(("", line));
    let mut all = Slash::command();
    all.build();
    let names = |prefix: &str| {
        all.get_subcommands()
            .map(|command| candidate(format!("{prefix}{}", command.get_name()), command.get_about()))
            .collect()
    };
    let earlier: Vec<&str> = before.split_whitespace().collect();
    let mut candidates: Vec<Choice> = match earlier.split_first() {
        None => names("/"),
        Some((name, given)) => {
            let Some(command) = all.find_subcommand(name.trim_start_matches('/')) else { return Vec::new() };
            if word.starts_with('-') {
                let flags = command
                    .get_arguments()
                    .filter_map(|flag| Some(candidate(format!("--{}", flag.get_long()?), flag.get_help())));
                flags.filter(|flag| flag.label != "--help" && !given.contains(&flag.label.as_str())).collect()
            } else if command.has_subcommands() && given.is_empty() {
                command.get_subcommands().map(|action| candidate(action.get_name(), action.get_about())).collect()
            } else {
                let Some(argument) = expected(command, given) else { return Vec::new() };
                match (argument.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()), given) {
                    (Some("COMMAND"), _) => names(""),
                    (Some("ID"), _) => {
                        let summaries = conversations::all(context).unwrap_or_default();
                        summaries.iter().map(|summary| candidate(summary.short_id(), Some(&summary.title))).collect()
                    }
                    (Some("VALUE"), ["provider"]) => {
                        context.engine.providers.listed().map(|(name, about)| candidate(name, Some(about))).collect()
                    }
                    _ => argument
                        .get_possible_values()
                        .iter()
                        .map(|value| candidate(value.get_name(), value.get_help()))
                        .collect(),
                }
            }
        }
    };
    let word = word.to_lowercase();
    candidates.retain(|candidate| candidate.label.to_lowercase().starts_with(&word));
    candidates
}

/// The argument that the next word would be the value of.
fn expected<'a>(command: &'a clap::Command, given: &[&str]) -> Option<&'a Arg> {
    let (mut positionals, mut awaited) = (0, None);
    for word in given {
        match word.strip_prefix("--") {
            Some(long) => {
                awaited = command
                    .get_arguments()
                    .find(|flag| flag.get_long() == Some(long) && flag.get_action().takes_values())
            }
            None => positionals += usize::from(awaited.take().is_none()),
        }
    }
    awaited.or(command.get_positionals().nth(positionals))
}
