//! `/plugin`.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{Context as _, Message, Phrase, ensure, looked_up, message, phrase, tr};
use serde_json::{Value, json};
use url::Url;

use super::{Context, ListingFlags, TextTable, View};
use crate::config::digest;
use crate::plugins::package::Package;
use crate::plugins::scaffold::{self, Template};
use crate::plugins::{Manifest, PluginEntry};
use crate::project::files;
use crate::store::Installed;

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct PluginArgs {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Args)]
struct Source {
    /// A project's folder, a .wasm file or a URL
    source: String,
    /// The file's checksum. A URL needs it
    #[arg(long, alias = "checksum", value_name = "HEX")]
    sha256: Option<String>,
}

#[derive(Args)]
struct Named {
    #[arg(value_name = "PLUGIN")]
    name: String,
}

#[derive(Subcommand)]
enum Action {
    /// List them
    List(ListingFlags),
    /// Show what one may do
    Show {
        #[command(flatten)]
        plugin: Named,
        #[command(flatten)]
        listing: ListingFlags,
    },
    /// Install or update one, after showing what it asks for
    #[command(alias = "install")]
    Add {
        #[command(flatten)]
        source: Source,
        /// Grant it without a question
        #[arg(long)]
        yes: bool,
    },
    /// Delete one, with any profiles and keys that are its own
    Remove {
        #[command(flatten)]
        plugin: Named,
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
    /// Switch an added one on
    Enable(Named),
    /// Switch an added one off
    Disable(Named),
    /// Run a tool without a model, and show what it logs
    Call {
        #[command(flatten)]
        plugin: Named,
        /// A JSON object
        #[arg(value_name = "ARGUMENTS", default_value = "{}")]
        arguments: String,
    },
    /// Store a tool's key, which is asked for or read from standard input
    Key {
        #[command(flatten)]
        plugin: Named,
        /// Read the key from standard input
        #[arg(long)]
        key_stdin: bool,
        /// Delete the stored key
        #[arg(long, conflicts_with = "key_stdin")]
        remove: bool,
    },
    /// Check a component against its world and its manifest
    Check(Source),
    /// Write one file that holds a plugin and its manifest, and print its checksum
    Pack(Source),
    /// Write a project for a new plugin
    New { kind: Template, name: String },
}

impl PluginArgs {
    pub fn run(self, context: &Context) -> Result<View> {
        let plugins = &context.engine.host.plugins;
        let project = &context.engine.project;
        match self.action.unwrap_or(Action::List(ListingFlags::default())) {
            Action::List(listing) => Ok(list(&plugins.entries()?, listing)),
            Action::Show { plugin, listing } => Ok(show(&plugin.find(context)?, listing)),
            Action::Add { source, yes } => source.checked(context, move |context, package| add(context, package, yes)),
            Action::Remove { plugin, yes } => {
                let row = plugin.installed(context)?;
                context.confirm(
                    yes,
                    tr!("Delete the {} plugin, with any profiles and keys of its own?", row.name),
                    move |context| {
                        context.engine.host.plugins.remove(&row)?;
                        Ok(changed(tr!("Removed {}.", row.name)))
                    },
                )
            }
            Action::Call { plugin, arguments } => super::plugin_tool::call(context, &plugin.name, arguments),
            Action::Key { plugin, key_stdin, remove } => {
                super::plugin_tool::set_key(context, &plugin.name, key_stdin, remove)
            }
            Action::Enable(plugin) => plugin.switch(context, true),
            Action::Disable(plugin) => plugin.switch(context, false),
            Action::Check(source) => source.checked(context, |_, Package { plugin, .. }| {
                Ok(View::text(tr!(
                    "{} is a valid {}.\n{}",
                    plugin.manifest.name,
                    plugin.manifest.spec.name(),
                    requests(&plugin.manifest.capabilities())
                )))
            }),
            Action::Pack(source) => source.checked(context, |context, package| {
                let name = format!("{}.plugin.wasm", package.plugin.manifest.name);
                let bytes = package.packed()?;
                files::write(&context.engine.project.resolve(&name), &bytes)
                    .with_context(|| message!("cannot write {name}"))?;
                Ok(View::link(format!("{}  {name}", digest(&bytes))))
            }),
            Action::New { kind, name } => {
                scaffold::write(kind, &name, &project.root().join(&name))?;
                Ok(View::text(tr!(
                    "Wrote {name}/. To build and install it:\n  cd {name}\n  cargo build --release\n  context plugin add ."
                )))
            }
        }
    }
}

fn changed(words: String) -> View {
    View::text(words).and(View::Reconfigure)
}

fn list(entries: &[PluginEntry], listing: ListingFlags) -> View {
    if listing.json {
        return View::json(entries.iter().map(described).collect::<Value>());
    }
    let row = |entry: &PluginEntry| {
        let kind = entry.plugin.as_ref().map(|plugin| plugin.manifest.spec.name()).unwrap_or_default();
        vec![entry.name.clone(), kind.into(), state(entry).shown(), shown_description(entry)]
    };
    let headings = vec![tr!("Plugin"), tr!("Kind"), tr!("State"), tr!("Description")];
    View::table(TextTable { headings, rows: entries.iter().map(row).collect() })
}

fn show(entry: &PluginEntry, listing: ListingFlags) -> View {
    if listing.json {
        return View::json(described(entry));
    }
    let usable = entry.plugin.as_ref().ok();
    let facts = [
        (tr!("name"), Some(entry.name.clone())),
        (tr!("kind"), usable.map(|plugin| plugin.manifest.spec.name().into())),
        (tr!("state"), Some(state(entry).shown())),
        (tr!("description"), Some(shown_description(entry))),
        (tr!("source"), entry.installed.as_ref().map(|row| row.source.clone())),
        ("sha256".into(), usable.map(|plugin| plugin.code.digest.clone())),
    ];
    let rows = facts.into_iter().filter_map(|(label, value)| Some(vec![label, value?])).collect();
    let capabilities = usable.map(|plugin| plugin.manifest.capabilities()).unwrap_or_default();
    let grants = if capabilities.is_empty() {
        tr!("It may reach nothing outside its sandbox.")
    } else {
        tr!("It may:\n{}", bullets(&capabilities))
    };
    View::table(TextTable { headings: Vec::new(), rows }).and(View::text(grants))
}

fn bullets(capabilities: &[Message]) -> String {
    capabilities.iter().map(|capability| tr!("- {capability}")).collect::<Vec<_>>().join("\n")
}

fn requests(capabilities: &[Message]) -> String {
    if capabilities.is_empty() {
        tr!("It asks to reach nothing outside its sandbox.")
    } else {
        tr!("It asks to:\n{}", bullets(capabilities))
    }
}

fn state(entry: &PluginEntry) -> Phrase {
    match (&entry.installed, &entry.plugin) {
        (None, _) => phrase!("bundled"),
        (Some(row), _) if !row.enabled => phrase!("off"),
        (_, Ok(_)) => phrase!("on"),
        (_, Err(_)) => phrase!("broken"),
    }
}

fn shown_description(entry: &PluginEntry) -> String {
    entry.plugin.as_ref().map_or_else(|error| tr!("{error:#}"), |plugin| looked_up(&plugin.manifest.description).into())
}

fn described(entry: &PluginEntry) -> Value {
    let PluginEntry { name, installed, plugin } = entry;
    let usable = plugin.as_ref().ok();
    let about = plugin.as_ref().map_or_else(|error| format!("{error:#}"), |plugin| plugin.manifest.description.clone());
    let grants = usable.map(|plugin| plugin.manifest.capabilities().iter().map(Message::english).collect::<Value>());
    json!({
        "name": name,
        "kind": usable.map(|plugin| plugin.manifest.spec.name()),
        "state": state(entry).english(),
        "description": about,
        "source": installed.as_ref().map(|row| &row.source),
        "sha256": usable.map(|plugin| &plugin.code.digest),
        "grants": grants,
    })
}

/// An update is a question only for what it newly asks.
fn add(context: &Context, package: Package, yes: bool) -> Result<View> {
    let Manifest { name, description, spec, .. } = &package.plugin.manifest;
    let earlier = context.engine.host.store.plugins()?.into_iter().find(|row| row.name == *name);
    let granted = earlier
        .and_then(|row| Manifest::parse(&row.manifest).ok())
        .filter(|earlier| earlier.spec.name() == spec.name())
        .map(|earlier| earlier.capabilities());
    let mut capabilities = package.plugin.manifest.capabilities();
    capabilities.retain(|capability| granted.as_ref().is_none_or(|granted| !granted.contains(capability)));
    let shown = match &granted {
        None => tr!("{name}, a {}: {}\n{}", spec.name(), looked_up(description), requests(&capabilities)),
        Some(_) if capabilities.is_empty() => tr!("This update of {name} asks for nothing new."),
        Some(_) => tr!("This update of {name} also asks to:\n{}", bullets(&capabilities)),
    };
    let question = if context.can_ask { tr!("Grant this?") } else { format!("{shown}\n{}", tr!("Grant this?")) };
    let done = tr!("Installed {name}.");
    let asked = context.confirm(yes || granted.is_some() && capabilities.is_empty(), question, move |context| {
        context.engine.host.plugins.install(&package)?;
        Ok(changed(done))
    })?;
    Ok(View::text(shown).and(asked))
}

impl Source {
    fn checked(
        self,
        context: &Context,
        then: impl FnOnce(&Context, Package) -> Result<View> + Send + 'static,
    ) -> Result<View> {
        let services = context.engine.services.clone();
        let path = context.engine.project.resolve(&self.source);
        let url = Url::parse(&self.source).ok().filter(|url| url.scheme().starts_with("http"));
        ensure!(
            url.is_none() || self.sha256.is_some(),
            "a URL needs the checksum that its author publishes: add --sha256 HEX"
        );
        let work = async move {
            let package = match url.zip(self.sha256.as_deref()) {
                Some((url, checksum)) => Package::download(url, checksum, &services.http).await?,
                None => Package::read(&path, self.sha256.as_deref())?,
            };
            services.plugins.admit(&package.plugin).await?;
            anyhow::Ok(package)
        };
        Ok(View::wait(tr!("Checking the plugin"), work, |context, package| {
            then(context, package.context("that plugin cannot be used")?)
        }))
    }
}

impl Named {
    fn find(&self, context: &Context) -> Result<PluginEntry> {
        let found = context.engine.host.plugins.entries()?.into_iter().rfind(|entry| entry.name == self.name);
        found.with_context(|| message!("there is no plugin '{}'. `plugin list` shows them", self.name))
    }

    fn installed(&self, context: &Context) -> Result<Installed> {
        self.find(context)?
            .installed
            .with_context(|| message!("{} is part of Context Code. A deny rule keeps a tool from the model", self.name))
    }

    fn switch(&self, context: &Context, enabled: bool) -> Result<View> {
        context.engine.host.store.save_plugin(&Installed { enabled, ..self.installed(context)? })?;
        context.engine.host.plugins.reload()?;
        let name = &self.name;
        Ok(changed(if enabled { tr!("{name} is on.") } else { tr!("{name} is off.") }))
    }
}
