//! `/ctx profile`.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{Context as _, bail, ensure, looked_up, message, tr};
use serde_json::{Value, json};

use super::{Context, ListingFlags, TextTable, View, config};
use crate::config::variable;
use crate::project::files;
use crate::window::profile::{VARIABLES, check_name};

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct Profiles {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List them
    List(ListingFlags),
    /// Show every key of one, its parents' included
    Show {
        /// [default: the one in use]
        #[arg(value_name = "CONTEXT_PROFILE")]
        name: Option<String>,
        #[command(flatten)]
        listing: ListingFlags,
    },
    /// Show where two differ
    Diff {
        #[arg(value_name = "CONTEXT_PROFILE")]
        first: String,
        #[arg(value_name = "CONTEXT_PROFILE")]
        second: String,
    },
    /// Write a new one to .context/profiles
    Create {
        name: String,
        /// Its parent
        #[arg(long, value_name = "CONTEXT_PROFILE")]
        from: Option<String>,
        /// For all your projects
        #[arg(long, alias = "global")]
        user: bool,
    },
    /// Use one from now on, or `none`
    Set {
        #[arg(value_name = "CONTEXT_PROFILE")]
        name: String,
    },
}

impl Profiles {
    pub fn run(self, context: &Context) -> Result<View> {
        let engine = context.engine;
        let active = &context.engine.context_profile;
        match self.action.unwrap_or(Action::List(ListingFlags::default())) {
            Action::List(listing) => list(context, listing),
            Action::Show { name, listing } => {
                let profile = name.map_or_else(|| active.load(), |name| active.folders.load(&name).map(Into::into))?;
                let rows = profile.entries().into_iter().map(|(key, value)| vec![key, value]).collect();
                Ok(if listing.json {
                    View::json(&*profile)
                } else {
                    View::table(TextTable { headings: Vec::new(), rows })
                })
            }
            Action::Diff { first, second } => {
                let pairs =
                    active.folders.load(&first)?.entries().into_iter().zip(active.folders.load(&second)?.entries());
                let differing =
                    pairs.filter(|(a, b)| a != b && !["profile.name", "profile.description"].contains(&a.0.as_str()));
                let rows = [vec![String::new(), first, second]]
                    .into_iter()
                    .chain(differing.map(|((key, a), (_, b))| vec![key, a, b]));
                Ok(View::table(TextTable { headings: Vec::new(), rows: rows.collect() }))
            }
            Action::Create { name, from, user } => {
                check_name(&name)?;
                if let Some(parent) = &from {
                    active.folders.load(parent)?;
                }
                let base =
                    if user { engine.host.config.path().to_owned() } else { engine.project.root().join(".context") };
                let path = base.join(format!("profiles/{name}.toml"));
                let shown = engine.project.display(&path);
                ensure!(path.symlink_metadata().is_err(), "{shown} exists. Edit it, or choose another name");
                if let Some(Some(other)) = active.folders.list()?.get(&name).filter(|_| from.as_ref() != Some(&name)) {
                    let other = engine.project.display(other);
                    bail!("{other} has that name. Edit it, choose another name, or extend it with --from {name}");
                }
                let parent = from.map(|parent| format!("inherits = \"{parent}\"\n")).unwrap_or_default();
                let text = format!(
                    "[profile]\nname = \"{name}\"\n{parent}\n# `context ctx profile show {name}` lists every key.\n[budget]\n# max_cost_usd = 2.0\n"
                );
                files::write(&path, text.as_bytes()).with_context(|| message!("cannot write {shown}"))?;
                Ok(View::text(tr!("Wrote {shown}.")))
            }
            Action::Set { name } => {
                active.set(active.folders.load(&name)?);
                let saved = config::save(context, "contextProfile", Some(name.as_str()).filter(|&name| name != "none"));
                let overriding = VARIABLES
                    .into_iter()
                    .find(|name| variable(name).is_some())
                    .map(|name| tr!("{name} is set, and decides for new processes."));
                let warnings = saved
                    .err()
                    .map(|error| tr!("It was not saved for later runs: {error:#}"))
                    .into_iter()
                    .chain(overriding);
                Ok(View::text(tr!("The context profile is now {name}.")).and(View::warnings(warnings.collect())))
            }
        }
    }
}

fn list(context: &Context, listing: ListingFlags) -> Result<View> {
    let active = &context.engine.context_profile;
    let current = active.load().map(|profile| profile.profile.name.clone()).unwrap_or_default();
    let describe = |(name, file): (String, Option<std::path::PathBuf>)| {
        let (about, shown_about) = match active.folders.load(&name).map(|profile| profile.profile.description) {
            Ok(about) if file.is_none() => (about.clone(), looked_up(&about).into()),
            Ok(about) => (about.clone(), about),
            Err(error) => (format!("{error:#}"), tr!("{error:#}")),
        };
        let from = file.map_or(message!("built in"), |file| context.engine.project.display(&file).into());
        (name, from, if listing.json { about } else { shown_about })
    };
    let all = active.folders.list()?.into_iter().map(describe);
    Ok(match listing.json {
        true => View::json(all.map(|(name, from, about)| json!({ "active": name == current, "name": name, "from": from.english(), "description": about })).collect::<Value>()),
        false => {
            let rows = all.map(|(name, from, about)| vec![format!("{} {name}", if name == current { '●' } else { '○' }), from.shown(), about]);
            View::table(TextTable { headings: vec![tr!("Profile"), tr!("From"), tr!("Description")], rows: rows.collect() })
        }
    })
}
