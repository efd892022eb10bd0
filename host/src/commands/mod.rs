//! Each command is defined once. The definition gives its slash form, its subcommand, its help and
//! its completions. A command returns a view, and never prints.

mod accounts;
mod bridges;
mod browser;
mod bug;
mod completion;
mod config;
mod conversations;
mod ctx;
mod ctx_profile;
mod doctor;
mod export;
mod flags;
mod fullness;
mod help;
mod mcp;
mod memory;
mod notes;
mod permissions;
mod plugin;
mod rewind;
mod skills;
mod teams;
mod view;

use std::io::Read;

pub use accounts::provider::picker as first_run;
use anyhow::{Context as _, Result, bail, ensure};
use clap::{CommandFactory, Parser, Subcommand};
pub use completion::complete;
pub use flags::PermissionFlags;
pub use notes::offer_unfinished_work;
pub use view::{Choice, Continuation, Dialog, Form, Response, Sequel, Table, View, Wait};

use crate::agent::{Engine, Start, Work};
use crate::bridges::Bridges;
use crate::config::text_file::TextFile;
use crate::providers::Model;
use crate::store::Summary;

/// The commands that make sense in a shell as well as in the REPL.
#[derive(Subcommand)]
pub enum Command {
    /// Change provider, profile or address, or list them
    Provider(accounts::provider::Provider),
    /// List, use, rename or remove accounts, and set fallbacks
    Profile(accounts::profile::Profiles),
    /// Choose the model and its reasoning effort
    Model(accounts::model::Choose),
    /// Give a profile its key, or sign in
    Login(accounts::login::Login),
    /// Delete a profile's key or sign-in
    Logout(accounts::login::Logout),
    /// Show the profile, model and credential in use
    Status(Listing),
    /// Show every profile's limits, and our own token counts
    #[command(visible_alias = "limites")]
    Limits(Listing),
    /// Show the same for the active profile
    Usage(Listing),
    /// Show what this conversation has cost, by model and agent
    Cost(accounts::cost::Cost),
    /// Take up an earlier conversation
    Resume(conversations::Resume),
    /// List this folder's conversations, or delete one
    Conversations(conversations::List),
    /// Carry on in a copy of a conversation
    Fork(conversations::Fork),
    /// Take back the last prompt, and the changes to files that followed it
    Undo(rewind::Scope),
    /// Return files, the conversation or both to before an earlier prompt
    Rewind(rewind::Rewind),
    /// Take back the last undo or rewind
    Redo(rewind::Consent),
    /// Show what the conversation has changed
    Diff,
    /// Have the model draft a short AGENTS.md
    Init,
    /// List or search skills, import other agents', or build their registry
    Skills(skills::Skills),
    /// List, search, edit or forget what is remembered
    Memory(memory::Memories),
    /// Resume, restart or abort unfinished work
    Notes(notes::Notes),
    /// Write a handoff, and start a clean conversation from it
    Handoff {
        /// The start of its file's name [default: from the first prompt]
        name: Vec<String>,
    },
    /// Show what fills the window
    Context(Listing),
    /// Replace the history with a summary
    Compact {
        /// What the summary should attend to
        focus: Vec<String>,
    },
    /// Search, index or purge stored output; choose a context profile
    Ctx(ctx::Ctx),
    /// Choose which providers work in teams, or set a team up
    Workspace(teams::workspace::Workspaces),
    /// Make a team from the profiles that are ready
    TeamAuto(teams::auto::Auto),
    /// List, create or change the agents that teams are made of
    Agent(teams::agent::Agents),
    /// List, create or change teams
    Team(teams::team::Teams),
    /// Have a team plan a goal, and then carry it out
    Orchestrate(teams::orchestrate::Orchestrate),
    /// Inspect, resume, mend or cancel a team's runs
    Run(teams::run::Runs),
    /// List or create the policies that choose agents
    Policy(teams::policy::Policies),
    /// List, add or remove MCP servers, or serve our tools to other agents
    Mcp(mcp::Mcp),
    /// Carry on the conversation in Telegram
    #[command(visible_aliases = ["tele", "bot"])]
    Telegram(bridges::Named),
    /// Carry on the conversation in WhatsApp
    #[command(visible_aliases = ["wa", "whats"])]
    Whatsapp(bridges::Named),
    /// List the bridges to phones, or manage one that you have added
    Bridge(bridges::Bridge),
    /// List, add, check or remove plugins, or start writing one
    #[command(alias = "plugins")]
    Plugin(plugin::Plugins),
    /// List the permission rules, or save one for this project
    Permissions(permissions::Permissions),
    /// Review this project's own settings, and let them take effect
    Trust(permissions::Trust),
    /// Check the config folder, store, sandbox, plugins and profiles
    Doctor(doctor::Doctor),
    /// Write a conversation to a Markdown file
    Export(export::Export),
    /// Show or change settings
    Config(config::Config),
    /// Write a redacted report of a problem to a local file
    Bug(bug::Bug),
}

#[derive(clap::Args, Clone, Copy, Default)]
pub struct Listing {
    /// Show as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Parser)]
#[command(multicall = true, disable_help_subcommand = true)]
pub enum Slash {
    /// Show the commands and keys, or one command's options
    Help(help::Help),
    /// Start a new conversation
    #[command(alias = "new")]
    Clear,
    /// Have the model propose a plan before it changes anything
    Plan(permissions::Plan),
    #[command(flatten)]
    Shared(Command),
    /// Leave Context Code
    #[command(alias = "quit")]
    Exit,
}

/// What a command may look at.
pub struct Context<'a> {
    pub engine: &'a Engine,
    pub bridges: Bridges,
    /// The id of the REPL's conversation.
    pub current: Option<&'a str>,
    /// The REPL's model.
    pub model: Option<&'a Model>,
    /// The errors that this process has shown, oldest first.
    pub errors: &'a [String],
    /// Whether the front end can show a dialog.
    pub can_ask: bool,
}

impl Command {
    pub fn migrates(&self) -> bool {
        matches!(self, Command::Profile(command) if command.migrates())
    }

    pub fn serves(&self) -> bool {
        matches!(self, Command::Mcp(command) if command.permissions().is_some())
    }

    /// The flags of a command that runs tools.
    pub fn permissions(&self) -> Option<&PermissionFlags> {
        match self {
            Command::Mcp(command) => command.permissions(),
            Command::Orchestrate(command) => Some(&command.permissions),
            Command::Run(command) => command.permissions(),
            _ => None,
        }
    }

    pub fn run(self, context: &Context) -> Result<View> {
        match self {
            Command::Provider(command) => command.run(context),
            Command::Profile(command) => command.run(context),
            Command::Model(command) => command.run(context),
            Command::Login(command) => command.run(context),
            Command::Logout(command) => command.run(context),
            Command::Status(listing) => accounts::status::show(context, listing),
            Command::Limits(listing) => accounts::limits::of_all(context, listing),
            Command::Usage(listing) => accounts::limits::of_active(context, listing),
            Command::Cost(command) => command.run(context),
            Command::Resume(command) => command.run(context),
            Command::Conversations(command) => command.run(context),
            Command::Fork(command) => command.run(context),
            Command::Undo(scope) => rewind::undo(context, scope),
            Command::Rewind(command) => command.run(context),
            Command::Redo(consent) => rewind::redo(context, consent),
            Command::Init => Ok(View::prompt(String::from("/init"))),
            Command::Skills(command) => command.run(context),
            Command::Memory(command) => command.run(context),
            Command::Notes(command) => command.run(context),
            Command::Handoff { name } => {
                Ok(View::Work(Work::Handoff(Some(name.join(" ")).filter(|name| !name.is_empty()))))
            }
            Command::Context(listing) => fullness::show(context, listing),
            Command::Compact { focus } => Ok(View::Work(Work::Compact(focus.join(" ")))),
            Command::Ctx(command) => command.run(context),
            Command::Workspace(command) => command.run(context),
            Command::TeamAuto(command) => command.run(context),
            Command::Agent(command) => command.run(context),
            Command::Team(command) => command.run(context),
            Command::Orchestrate(command) => command.run(context),
            Command::Run(command) => command.run(context),
            Command::Policy(command) => command.run(context),
            Command::Mcp(command) => command.run(context),
            Command::Telegram(command) => command.run(context, "telegram"),
            Command::Whatsapp(command) => command.run(context, "whatsapp"),
            Command::Bridge(command) => command.run(context),
            Command::Plugin(command) => command.run(context),
            Command::Diff => rewind::diff(context),
            Command::Permissions(command) => command.run(context),
            Command::Trust(command) => command.run(context),
            Command::Doctor(command) => command.run(context),
            Command::Export(command) => command.run(context),
            Command::Config(command) => command.run(context),
            Command::Bug(command) => command.run(context),
        }
    }
}

impl Slash {
    /// Ours cannot be replaced by a project's command or skill.
    pub fn exists(name: &str) -> bool {
        name.is_empty() || Slash::command().find_subcommand(name.to_lowercase()).is_some()
    }

    /// Reads a line that starts with a slash.
    pub fn read(line: &str) -> Result<Slash> {
        let line = line.trim().trim_start_matches('/');
        let name = line.split_whitespace().next().unwrap_or("help").to_lowercase();
        if !Slash::exists(&name) {
            let hint = nearest(&name, &Slash::command()).map(|nearest| format!(" Did you mean /{nearest}?"));
            bail!("there is no command /{name}.{} /help lists them all", hint.unwrap_or_default());
        }
        // A task is prose, and is taken as it was typed.
        if let Some((_, task)) =
            line.split_once(char::is_whitespace).filter(|(_, task)| name == "plan" && !task.starts_with('-'))
        {
            return Ok(Slash::Plan(permissions::Plan { go: false, task: vec![task.trim().into()] }));
        }
        // Other prose has apostrophes that open no quotation.
        let words = shlex::split(line).unwrap_or_else(|| line.split_whitespace().map(Into::into).collect());
        let words = if name == "orchestrate" { teams::orchestrate::words(line) } else { words };
        match Slash::try_parse_from([name.clone()].into_iter().chain(words.into_iter().skip(1))) {
            Err(error) if error.use_stderr() => {
                let message = error.to_string();
                let complaint = message.split("\n\nUsage:").next().and_then(|text| text.split("\n\nFor more").next());
                bail!(
                    "{}\n/help {name} shows how to use it",
                    complaint.unwrap_or_default().trim_start_matches("error: ")
                )
            }
            parsed => Ok(parsed.unwrap_or(Slash::Help(help::Help { command: Some(name) }))),
        }
    }

    /// Whether a line may hold a key, typed where none was asked for.
    pub fn may_hold_secret(line: &str) -> bool {
        let is_login = ["/login", "/tele", "/bot", "/bridge"]
            .iter()
            .any(|name| line.trim_start().to_lowercase().starts_with(name));
        line.trim_start().to_lowercase().starts_with("/mcp add")
            || line
                .split_whitespace()
                .any(|word| is_login && word.len() > 24 || crate::sandbox::looks_like_credential("", word))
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
            Slash::Shared(command) => command.run(context),
            Slash::Plan(command) => command.run(context),
            Slash::Exit => Ok(View::Exit),
        }
    }
}

/// The subcommand that `typed` is most likely a slip for.
pub fn nearest(typed: &str, parent: &clap::Command) -> Option<String> {
    let names = parent.get_subcommands().map(|command| command.get_name());
    let distance = |name: &str| if name.starts_with(typed) { 1 } else { strsim::damerau_levenshtein(typed, name) };
    names.filter(|name| distance(name) <= 1 + typed.len() / 6).min_by_key(|name| distance(name)).map(Into::into)
}

impl<'a> Context<'a> {
    /// For a command that runs outside the REPL.
    pub fn of_shell(engine: &'a Engine, can_ask: bool) -> Self {
        Context { engine, bridges: Bridges::without_listener(engine), current: None, model: None, errors: &[], can_ask }
    }

    /// The conversation with this id; else the REPL's; else this folder's latest.
    fn conversation(&self, id: Option<&str>) -> Result<Summary> {
        let Engine { store, project, .. } = self.engine;
        match (id, self.current) {
            (Some(id), _) => store.find_conversation(id),
            (None, Some(id)) => store.find_conversation(id).ok().context("this conversation has no messages yet"),
            (None, None) => {
                store.conversations_in(project.root(), 1)?.pop().context("this folder has no conversations yet")
            }
        }
    }

    fn key_from_stdin(&self) -> Result<String> {
        ensure!(self.current.is_none(), "--key-stdin is for a shell. Here, the key is asked for");
        let mut bytes = Vec::new();
        std::io::stdin().take(1 << 16).read_to_end(&mut bytes).context("cannot read standard input")?;
        Ok(TextFile::decode(&bytes).text.into())
    }

    /// Takes up changes to the MCP servers. Only the REPL has a use for a connection.
    fn reload_servers(&self) -> Vec<String> {
        if self.current.is_some() { self.engine.services.mcp.start() } else { self.engine.services.mcp.reload() }
    }

    /// Asks before `act`, unless `--yes` has answered.
    fn confirm(
        &self,
        yes: bool,
        question: String,
        act: impl FnOnce(&Context) -> Result<View> + 'static,
    ) -> Result<View> {
        match (yes, self.can_ask) {
            (true, _) => act(self),
            (false, true) => Ok(View::dialog(Form::Confirm { question }, |context, response| {
                if response == Response::Key('y') { act(context) } else { Ok(View::nothing()) }
            })),
            (false, false) => bail!("{question} If so, add --yes"),
        }
    }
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
        for line in crate::mutation::spoiled(&samples, 500) {
            assert!(Slash::read(&line).err().is_none_or(|error| error.to_string().contains("/help")), "{line:?}");
        }
    }
}
