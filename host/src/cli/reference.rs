//! Checks `docs/commands.md` against the commands' definitions. With CONTEXT_WRITE_DOCS set, it rewrites the page.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory};

use super::Arguments;
use crate::commands::Slash;

const OPENING: &str = "# Commands\n\nThis page is generated from the commands' definitions, by `CONTEXT_WRITE_DOCS=1 scripts/test reference`.\n\
                       `context NAME` in a shell is also `/NAME` in the REPL, unless only one form is given.\n";

fn spelled(argument: &Arg) -> String {
    let names =
        argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect::<Vec<_>>().join("\\|");
    let name =
        argument.get_value_names().map_or(argument.get_id().as_str().to_uppercase(), |names| names[0].to_string());
    let value = if names.is_empty() || names.len() > 60 { name } else { names };
    let value = if argument.is_positional() && argument.get_num_args().is_some_and(|range| range.max_values() > 1) {
        value + "..."
    } else {
        value
    };
    match (argument.get_long(), argument.get_action().takes_values()) {
        (Some(flag), true) => format!("--{flag} {value}"),
        (Some(flag), false) => format!("--{flag}"),
        (None, _) => value,
    }
}

fn rows(command: &Command, path: &str, page: &mut String) {
    let arguments: Vec<_> =
        command.get_arguments().filter(|argument| !argument.is_hide_set() && argument.get_id() != "help").collect();
    let positional = arguments.iter().filter(|argument| argument.is_positional());
    let bracketed = |argument: &&Arg| {
        if argument.is_required_set() { format!(" {}", spelled(argument)) } else { format!(" [{}]", spelled(argument)) }
    };
    let usage = format!("{path}{}", positional.map(bracketed).collect::<String>());
    let about = command.get_about().unwrap_or_else(|| panic!("{path} has no description"));
    let explained = arguments.iter().filter_map(|argument| {
        Some(format!("<br>`{}`: {}", spelled(argument), argument.get_help()?.to_string().replace('|', "\\|")))
    });
    writeln!(page, "| `{usage}` | {about}{} |", explained.collect::<String>()).unwrap();
    if path != "context" {
        for action in command.get_subcommands().filter(|action| !action.is_hide_set() && action.get_name() != "help") {
            rows(action, &format!("{usage} {}", action.get_name()), page);
        }
    }
}

#[test]
fn the_command_reference_is_current() {
    let mut shell = Arguments::command();
    let mut slash = Slash::command();
    let mut page = String::from(OPENING);
    shell.build();
    slash.build();
    let in_shell =
        shell.get_subcommands().filter(|command| command.get_name() != "help").map(|command| (command, "context "));
    let only_in_repl = slash
        .get_subcommands()
        .filter(|command| command.get_name() == "help" || shell.find_subcommand(command.get_name()).is_none());
    for (command, start) in [(&shell, "")].into_iter().chain(in_shell).chain(only_in_repl.map(|command| (command, "/")))
    {
        let aliases: String = command.get_visible_aliases().map(|alias| format!(", {alias}")).collect();
        let form = if start == "context " && slash.find_subcommand(command.get_name()).is_none() {
            " (shell only)"
        } else {
            ""
        };
        write!(page, "\n## {}{aliases}{form}\n\n| Command | Effect |\n|---|---|\n", command.get_name()).unwrap();
        rows(command, &format!("{start}{}", command.get_name()), &mut page);
    }
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");
    if std::env::var_os("CONTEXT_WRITE_DOCS").is_some() {
        std::fs::write(file, &page).unwrap();
    }
    assert!(std::fs::read_to_string(file).unwrap() == page, "run `CONTEXT_WRITE_DOCS=1 scripts/test reference`");
}
