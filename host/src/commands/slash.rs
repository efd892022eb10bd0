//! A line that starts with a slash: which command it is, and when that may run.

use anyhow::Result;
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};
use context_language::{bail, message};

use super::{Command, Context, PermissionFlags, View, help, jobs, permissions, teams};
use crate::agent::Start;
use crate::conversation::text;

#[derive(Parser)]
#[command(multicall = true, disable_help_subcommand = true)]
pub enum Slash {
    /// Show the commands and keys, or one command's options
    #[command(alias = "ayuda")]
    Help(help::Help),
    /// Start a new conversation
    #[command(alias = "new")]
    Clear,
    /// Have the model propose a plan before it changes anything
    Plan(permissions::PlanArgs),
    /// List the commands that run in the background, or stop one
    Jobs(jobs::Jobs),
    #[command(flatten)]
    Shared(Command),
    /// Leave the conversation running in the background
    Detach,
    /// Leave Context Code
    #[command(alias = "quit")]
    Exit,
}

impl Slash {
    /// Whether a command or a skill of this name is hidden by ours. Many people have a `/review` of their own.
    pub fn is_reserved(name: &str) -> bool {
        Slash::exists(name) && !["review", "import"].contains(&name.to_lowercase().as_str())
    }

    pub fn exists(name: &str) -> bool {
        name.is_empty() || Slash::command().find_subcommand(name.to_lowercase()).is_some()
    }

    /// Reads a line that starts with a slash.
    pub fn read(line: &str) -> Result<Slash> {
        let line = line.trim().trim_start_matches('/');
        let name = line.split_whitespace().next().unwrap_or("help").to_lowercase();
        if !Slash::exists(&name) {
            let hint = nearest(&name, &Slash::command()).map(|nearest| message!(" Did you mean /{nearest}?"));
            bail!("there is no command /{name}.{} /help lists them all", hint.unwrap_or_default());
        }
        // A task is prose, and is taken as it was typed.
        if let Some((_, task)) =
            line.split_once(char::is_whitespace).filter(|(_, task)| name == "plan" && !task.starts_with('-'))
        {
            return Ok(Slash::Plan(permissions::PlanArgs { go: false, task: vec![task.trim().into()] }));
        }
        let words = text::words(line);
        let words = match &words[..] {
            _ if name == "orchestrate" => teams::orchestrate::words(line),
            // A message is prose too.
            [_, action, who, first, ..]
                if name == "run" && action == "tell" && !who.starts_with('-') && !first.starts_with("--") =>
            {
                let message = (0..3).fold(line, |rest, _| {
                    rest.split_once(char::is_whitespace).map_or("", |(_, rest)| rest.trim_start())
                });
                [&words[..3], &["--".into(), message.into()]].concat()
            }
            _ => words,
        };
        match Slash::try_parse_from([name.clone()].into_iter().chain(words.into_iter().skip(1))) {
            Err(error) if error.use_stderr() => bail!("{}\n/help {name} shows how to use it", complaint(error)),
            parsed => Ok(parsed.unwrap_or(Slash::Help(help::Help { command: Some(name) }))),
        }
    }

    /// Whether a line may hold a key, typed where none was asked for.
    pub fn may_hold_secret(line: &str) -> bool {
        let is_login = ["/login", "/tele", "/bot", "/bridge"]
            .iter()
            .any(|name| line.trim_start().to_lowercase().starts_with(name));
        ["/mcp add", "/profile header"].iter().any(|start| line.trim_start().to_lowercase().starts_with(start))
            || line
                .split_whitespace()
                .any(|word| is_login && word.len() > 24 || context_secrets::is_credential("", word))
    }

    /// Whether its questions are about the files as they are now, so that later work makes them void.
    pub fn takes_work_back(&self) -> bool {
        matches!(self, Slash::Shared(Command::Undo(_) | Command::Rewind(_) | Command::Redo(_)))
    }

    /// Whether it must wait for a running turn to end.
    pub fn needs_idle(&self) -> bool {
        match self {
            Slash::Clear | Slash::Plan(_) => true,
            Slash::Shared(
                Command::Resume(_) | Command::Fork(_) | Command::Undo(_) | Command::Rewind(_) | Command::Redo(_),
            ) => true,
            Slash::Shared(
                Command::Provider(_) | Command::Profile(_) | Command::Model(_) | Command::Login(_) | Command::Logout(_),
            ) => true,
            Slash::Shared(
                Command::Init
                | Command::Review(_)
                | Command::Import(_)
                | Command::Plugin(_)
                | Command::Notes(_)
                | Command::Handoff { .. }
                | Command::Compact { .. },
            ) => true,
            Slash::Shared(Command::Workspace(_)) => true,
            Slash::Shared(command) if command.permissions().is_some() => true,
            Slash::Shared(Command::Config(config)) => !config.json,
            _ => false,
        }
    }

    pub fn run(self, context: &Context) -> Result<View> {
        match self {
            Slash::Help(command) => command.run(context),
            Slash::Clear => Ok(View::Open(Start::New)),
            Slash::Shared(command) if command.permissions().is_some_and(PermissionFlags::are_given) => {
                bail!("those flags are for a shell. Here, Shift-Tab changes the mode and /permissions the rules")
            }
            Slash::Shared(command) if command.background_bridge().is_some() => {
                bail!("--background is for a shell. Here, start the bridge and then use /detach")
            }
            Slash::Shared(command) => command.run(context),
            Slash::Plan(command) => command.run(context),
            Slash::Jobs(command) => command.run(context),
            Slash::Detach if !context.can_ask => bail!("only the full REPL can be detached"),
            Slash::Detach => Ok(View::Detach),
            Slash::Exit => Ok(View::Exit),
        }
    }
}

/// What is wrong with a line, without the usage and the pointer to `--help`, which are written for a shell.
fn complaint(mut error: clap::Error) -> String {
    if let Some(complaint) = super::translated_complaint(&error) {
        return complaint;
    }
    if error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        return "that command needs an action or an argument".into();
    }
    error.remove(ContextKind::Usage);
    let without_help_flag = clap::Command::new("").disable_help_flag(true);
    // Front ends put their own mark on an error.
    error.with_cmd(&without_help_flag).to_string().trim_start_matches("error: ").trim_end().into()
}

/// The subcommand that `typed` is most likely a slip for.
pub fn nearest(typed: &str, parent: &clap::Command) -> Option<String> {
    let names = parent.get_subcommands().map(|command| command.get_name());
    let distance = |name: &str| if name.starts_with(typed) { 1 } else { strsim::damerau_levenshtein(typed, name) };
    names.filter(|name| distance(name) <= 1 + typed.len() / 6).min_by_key(|name| distance(name)).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_line_is_a_command_or_an_error_that_points_to_help() {
        let samples = [
            "/orchestrate core --yes don't \"stop\"",
            "/mcp add a -e B=c -- d --e",
            "/plan it",
            "/workspace setup t a/b:c",
            "/run retry 1 2",
        ];
        crate::mutation::check_spoiled(&samples, 500, |line| {
            assert!(Slash::read(&line).err().is_none_or(|error| error.to_string().contains("/help")), "{line:?}");
        });
    }
}
