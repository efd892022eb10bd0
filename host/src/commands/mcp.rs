//! `/mcp`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{Context as _, Message, bail, counted, ensure, message, shown, tr};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{Choice, Context, Form, ListingFlags, PermissionFlags, Response, TextTable, View, browser};
use crate::config::variable;
use crate::conversation::text::shorten;
use crate::mcp::config::{self, Definition, OAuthClient, ServerEntry, Transport};
use crate::mcp::{Server, ServerScope, Status};
use crate::project::trust::MCP_FILE;

/// How long a listing waits for servers to connect.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Args)]
#[command(disable_help_subcommand = true, args_conflicts_with_subcommands = true)]
pub struct McpArgs {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    listing: ListingFlags,
}

#[derive(Args)]
struct Named {
    #[arg(value_name = "SERVER")]
    name: String,
}

#[derive(Args)]
struct Add {
    name: String,
    /// A URL, or after -- a command with its arguments
    #[arg(required = true, value_name = "COMMAND_OR_URL")]
    target: Vec<String>,
    /// How to reach it [default: by the target]
    #[arg(short, long, value_enum)]
    transport: Option<Transport>,
    /// Where to record it [default: project in a repository, else user]
    #[arg(short, long, value_enum)]
    scope: Option<ServerScope>,
    /// A variable for the command. Its value goes to the secure store
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for each request. Its value goes to the secure store
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The id of an OAuth client that you have registered at the server
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// That client has a secret, which is taken from MCP_CLIENT_SECRET and goes to the secure store
    #[arg(long, requires = "client_id")]
    client_secret: bool,
    /// The port in that client's address, http://localhost:PORT/callback
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,
}

#[derive(Subcommand)]
enum Action {
    /// Connect to each server, and list them
    List(ListingFlags),
    /// Show a server's tools, prompts and log
    #[command(alias = "get")]
    Show(Named),
    /// Add a server
    Add(Box<Add>),
    /// Remove a server, with its secrets
    Remove {
        #[command(flatten)]
        server: Named,
        /// Where to remove it from [default: where it is]
        #[arg(short, long, value_enum)]
        scope: Option<ServerScope>,
    },
    /// Start a server again
    Reconnect(Named),
    /// Sign in to a remote server
    Login(Named),
    /// Delete a server's sign-in
    Logout(Named),
    /// Serve our ctx_, memory and reading tools to another agent, over stdio
    Serve(PermissionFlags),
}

impl McpArgs {
    pub fn permissions(&self) -> Option<&PermissionFlags> {
        if let Some(Action::Serve(flags)) = &self.action { Some(flags) } else { None }
    }

    pub fn run(self, context: &Context) -> Result<View> {
        let mut faults = context.reload_servers();
        let loaded = context.engine.permissions.loaded();
        if loaded.untrusted.iter().any(|name| name == MCP_FILE) {
            faults.extend(loaded.distrust().map(shown));
        }
        let view = match self.action {
            None if context.can_ask && context.current.is_some() && !self.listing.json => panel(context),
            None => list(context, self.listing),
            Some(action) => action.run(context)?,
        };
        Ok(View::warnings(faults).and(view))
    }
}

impl Action {
    fn run(self, context: &Context) -> Result<View> {
        let mcp = &context.engine.services.mcp;
        Ok(match self {
            Action::List(listing) => list(context, listing),
            Action::Show(Named { name }) => show(mcp.named(&name)?, false),
            Action::Reconnect(Named { name }) => show(mcp.named(&name)?, true),
            Action::Add(command) => command.run(context)?,
            Action::Remove { server: Named { name }, scope } => {
                let scope = config::remove(&name, scope, &mcp.dependencies)?;
                context.reload_servers();
                View::text(tr!(
                    "Removed {name} from {}.",
                    context.engine.project.display(&scope.file(&mcp.dependencies))
                ))
            }
            Action::Login(Named { name }) => sign_in(mcp.named(&name)?),
            Action::Logout(Named { name }) => {
                let server = mcp.named(&name)?;
                View::wait(tr!("Signing out"), async move { server.sign_out().await }, move |_, done| {
                    done?;
                    Ok(View::text(tr!("Signed out of {name}.")))
                })
            }
            Action::Serve(_) => bail!("that is for another agent to start: give it the command `context mcp serve`"),
        })
    }
}

fn state(server: &Server) -> String {
    match (server.status(), server.catalogue()) {
        (Status::Connected, Some(known)) => tr!("connected, {}", counted(known.tools.len(), "tool")),
        (Status::Failed(..), _) => tr!("failed"),
        _ => tr!("connecting"),
    }
}

fn failure(server: &Server) -> Option<Message> {
    if let Status::Failed(reason, _) = server.status() { Some(reason) } else { None }
}

fn nothing_yet() -> View {
    View::text(tr!("No MCP servers are in use. Add one with /mcp add NAME -- COMMAND, or /mcp add NAME URL."))
}

fn list(context: &Context, listing: ListingFlags) -> View {
    let servers = context.engine.services.mcp.servers();
    let connect = async move {
        tokio::time::timeout(PATIENCE, join_all(servers.iter().map(Server::ready))).await.ok();
        servers
    };
    View::wait(tr!("Connecting"), connect, move |_, servers| {
        let entry = |server: &Arc<Server>| {
            let ServerEntry { name, scope, definition } = &server.entry;
            let known = server.catalogue().unwrap_or_default();
            let tools: Vec<_> = known.tools.iter().map(|tool| &tool.definition.name).collect();
            json!({ "name": name, "scope": scope, "transport": definition.transport(), "target": definition.target(), "connected": matches!(server.status(), Status::Connected), "tools": tools, "error": failure(server).as_ref().map(Message::english) })
        };
        let row = |server: &Arc<Server>| {
            vec![
                server.entry.name.clone(),
                server.entry.scope.name().into(),
                state(server),
                server.entry.definition.target(),
            ]
        };
        Ok(match () {
            () if listing.json => View::json(servers.iter().map(entry).collect::<Value>()),
            () if servers.is_empty() => nothing_yet(),
            () => View::table(TextTable {
                headings: vec![tr!("Server"), tr!("Scope"), tr!("State"), tr!("Command or URL")],
                rows: servers.iter().map(row).collect(),
            })
            .and(View::warnings(servers.iter().filter_map(|server| failure(server)).map(shown).collect())),
        })
    })
}

fn panel(context: &Context) -> View {
    let servers = context.engine.services.mcp.servers();
    if servers.is_empty() {
        return nothing_yet();
    }
    let choice = |server: &Arc<Server>| Choice {
        label: server.entry.name.clone(),
        note: format!("{} · {}", state(server), server.entry.scope.name()),
    };
    View::pick(tr!("MCP servers"), servers.iter().map(choice).collect(), move |_, index| {
        let ServerEntry { name, scope, definition } = servers[index].entry.clone();
        let options =
            [('s', tr!("Show its tools")), ('r', tr!("Reconnect")), ('l', tr!("Sign in")), ('d', tr!("Remove"))];
        let options = options.into_iter().filter(|(key, _)| *key != 'l' || definition.url.is_some());
        Ok(View::dialog(
            Form::Options { question: format!("{name}: {}", definition.target()), options: options.collect() },
            move |context, response| {
                let server = Named { name };
                match response {
                    Response::Key('r') => Action::Reconnect(server),
                    Response::Key('l') => Action::Login(server),
                    Response::Key('d') => Action::Remove { server, scope: Some(scope) },
                    _ => Action::Show(server),
                }
                .run(context)
            },
        ))
    })
}

fn show(server: Arc<Server>, afresh: bool) -> View {
    let connect = async move {
        if afresh {
            server.disconnect().await;
        }
        server.ready().await?;
        anyhow::Ok(server)
    };
    View::wait(tr!("Connecting"), connect, |_, server| {
        let server = server?;
        let known = server.catalogue().unwrap_or_default();
        let brief = |text: &str| shorten(text.lines().next().unwrap_or_default(), 100).into();
        let tools =
            known.tools.iter().map(|tool| vec![tool.definition.name.clone(), brief(&tool.definition.description)]);
        let prompts = known
            .prompts
            .iter()
            .map(|prompt| vec![format!("/{}", server.command_for(prompt)), brief(&prompt.description)]);
        let log = Some(server.log())
            .filter(|log| !log.is_empty())
            .map_or(View::nothing(), |log| View::text(tr!("Its log:\n{log}")));
        let table = View::table(TextTable { headings: Vec::new(), rows: tools.chain(prompts).collect() });
        Ok(View::text(format!("{}: {}", server.entry.name, state(&server))).and(table).and(log))
    })
}

fn sign_in(server: Arc<Server>) -> View {
    View::wait(
        tr!("Starting the sign-in"),
        async move { (server.start_sign_in().await, server) },
        |_, (started, server)| {
            let (flow, listener) = started.with_context(|| message!("cannot sign in to {}", server.entry.name))?;
            let url = flow.url.clone();
            let flow = Arc::new(flow);
            Ok(browser::await_return(&url, listener, move |address| {
                let flow = flow.clone();
                let server = server.clone();
                View::wait(tr!("Signing in"), async move { flow.finish(&address).await }, move |_, done| {
                    done?;
                    Ok(show(server, true))
                })
            }))
        },
    )
}

/// The REPL is no shell, so there `$TOKEN` is still to be read.
fn with_braces(text: &str) -> String {
    match text.rsplit_once('$').filter(|(_, name)| variable(name).is_some()) {
        Some((start, name)) => format!("{start}${{{name}}}"),
        None => text.into(),
    }
}

impl Add {
    fn run(self, context: &Context) -> Result<View> {
        let Add { name, target, transport, scope, env, header, client_id, client_secret, callback_port } = self;
        let mcp = &context.engine.services.mcp;
        ensure!(
            ServerEntry::is_valid_name(&name),
            "a server's name comes first, and has up to 40 letters, digits, - and _"
        );
        let pairs = |given: &[String], separator: char, form: &str| {
            let pair = |text: &String| {
                text.split_once(separator)
                    .filter(|(name, _)| !name.is_empty())
                    .map(|(name, value)| (name.trim().into(), with_braces(value.trim())))
            };
            given.iter().map(|text| pair(text).with_context(|| message!("write it as {form}"))).collect::<Result<_>>()
        };
        let mut definition = Definition {
            env: pairs(&env, '=', "-e NAME=VALUE")?,
            headers: pairs(&header, ':', "--header \"Name: value\"")?,
            ..Definition::default()
        };
        if client_id.is_some() || callback_port.is_some() {
            let client_secret = client_secret
                .then(|| variable("MCP_CLIENT_SECRET").context("set MCP_CLIENT_SECRET to the secret"))
                .transpose()?;
            definition.oauth = Some(OAuthClient { client_id, client_secret, callback_port, scopes: None });
        }
        let mut words = target.iter().map(|word| with_braces(word));
        if target[0].starts_with("http://") || target[0].starts_with("https://") {
            ensure!(
                target.len() == 1 && env.is_empty() && transport != Some(Transport::Stdio),
                "a URL takes --header, and no arguments or variables"
            );
            definition.url = words.next();
        } else {
            ensure!(
                header.is_empty()
                    && definition.oauth.is_none()
                    && transport.is_none_or(|transport| transport == Transport::Stdio),
                "that needs a URL that starts with https://"
            );
            definition.command = words.next();
            definition.args = words.collect();
        }
        definition.transport = transport.or(Some(definition.transport()));
        let project = &context.engine.project;
        let scope = scope.unwrap_or(if project.repository().is_some() && !project.is_whole_home() {
            ServerScope::Project
        } else {
            ServerScope::User
        });
        let hidden = config::add(ServerEntry { name: name.clone(), scope, definition }, &mcp.dependencies)?;
        context.engine.permissions.reload()?;
        context.reload_servers();
        let hidden =
            if hidden.is_empty() { String::new() } else { tr!(" {} went to the secure store.", hidden.join(", ")) };
        let rest = if mcp.named(&name).is_ok() {
            tr!("/mcp show {name} lists its tools")
        } else {
            tr!("It starts once you approve the project's settings with /trust")
        };
        Ok(View::text(tr!("Added {name} to {}.{hidden} {rest}.", project.display(&scope.file(&mcp.dependencies)))))
    }
}
