//! The front end for people: the REPL, and commands run from a shell.

mod input;
mod link;
mod plain;
mod printing;
mod render;
mod repl;
mod screen;
mod standalone;
mod transcript;
mod tty;
mod widgets;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use context_language::{counted, ensure, tr};
pub use standalone::Next;

use crate::agent::{Engine, Options, Start, Work};
use crate::background::Found;
use crate::commands::{self, Command, Context, Output, View};
use crate::conversation::Source;
use crate::headless::{self, Format};
use crate::providers::NothingSetUp;
use crate::session::{self, Opening, Session};
use crate::store::short_id;

pub async fn run(engine: Engine, start: Start, prompt: Option<String>) -> Result<ExitCode> {
    let session = match Session::new(engine.clone(), &start).await {
        Err(error) if error.is::<NothingSetUp>() && is_capable() => {
            let context = Context::of_shell(&engine, true);
            let welcome = View::text(tr!("Welcome to Context Code. First, choose who serves your model."));
            let next = standalone::show(&context, welcome.and(commands::first_run(&context)?)).await?;
            if let Next::Exit(status) = next
                && status != ExitCode::SUCCESS
            {
                printing::print(&Output::Text(tr!("Run `context` again to finish setting up.")))?;
                return Ok(status);
            }
            Session::new(engine, &start).await?
        }
        session => session?,
    };
    let prompt = prompt.filter(|prompt| !prompt.trim().is_empty());
    if is_capable() { repl::run(session, prompt).await } else { plain::run(session, prompt).await }
}

/// Opens the REPL on a conversation that runs in the background.
pub async fn attach(found: Found) -> Result<ExitCode> {
    ensure!(is_capable(), "attaching needs a terminal. `context export --conversation ID -` prints a conversation");
    let engine =
        session::open_engine(Options { folder: Some(found.description.folder.clone()), ..Options::default() })?;
    repl::attach(found.attach().await?, engine).await
}

/// Prints a view that asks nothing.
pub fn print(view: View) -> Result<ExitCode> {
    for part in view.into_parts() {
        if let View::Show(output) = part {
            printing::print(&output)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Does the work of a command that was given in a shell. Its questions are put there, if a person can answer.
pub async fn run_work(engine: Engine, start: &Start, work: Work) -> Result<ExitCode> {
    if is_capable() && matches!(&work, Work::Delegation(delegation) if delegation.source == Source::TeamRun) {
        plain::attend(Session::new(engine, start).await?, work).await
    } else {
        headless::run(&engine, start, work, Format::Text).await
    }
}

pub async fn run_command(engine: &Engine, command: Command) -> Result<Next> {
    let context = Context::of_shell(engine, is_capable());
    standalone::show(&context, command.run(&context)?).await
}

pub fn is_capable() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && crate::sys::terminal::takes_escape_sequences()
}

fn describe_opened(conversation: &str, how: Opening, length: usize) -> Option<String> {
    match how {
        Opening::Attached => None,
        Opening::New => Some(tr!("New conversation. /resume lists the others.")),
        Opening::Resumed => Some(tr!("Conversation {}, {}.", short_id(conversation), counted(length, "message"))),
    }
}
