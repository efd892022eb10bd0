//! `/plugin`.

use anyhow::{Context as _, Result, ensure};
use clap::{Args, Subcommand};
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
            Action::List(listing) => {
                let all: Vec<_> = plugins.entries()?.iter().map(described).collect();
                let row = |plugin: &Value| {
                    ["name", "kind", "state", "description"]
                        .map(|key| plugin[key].as_str().unwrap_or_default().into())
                        .into()
                };
                Ok(if listing.json {
                    View::json(all)
                } else {
                    View::table(TextTable {
                        headings: vec!["Plugin", "Kind", "State", "Description"],
                        rows: all.iter().map(row).collect(),
                    })
                })
            }
            Action::Show { plugin, listing } => {
                let entry = plugin.find(context)?;
                let about = described(&entry);
                let rows = ["name", "kind", "state", "description", "source", "sha256"]
                    .iter()
                    .filter_map(|&key| Some(vec![key.into(), about[key].as_str()?.into()]));
                let table = View::table(TextTable { headings: Vec::new(), rows: rows.collect() });
                Ok(if listing.json {
                    View::json(about)
                } else {
                    table.and(View::text(bullets(
                        "It may",
                        &entry.plugin.map(|plugin| plugin.manifest.capabilities()).unwrap_or_default(),
                    )))
                })
            }
            Action::Add { source, yes } => source.checked(context, move |context, package| add(context, package, yes)),
            Action::Remove { plugin, yes } => {
                let row = plugin.installed(context)?;
                context.confirm(
                    yes,
                    format!("Delete the {} plugin, with any profiles and keys of its own?", row.name),
                    move |context| {
                        context.engine.host.plugins.remove(&row)?;
                        Ok(changed(format!("Removed {}.", row.name)))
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
                Ok(View::text(format!(
                    "{} is a valid {}.\n{}",
                    plugin.manifest.name,
                    plugin.manifest.spec.name(),
                    bullets("It asks to", &plugin.manifest.capabilities())
                )))
            }),
            Action::Pack(source) => source.checked(context, |context, package| {
                let name = format!("{}.plugin.wasm", package.plugin.manifest.name);
                let bytes = package.packed()?;
                files::write(&context.engine.project.resolve(&name), &bytes)
                    .with_context(|| format!("cannot write {name}"))?;
                Ok(View::link(format!("{}  {name}", digest(&bytes))))
            }),
            Action::New { kind, name } => {
                scaffold::write(kind, &name, &project.root().join(&name))?;
                Ok(View::text(format!(
                    "Wrote {name}/. To build and install it:\n  cd {name}\n  cargo build --release\n  context plugin add ."
                )))
            }
        }
    }
}

fn changed(words: String) -> View {
    View::text(words).and(View::Reconfigure)
}

fn bullets(heading: &str, capabilities: &[String]) -> String {
    if capabilities.is_empty() {
        format!("{heading} reach nothing outside its sandbox.")
    } else {
        format!("{heading}:\n- {}", capabilities.join("\n- "))
    }
}

fn described(PluginEntry { name, installed, plugin }: &PluginEntry) -> Value {
    let state = match (installed, plugin) {
        (None, _) => "bundled",
        (Some(row), _) if !row.enabled => "off",
        (_, Ok(_)) => "on",
        (_, Err(_)) => "broken",
    };
    let usable = plugin.as_ref().ok();
    let about = plugin.as_ref().map_or_else(|error| format!("{error:#}"), |plugin| plugin.manifest.description.clone());
    json!({
        "name": name,
        "kind": usable.map(|plugin| plugin.manifest.spec.name()),
        "state": state,
        "description": about,
        "source": installed.as_ref().map(|row| &row.source),
        "sha256": usable.map(|plugin| &plugin.code.digest),
        "grants": usable.map(|plugin| plugin.manifest.capabilities()),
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
        None => format!("{name}, a {}: {description}\n{}", spec.name(), bullets("It asks to", &capabilities)),
        Some(_) if capabilities.is_empty() => format!("This update of {name} asks for nothing new."),
        Some(_) => bullets(&format!("This update of {name} also asks to"), &capabilities),
    };
    let question = if context.can_ask { "Grant this?".into() } else { format!("{shown}\nGrant this?") };
    let done = format!("Installed {name}.");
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
        Ok(View::wait("Checking the plugin", work, |context, package| {
            then(context, package.context("that plugin cannot be used")?)
        }))
    }
}

impl Named {
    fn find(&self, context: &Context) -> Result<PluginEntry> {
        let found = context.engine.host.plugins.entries()?.into_iter().rfind(|entry| entry.name == self.name);
        found.with_context(|| format!("there is no plugin '{}'. `plugin list` shows them", self.name))
    }

    fn installed(&self, context: &Context) -> Result<Installed> {
        self.find(context)?
            .installed
            .with_context(|| format!("{} is part of Context Code. A deny rule keeps a tool from the model", self.name))
    }

    fn switch(&self, context: &Context, enabled: bool) -> Result<View> {
        context.engine.host.store.save_plugin(&Installed { enabled, ..self.installed(context)? })?;
        context
            .engine
            .host
            .plugins
            .reload()
            .map(|()| changed(format!("{} is {}.", self.name, if enabled { "on" } else { "off" })))
    }
}
