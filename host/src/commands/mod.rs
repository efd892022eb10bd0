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
mod diff;
mod doctor;
mod export;
mod flags;
mod fullness;
mod help;
mod import;
mod jobs;
mod mcp;
mod memory;
mod notes;
mod on_phones;
mod permissions;
mod plugin;
mod plugin_tool;
mod review;
mod rewind;
mod skills;
mod slash;
mod teams;
mod translated;
mod trust;
mod view;

use std::io::Read;

pub use accounts::provider::picker as first_run;
use std::sync::Arc;

pub use crate::conversation::Output;
use anyhow::Result;
use clap::Subcommand;
pub use completion::complete;
use context_language::{Context as _, bail, ensure};
pub use flags::{PermissionFlags, dollars};
pub use import::offer as offer_import;
pub use notes::offer_unfinished_work;
pub use slash::{Slash, nearest};
pub use translated::{translated, translated_complaint, with_translated_help};
pub use view::{Choice, Continuation, Dialog, Form, NextStep, Response, TextTable, View, Wait, words_on_leaving};

use crate::agent::{Engine, Work};
use crate::bridges::Bridges;
use crate::config::text_file::TextFile;
use crate::providers::Model;
use crate::store::Summary;
use crate::tools::Workspace;

/// The commands that make sense in a shell as well as in the REPL.
#[derive(Subcommand)]
// Defining every command's arguments would slow each start.
#[command(defer = true)]
pub enum Command {
    /// Change provider, profile or address, or list them
    Provider(accounts::provider::ProviderArgs),
    /// List, use, rename or remove accounts, and set fallbacks
    Profile(accounts::profile::Profiles),
    /// Choose the model and its reasoning effort
    Model(accounts::model::Choose),
    /// Give a profile its key, or sign in
    Login(accounts::login::Login),
    /// Delete a profile's key or sign-in
    Logout(accounts::login::Logout),
    /// Show the profile, model and credential in use
    Status(ListingFlags),
    /// Show every profile's limits, and our own token counts
    #[command(visible_alias = "limites")]
    Limits(accounts::limits::LimitsArgs),
    /// Show the same for the active profile
    Usage(ListingFlags),
    /// Show what this conversation has cost, by model and agent
    Cost(accounts::cost::Cost),
    /// Take up an earlier conversation
    Resume(conversations::Resume),
    /// List this folder's conversations, or delete one
    Conversations(conversations::ConversationsArgs),
    /// Carry on in a copy of a conversation
    Fork(conversations::Fork),
    /// Take back the last prompt, and the changes to files that followed it
    Undo(rewind::UndoArgs),
    /// Return files, the conversation or both to before an earlier prompt
    Rewind(rewind::RewindArgs),
    /// Take back the last undo or rewind
    Redo(rewind::ConsentFlags),
    /// Show what the conversation has changed
    Diff(diff::Diff),
    /// Have a fresh agent review the working tree, a branch or a commit
    Review(review::Review),
    /// Bring in your servers, rules, hooks and plugins from Claude Code and Codex
    Import(import::Import),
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
    Context(ListingFlags),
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
    Mcp(mcp::McpArgs),
    /// Carry on the conversation in Telegram
    #[command(visible_aliases = ["tele", "bot"])]
    Telegram(bridges::Named),
    /// Carry on the conversation in WhatsApp
    #[command(visible_aliases = ["wa", "whats"])]
    Whatsapp(bridges::Named),
    /// List the bridges to phones, or manage one that you have added
    Bridge(bridges::BridgeArgs),
    /// List, add, check or remove plugins, or start writing one
    #[command(alias = "plugins")]
    Plugin(plugin::PluginArgs),
    /// List the permission rules, or save one for this project
    Permissions(permissions::PermissionsArgs),
    /// Review this project's own settings, and let them take effect
    Trust(trust::Trust),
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
pub struct ListingFlags {
    /// Show as JSON
    #[arg(long)]
    json: bool,
}

/// What a command may look at.
pub struct Context<'a> {
    pub engine: &'a Engine,
    pub bridges: Bridges,
    /// The id of the REPL's conversation.
    pub current: Option<&'a str>,
    /// The REPL's model.
    pub model: Option<&'a Model>,
    /// The state of the REPL's tools.
    pub workspace: Option<&'a Arc<Workspace>>,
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

    /// The bridge that it is to serve with no terminal, if it asks for that.
    pub fn background_bridge(&self) -> Option<&str> {
        match self {
            Command::Telegram(command) => command.is_for_background().then_some("telegram"),
            Command::Whatsapp(command) => command.is_for_background().then_some("whatsapp"),
            Command::Bridge(command) => command.background_bridge(),
            _ => None,
        }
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
            Command::Limits(arguments) => accounts::limits::of_all(context, arguments),
            Command::Usage(listing) => accounts::limits::of_active(context, listing),
            Command::Cost(command) => command.run(context),
            Command::Resume(command) => command.run(context),
            Command::Conversations(command) => command.run(context),
            Command::Fork(command) => command.run(context),
            Command::Undo(scope) => Ok(rewind::undo(context, scope)),
            Command::Rewind(command) => command.run(context),
            Command::Redo(consent) => Ok(rewind::redo(context, consent)),
            Command::Review(command) => command.run(context),
            Command::Import(command) => command.run(context),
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
            Command::Diff(diff) => diff.run(context),
            Command::Permissions(command) => command.run(context),
            Command::Trust(command) => command.run(context),
            Command::Doctor(command) => command.run(context),
            Command::Export(command) => command.run(context),
            Command::Config(command) => command.run(context),
            Command::Bug(command) => command.run(context),
        }
    }
}

impl<'a> Context<'a> {
    /// For a command that runs outside the REPL.
    pub fn of_shell(engine: &'a Engine, can_ask: bool) -> Self {
        Context {
            engine,
            bridges: Bridges::without_listener(engine),
            current: None,
            model: None,
            workspace: None,
            errors: &[],
            can_ask,
        }
    }

    /// The conversation with this id; else the REPL's; else this folder's latest.
    fn conversation(&self, id: Option<&str>) -> Result<Summary> {
        let store = &self.engine.host.store;
        let project = &self.engine.project;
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
        act: impl FnOnce(&Context) -> Result<View> + Send + 'static,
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
