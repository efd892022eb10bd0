//! What can come next in a slash command, read off its definition.

use clap::{Arg, CommandFactory};
use context_language::{looked_up, tr};

use super::{Choice, Context, Slash, conversations, teams, translated};
use crate::conversation::text::shorten;

fn candidate(value: impl Into<String>, description: Option<impl ToString>) -> Choice {
    Choice { label: value.into(), note: description.map(|text| text.to_string()).unwrap_or_default() }
}

/// The candidates for the last word of `line`, which may be empty.
pub fn complete(line: &str, context: &Context) -> Vec<Choice> {
    let (before, word) = line.rsplit_once(' ').unwrap_or(("", line));
    let mut all = Slash::command();
    all.build();
    let earlier: Vec<&str> = before.split_whitespace().collect();
    let mut candidates = match earlier.split_first() {
        None => {
            let prompts = context
                .engine
                .library()
                .prompts()
                .items
                .into_iter()
                .filter(|prompt| all.find_subcommand(&prompt.name).is_none());
            let prompts =
                prompts.map(|prompt| candidate(format!("/{}", prompt.name), Some(shorten(&prompt.description, 80))));
            let remote = context.engine.services.mcp.servers().into_iter().flat_map(|server| {
                let known = server.catalogue().unwrap_or_default();
                known
                    .prompts
                    .iter()
                    .map(|prompt| {
                        candidate(format!("/{}", server.command_for(prompt)), Some(shorten(&prompt.description, 80)))
                    })
                    .collect::<Vec<_>>()
            });
            names(&all, "/").into_iter().chain(prompts).chain(remote).collect()
        }
        Some((name, mut given)) => {
            let Some(mut command) = all.find_subcommand(name.trim_start_matches('/')) else { return Vec::new() };
            while let Some(action) = given.first().and_then(|name| command.find_subcommand(name)) {
                command = action;
                given = &given[1..];
            }
            if word.starts_with('-') {
                let flags = command.get_arguments().filter_map(|flag| {
                    Some(candidate(format!("--{}", flag.get_long()?), Some(translated(flag.get_help()))))
                });
                flags.filter(|flag| flag.label != "--help" && !given.contains(&flag.label.as_str())).collect()
            } else if command.has_subcommands() && given.is_empty() {
                names(command, "")
            } else {
                let Some(argument) = expected(command, given) else { return Vec::new() };
                match argument.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()) {
                    Some("COMMAND") => names(&all, ""),
                    Some(kind) if argument.get_possible_values().is_empty() => values(kind, given, context)
                        .or_else(|| teams::values(kind, given, word, context))
                        .unwrap_or_default(),
                    _ => argument
                        .get_possible_values()
                        .iter()
                        .map(|value| candidate(value.get_name(), Some(translated(value.get_help()))))
                        .collect(),
                }
            }
        }
    };
    let word = word.to_lowercase();
    candidates.retain(|candidate| candidate.label.to_lowercase().starts_with(&word));
    // Enter takes the first, and `/team` must not become `/team-auto`.
    candidates.sort_by_key(|candidate| candidate.label.to_lowercase() != word);
    candidates
}

fn names(parent: &clap::Command, prefix: &str) -> Vec<Choice> {
    parent
        .get_subcommands()
        .map(|command| candidate(format!("{prefix}{}", command.get_name()), Some(translated(command.get_about()))))
        .collect()
}

/// The things that exist of the kind that an argument's value is named for.
fn values(kind: &str, given: &[&str], context: &Context) -> Option<Vec<Choice>> {
    let providers = context.engine.host.providers();
    let provider = || {
        let named = given.iter().find_map(|word| providers.manifest(word).ok());
        named.or_else(|| providers.manifest(&context.profile_if_any().ok()??.provider).ok())
    };
    let plain = |value: &String| candidate(value, None::<&str>);
    Some(match (kind, given) {
        ("ID", _) => conversations::all(context)
            .ok()?
            .iter()
            .map(|summary| candidate(summary.short_id(), Some(&summary.title)))
            .collect(),
        ("PROVIDER", _) => providers
            .manifests()
            .map(|manifest| candidate(&manifest.name, Some(looked_up(&manifest.description))))
            .collect(),
        ("CHANGE", [_]) => vec![
            candidate("profile", Some(tr!("Use or create a profile"))),
            candidate("clear", Some(tr!("Return to the usual address"))),
        ],
        ("PROFILE", _) | ("CHANGE", [_, "profile"]) => {
            let name = &provider()?.name;
            let profiles = providers.profiles().ok()?;
            profiles
                .iter()
                .filter(|profile| profile.provider == *name)
                .map(|profile| candidate(&profile.name, profile.model.as_ref()))
                .collect()
        }
        ("PROVIDER/PROFILE", _) => providers
            .profiles()
            .ok()?
            .iter()
            .map(|profile| candidate(profile.to_string(), profile.model.as_ref()))
            .collect(),
        ("MODEL", [] | ["--effort", _]) => {
            context.model?.account.known_models().iter().map(|model| plain(&model.id)).collect()
        }
        ("MEMORY", _) => {
            let latest = context.engine.library().recall("", 100).ok()?;
            latest.iter().filter_map(|memory| Some(candidate(memory.id?.to_string(), Some(&memory.title)))).collect()
        }
        ("WORK", _) => context
            .engine
            .library()
            .unfinished_work()
            .iter()
            .map(|work| candidate(&work.name, Some(work.goal())))
            .collect(),
        ("CONTEXT_PROFILE", _) => context.engine.context_profile.folders.list().ok()?.keys().map(plain).collect(),
        ("SERVER", _) => context.engine.services.mcp.servers().iter().map(|server| plain(&server.entry.name)).collect(),
        ("PLUGIN", _) => context.engine.host.plugins.entries().ok()?.iter().map(|entry| plain(&entry.name)).collect(),
        ("BRIDGE", _) => context.bridges.plugins().iter().map(|plugin| plain(&plugin.manifest.name)).collect(),
        ("EFFORT", _) => provider()?.spec.efforts.iter().map(plain).collect(),
        _ => return None,
    })
}

/// The argument that the next word would be the value of.
fn expected<'a>(command: &'a clap::Command, given: &[&str]) -> Option<&'a Arg> {
    let mut positionals = 0;
    let mut awaited = None;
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
    let repeating =
        command.get_positionals().last().filter(|last| matches!(last.get_action(), clap::ArgAction::Append));
    awaited.or(command.get_positionals().nth(positionals)).or(repeating)
}
