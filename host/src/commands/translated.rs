//! Help and complaints about arguments, in the person's language. clap's own words are English only.

use std::num::ParseIntError;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, Command};
use context_language::{ENGLISH, chosen, looked_up, shown, tr};

/// What clap has derived from a doc comment.
pub fn translated(text: Option<impl ToString>) -> String {
    text.map(|text| looked_up(&text.to_string()).into_owned()).unwrap_or_default()
}

/// The same command, whose help is in the person's language.
pub fn with_translated_help(mut command: Command) -> Command {
    if chosen() == ENGLISH {
        return command;
    }
    // This adds clap's own `--help` and `help`, which need translating too.
    command.build();
    translate(command)
}

fn translate(command: Command) -> Command {
    let template = format!("{{about-with-newline}}\n{} {{usage}}\n\n{{all-args}}{{after-help}}", tr!("Usage:"));
    let about = match command.get_name() {
        "help" if !command.has_subcommands() && command.get_arguments().any(Arg::is_positional) => {
            translated(command.get_about())
        }
        "help" => tr!("Show this help, or that of a command"),
        _ => translated(command.get_about()),
    };
    let after = command.get_after_help().map(|after| translated(Some(after)));
    let command =
        command.about(about).long_about(None).help_template(template).subcommand_help_heading(tr!("Commands"));
    let command = if let Some(after) = after { command.after_help(after) } else { command };
    command.mut_args(translate_argument).mut_subcommands(translate)
}

fn translate_argument(argument: Arg) -> Arg {
    let mut help = match argument.get_id().as_str() {
        "help" => tr!("Show this help"),
        "version" => tr!("Show the version"),
        _ => translated(argument.get_help()),
    };
    let takes_values = argument.get_action().takes_values();
    let values: Vec<_> = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    if takes_values && !values.is_empty() {
        help += &tr!(" [values: {}]", values.join(", "));
    }
    if let Some(default) = argument.get_default_values().first().filter(|_| takes_values) {
        help += &tr!(" [default: {}]", default.display());
    }
    let heading = if argument.is_positional() { tr!("Arguments") } else { tr!("Options") };
    let argument = argument.help(help.trim_start().to_owned()).long_help(None).help_heading(heading);
    argument.hide_possible_values(takes_values).hide_default_value(takes_values)
}

/// What is wrong with some arguments. It gives `None` where clap's own words serve.
pub fn translated_complaint(error: &clap::Error) -> Option<String> {
    if chosen() == ENGLISH {
        return None;
    }
    let fact = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let argument = fact(ContextKind::InvalidArg);
    let value = fact(ContextKind::InvalidValue);
    let mut lines = vec![match error.kind() {
        ErrorKind::UnknownArgument => tr!("'{argument}' was not expected"),
        ErrorKind::InvalidSubcommand => tr!("there is no action '{}'", fact(ContextKind::InvalidSubcommand)),
        ErrorKind::MissingRequiredArgument => tr!("this is missing: {argument}"),
        ErrorKind::ArgumentConflict if argument.is_empty() => tr!("those arguments cannot be used together"),
        ErrorKind::ArgumentConflict => tr!("'{argument}' cannot be used with '{}'", fact(ContextKind::PriorArg)),
        ErrorKind::InvalidValue if value.is_empty() => tr!("'{argument}' needs a value"),
        ErrorKind::InvalidValue | ErrorKind::ValueValidation | ErrorKind::TooManyValues => {
            tr!("'{argument}' cannot be '{value}'")
        }
        ErrorKind::MissingSubcommand | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            tr!("that command needs an action or an argument")
        }
        _ => return None,
    }];
    let cause = std::error::Error::source(error);
    lines.extend(cause.map(|cause| {
        if cause.is::<ParseIntError>() { tr!("Give a whole number that is in range.") } else { shown(cause) }
    }));
    lines.extend(error.get(ContextKind::ValidValue).map(|values| tr!("The choices are: {values}")));
    let suggestions = [ContextKind::SuggestedArg, ContextKind::SuggestedSubcommand, ContextKind::SuggestedValue];
    lines
        .extend(suggestions.into_iter().find_map(|kind| error.get(kind)).map(|similar| tr!("Did you mean {similar}?")));
    Some(lines.join("\n"))
}
