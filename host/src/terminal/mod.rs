//! The front end for people: the REPL, and commands run from a shell.

mod entry;
mod input;
mod plain;
mod render;
mod repl;
mod screen;
mod session;
mod standalone;
mod transcript;
mod tty;
mod widgets;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use session::Session;
pub use standalone::Next;

use crate::agent::{Engine, Start};
use crate::commands::{self, Command, Context, View};
use crate::config::variable;
use crate::conversation::Answer;
use crate::conversation::text::count;
use crate::providers::NothingSetUp;

pub async fn run(engine: Engine, start: Start, prompt: Option<String>) -> Result<ExitCode> {
    let session = match Session::new(engine.clone(), &start).await {
        Err(error) if error.is::<NothingSetUp>() && is_capable() => {
            let context = Context::of_shell(&engine, true);
            let welcome = View::Text("Welcome to Context Code. First, choose who serves your model.".into());
            match standalone::show(&context, welcome.and(commands::first_run(&context)?)).await? {
                Next::Exit(status) if status != ExitCode::SUCCESS => {
                    return plain::print_view(&View::Text("Run `context` again to finish setting up.".into()))
                        .map(|()| status);
                }
                _ => {}
            }
            Session::new(engine, &start).await?
        }
        session => session?,
    };
    let prompt = prompt.filter(|prompt| !prompt.trim().is_empty());
    if is_capable() { repl::run(session, prompt).await } else { plain::run(session, prompt).await }
}

pub async fn run_command(engine: &Engine, command: Command) -> Result<Next> {
    let context = Context::of_shell(engine, is_capable());
    standalone::show(&context, command.run(&context)?).await
}

fn is_capable() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && variable("TERM").is_some_and(|term| term != "dumb")
}

/// Anything but a plain yes is a no, and its words are the reason.
fn answer_in_words(words: &str) -> Answer {
    match words.trim().to_lowercase().as_str() {
        "y" | "yes" => Answer::Once,
        "always" => Answer::Always,
        "" | "n" | "no" => Answer::No(None),
        _ => Answer::No(Some(words.trim().into())),
    }
}

fn describe_opened(session: &Session, start: &Start) -> String {
    match (start, session.length()) {
        (Start::New, _) => "New conversation. /resume lists the others.".into(),
        (_, messages) => format!("Conversation {}, {}.", short_id(session), count(messages, "message")),
    }
}

fn farewell(session: &Session) -> Option<String> {
    (!session.messages().is_empty()).then(|| format!("To carry on: context --resume {}", short_id(session)))
}

fn short_id(session: &Session) -> &str {
    crate::store::short_id(&session.id)
}
