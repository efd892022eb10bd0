//! The command line: reads the arguments and hands over to a front end.

#[cfg(test)]
mod catalogues;
#[cfg(test)]
mod reference;
mod scripting;

use std::io::{IsTerminal, Write};
use std::num::NonZeroU32;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use context_language::{Context, phrase, tr};
use scripting::ScriptFlags;

use crate::agent::{Engine, Options, Start, Work};
use crate::background::{self, Purpose};
use crate::commands::{self, Command, PermissionFlags};
use crate::config::{ConfigDir, Settings, variable};
use crate::headless::{self, Format};
use crate::log;
use crate::project::Project;
use crate::project::own_worktree::OwnWorktree;
use crate::project::worktrees::guardian;
use crate::providers::ModelSelector;
use crate::sandbox;
use crate::session;
use crate::store::Store;
use crate::sys::launcher;
use crate::terminal::{self, Next};

const MISUSE_STATUS: i32 = 2;

/// A coding agent for the terminal
#[derive(Parser)]
#[command(
    name = "context",
    version,
    args_conflicts_with_subcommands = true,
    after_help = "Exit status: 0 done, 1 failed, 2 misuse, 130 interrupted."
)]
struct Arguments {
    #[command(subcommand)]
    subcommand: Option<Subcommand>,

    /// What to ask first
    prompt: Option<String>,

    #[arg(hide = true)]
    stray: Vec<String>,

    /// Run one task, with any piped input appended, and print the answer
    #[arg(short, long, group = "unattended")]
    print: bool,

    /// Work on the prompt with no terminal, and print the conversation's id
    #[arg(long, group = "unattended")]
    background: bool,

    /// The service to use [default: the active profile's]
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,

    /// The account to use, as NAME or PROVIDER/NAME
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,

    /// The model to use [default: the profile's]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,

    #[command(flatten)]
    permissions: PermissionFlags,

    /// Take up this folder's latest conversation
    #[arg(short, long = "continue", conflicts_with = "resume")]
    continue_latest: bool,

    /// Take up a conversation by its id, or the start of its id
    #[arg(short, long, value_name = "ID")]
    resume: Option<String>,

    /// Work in a git worktree of this name, which is removed at the end if it is new and unchanged
    #[arg(short, long, value_name = "NAME", num_args = 0..=1, default_missing_value = "")]
    worktree: Option<String>,

    /// Stop a task after this many replies from the model
    #[arg(long, value_name = "N")]
    max_turns: Option<NonZeroU32>,

    #[command(flatten)]
    script: ScriptFlags,

    /// How -p reports
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT", requires = "print", conflicts_with = "background")]
    output_format: Format,

    /// Write a log for diagnosis. CONTEXT_DEBUG=1 does so for subcommands too
    #[arg(long)]
    debug: bool,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    #[command(flatten)]
    Shared(Command),
    /// List the conversations that run in the background
    Ps {
        /// Show as JSON
        #[arg(long)]
        json: bool,
    },
    /// Open the REPL on a background conversation
    Attach {
        /// Its id, or the start of it [default: the only one]
        id: Option<String>,
    },
    /// End a background conversation. What it has done is kept
    Stop {
        /// Its id, or the start of it
        #[arg(required_unless_present = "all")]
        id: Option<String>,
        /// End them all
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
    /// Serve an editor over the Agent Client Protocol, on standard input and output
    Acp(PermissionFlags),
    /// Print a script that completes this program's arguments in a shell
    Completions { shell: clap_complete::Shell },
}

impl Arguments {
    /// Whether what it prints is JSON, which is never translated.
    fn is_for_a_program(&self) -> bool {
        match &self.subcommand {
            None => self.output_format != Format::Text,
            Some(Subcommand::Shared(command)) if command.serves() => true,
            Some(_) => std::env::args_os().any(|argument| argument == "--json"),
        }
    }

    /// Whether it may give its terminal back while it goes on running.
    fn may_detach(&self) -> bool {
        match &self.subcommand {
            None => self.background || !self.print && terminal::is_capable(),
            Some(Subcommand::Shared(Command::Resume(_) | Command::Fork(_)) | Subcommand::Attach { .. }) => {
                terminal::is_capable()
            }
            Some(Subcommand::Shared(command)) => command.background_bridge().is_some(),
            Some(_) => false,
        }
    }
}

pub fn main() -> ExitCode {
    let first = std::env::args_os().nth(1).unwrap_or_default();
    if let Some(status) = first.to_str().and_then(sandbox::run_as_helper) {
        return status;
    }
    if first == guardian::ARGUMENT {
        return guardian::main();
    }
    // A mistake in the file is reported when the engine opens it.
    ConfigDir::locate().and_then(|config| Settings::load(&config)).unwrap_or_default().choose_language();
    let arguments = Arguments::try_parse().unwrap_or_else(|error| explain(&error));
    if arguments.is_for_a_program() {
        context_language::choose(context_language::ENGLISH);
    }
    let format = arguments.output_format;
    if arguments.may_detach()
        && let Err(error) = launcher::split()
    {
        return headless::report_failure(&anyhow::Error::new(error).context(phrase!("cannot start a process")), format);
    }
    // One thread starts soonest, and what blocks is sent to others.
    let result =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into).and_then(|runtime| {
            let result = runtime.block_on(run(arguments));
            runtime.shutdown_background();
            result
        });
    if let Err(error) = &result {
        tracing::error!("{error:#}");
    }
    log::flush();
    result.unwrap_or_else(|error| headless::report_failure(&error, format))
}

fn start_engine(options: Options, wants_log: bool) -> Result<Engine> {
    let engine = session::open_engine(options)?;
    if wants_log || variable("CONTEXT_DEBUG").is_some_and(|value| value != "0") {
        // Only the survey finds the values in the project's secret files.
        engine.permissions.survey();
        let secrets = engine.permissions.secrets().clone();
        let path = log::start(&engine.host.config.logs(), move |line| secrets.masker().mask(line).into())?;
        headless::warn(&tr!("logging to {}", path.display()));
        tracing::info!(version = env!("CARGO_PKG_VERSION"), mode = %engine.permissions.mode(), "started");
    }
    Ok(engine)
}

async fn run_subcommand(subcommand: Subcommand) -> Result<ExitCode> {
    match subcommand {
        Subcommand::Shared(command) => run_command(command).await,
        Subcommand::Ps { json } => terminal::print(background::list(&ConfigDir::locate()?, json).await?),
        Subcommand::Attach { id } => attach(id).await,
        Subcommand::Stop { id, .. } => terminal::print(background::stop(&ConfigDir::locate()?, id.as_deref()).await?),
        Subcommand::Acp(permissions) => crate::acp::run(permissions.into()).await,
        Subcommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "context", &mut script);
            std::io::stdout().write_all(&script).ok();
            Ok(ExitCode::SUCCESS)
        }
    }
}

async fn run_command(command: Command) -> Result<ExitCode> {
    let permissions = command.permissions().cloned().unwrap_or_default().into();
    let engine = start_engine(Options { permissions, ..Options::default() }, false)?;
    if command.serves() {
        return crate::serve::run(&engine).await;
    }
    if !command.migrates() {
        engine.host.providers().migrate_once().inspect(|report| headless::warn(report));
    }
    let bridge = command.background_bridge().map(str::to_owned);
    match (terminal::run_command(&engine, command).await?, bridge) {
        (_, Some(bridge)) => background::run(engine, &Start::New, Purpose::Bridge(bridge)).await,
        (Next::Exit(status), None) => Ok(status),
        (Next::Open(start), None) => terminal::run(engine, start, None).await,
        (Next::Work(work), None) => {
            let start = if matches!(work, Work::Prompt(_) | Work::Delegation(_)) { Start::New } else { Start::Latest };
            terminal::run_work(engine, &start, work).await
        }
    }
}

/// A conversation that has finished meanwhile is taken up here instead.
async fn attach(id: Option<String>) -> Result<ExitCode> {
    let config = ConfigDir::locate()?;
    if let Some(found) = background::find(&config, id.as_deref()).await? {
        return terminal::attach(found).await;
    }
    let id =
        id.context("nothing is running in the background. `context --continue` takes up the latest conversation")?;
    let summary = Store::open(config.path())?.find_conversation(&id)?;
    let engine = start_engine(Options { folder: Some(summary.directory.into()), ..Options::default() }, false)?;
    terminal::run(engine, Start::Id(summary.id), None).await
}

async fn run(arguments: Arguments) -> Result<ExitCode> {
    if let Some(subcommand) = arguments.subcommand {
        return run_subcommand(subcommand).await;
    }
    if let Some(word) = arguments.stray.first() {
        misuse(tr!("'{word}' was not expected. Put the prompt in quotes, and commas between rules"));
    }
    // A slip of the finger should not be sent to a model.
    let is_meant = arguments.print || std::env::args_os().any(|argument| argument == "--");
    if let Some(word) = arguments.prompt.as_deref().filter(|word| word.len() > 3 && !word.starts_with('/') && !is_meant)
        && let Some(nearest) = commands::nearest(word, &Arguments::command())
    {
        misuse(tr!(
            "did you mean `context {nearest}`? It comes before any flag. To send '{word}' as a prompt, put -- before it"
        ));
    }
    let Some(name) = &arguments.worktree else { return converse(arguments).await };
    let store = Store::open(ConfigDir::locate()?.path())?;
    let worktree = OwnWorktree::open(&Project::at(".".as_ref())?, name, &store)?;
    std::env::set_current_dir(&worktree.folder)?;
    headless::warn(&tr!("working in {}", worktree.folder.display()));
    let status = converse(arguments).await;
    headless::warn(&worktree.close());
    status
}

async fn converse(arguments: Arguments) -> Result<ExitCode> {
    let start = match arguments.resume {
        Some(id) => Start::Id(id),
        None if arguments.continue_latest => Start::Latest,
        None => Start::New,
    };
    let options = Options {
        selector: ModelSelector { provider: arguments.provider, profile: arguments.profile, model: arguments.model },
        permissions: arguments.permissions.into(),
        starts_conversation: matches!(start, Start::New),
        max_steps: arguments.max_turns.map(u32::from),
        ..arguments.script.into()
    };
    let engine = start_engine(options, arguments.debug)?;
    engine.host.providers().migrate_once().inspect(|report| headless::warn(report));
    if let Err(error) = engine.host.providers().selected(&engine.options.selector) {
        misuse(error);
    }
    if arguments.background {
        let Some(task) = headless::task(arguments.prompt)? else {
            misuse(tr!("--background needs a task, as an argument or on standard input"))
        };
        return background::run(engine, &start, Purpose::Prompt(task)).await;
    }
    // With a prompt, piped input is its material, and not more prompts.
    if !arguments.print && (arguments.prompt.is_none() || std::io::stdin().is_terminal()) {
        return terminal::run(engine, start, arguments.prompt).await;
    }
    match headless::task(arguments.prompt)? {
        Some(task) => headless::run(&engine, &start, Work::Prompt(task.into()), arguments.output_format).await,
        None => misuse(tr!("-p needs a task, as an argument or on standard input")),
    }
}

/// Prints the help that was asked for, or what is wrong with the arguments.
fn explain(error: &clap::Error) -> ! {
    if let Some(complaint) = commands::translated_complaint(error) {
        misuse(complaint);
    }
    match commands::with_translated_help(Arguments::command()).try_get_matches() {
        Err(translated) => translated.exit(),
        Ok(_) => error.exit(),
    }
}

fn misuse(message: impl std::fmt::Display) -> ! {
    headless::warn(&tr!("{message:#}\n`context --help` shows how to use it."));
    std::process::exit(MISUSE_STATUS)
}
