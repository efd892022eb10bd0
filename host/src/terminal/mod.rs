//! The front end for people: the REPL, and commands run from a shell.

mod entry;
mod input;
mod plain;
mod render;
mod repl;
mod screen;
mod session;
mod transcript;
mod tty;
mod widgets;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use session::Session;

use crate::agent::{Engine, Start};
use crate::commands::{Command, Context, View};
use crate::config::variable;
use crate::conversation::Answer;
use crate::conversation::text::count;

pub async fn run(engine: Engine, start: Start, prompt: Option<String>) -> Result<ExitCode> {
    open(engine, start, View::nothing(), prompt).await
}

/// Runs a subcommand. One that leads into a conversation opens the REPL.
pub async fn run_command(engine: Engine, command: Command) -> Result<ExitCode> {
    let can_ask = matches!(command, Command::Resume(_)) && is_capable();
    match command.run(&Context { engine: &engine, current: None, errors: &[], can_ask })? {
        View::Open(start) => run(engine, start, None).await,
        dialog @ View::Dialog(_) => open(engine, Start::New, dialog, None).await,
        view => view.into_parts().iter().try_for_each(plain::print_view).map(|()| ExitCode::SUCCESS),
    }
}

async fn open(engine: Engine, start: Start, opening: View, prompt: Option<String>) -> Result<ExitCode> {
    let session = Session::new(engine, &start).await?;
    let prompt = prompt.filter(|prompt| !prompt.trim().is_empty());
    if is_capable() { repl::run(session, opening, prompt).await } else { plain::run(session, opening, prompt).await }
}

fn is_capable() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && variable("TERM").is_some_and(|term| term != "dumb")
}

/// Anything but a plain yes is a no, and its words are the reason.
fn answer_in_words(words: &str) -> Answer {
    match words.trim().to_lowercase().as_str() {
        "y" | "yes" => Answer::Once,
        "always" => Answer::Always,
        "" | "n" | "no" => Answer::No("The user said no. Do not work around it; ask what they want instead.".into()),
        _ => Answer::No(format!("The user said no: {}", words.trim())),
    }
}

fn describe_opened(session: &Session) -> String {
    match session.length() {
        0 => "New conversation. /resume lists the others.".into(),
        messages => format!("Conversation {}, {}.", short_id(session), count(messages, "message")),
    }
}

fn farewell(session: &Session) -> Option<String> {
    (!session.messages().is_empty()).then(|| format!("To carry on: context --resume {}", short_id(session)))
}

fn short_id(session: &Session) -> &str {
    crate::store::short_id(&session.id)
}
