//! `/skills`.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{Context as _, bail, ensure, message, phrase, shown, tr};
use serde_json::{Value, json};

use super::{Context, ListingFlags, TextTable, View};
use crate::config::text_file::TextFile;
use crate::conversation::text::shorten;
use crate::knowledge::skill_import::SOURCES;
use crate::knowledge::{FileOwner, Library, Skill, registry};
use crate::project::files;

#[derive(Args)]
#[command(disable_help_subcommand = true, args_conflicts_with_subcommands = true)]
pub struct Skills {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    listing: ListingFlags,
}

#[derive(Subcommand)]
enum Action {
    /// List them all
    List(ListingFlags),
    /// List those that match some words
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        listing: ListingFlags,
    },
    /// Copy other agents' skills to .context/skills. None is overwritten
    Import {
        /// Only from this folder
        #[arg(value_parser = SOURCES)]
        source: Option<String>,
        /// From your home folder to your own skills
        #[arg(long)]
        user: bool,
    },
    /// Write each project skill's compact rules to .context/skills/REGISTRY.md
    Registry {
        /// Write nothing, and fail if the file is stale
        #[arg(long)]
        check: bool,
    },
}

impl Skills {
    pub fn run(self, context: &Context) -> Result<View> {
        let library = context.engine.library();
        let skills = library.skills();
        let view = match self.action.unwrap_or(Action::List(self.listing)) {
            Action::List(listing) => list(&library, skills.items.iter(), listing),
            Action::Search { words, listing } => {
                list(&library, skills.search(&words.join(" ")).into_iter().take(20), listing)
            }
            Action::Import { source, user } => {
                let sources = source.as_deref().map_or(SOURCES.to_vec(), |source| vec![source]);
                return import(&library, &sources, if user { FileOwner::User } else { FileOwner::Project });
            }
            Action::Registry { check } => {
                let text = library.registry(&skills.items);
                let path = library.project.resolve(registry::FILE);
                ensure!(path.starts_with(library.project.root()), "{} leads outside the project", registry::FILE);
                let saved = files::read(&path).map(|bytes| TextFile::decode(&bytes).text.replace("\r\n", "\n"));
                match saved.is_ok_and(|saved| saved == text) {
                    true => View::text(tr!("{} is up to date.", registry::FILE)),
                    false if check => {
                        bail!("{} is stale or missing. `context skills registry` writes it", registry::FILE)
                    }
                    false => {
                        files::write(&path, text.as_bytes())
                            .with_context(|| message!("cannot write {}", registry::FILE))?;
                        View::text(tr!("Wrote {}.", registry::FILE))
                    }
                }
            }
        };
        Ok(view.and(View::warnings(skills.faults.iter().map(shown).collect())))
    }
}

fn list<'a>(library: &Library, skills: impl Iterator<Item = &'a Skill>, listing: ListingFlags) -> View {
    let scope = |skill: &Skill| if skill.origin == FileOwner::User { phrase!("user") } else { phrase!("project") };
    if listing.json {
        let entry = |skill: &Skill| json!({ "name": skill.name, "description": skill.description, "scope": scope(skill).english(), "folder": library.project.display(&skill.folder) });
        return View::json(skills.map(entry).collect::<Value>());
    }
    let rows: Vec<_> = skills
        .map(|skill| vec![skill.name.clone(), scope(skill).shown(), shorten(&skill.description, 160).into()])
        .collect();
    if rows.is_empty() {
        View::text(tr!("No skills. One is a file .context/skills/NAME/SKILL.md."))
    } else {
        View::table(TextTable { headings: vec![tr!("Skill"), tr!("From"), tr!("Description")], rows })
    }
}

fn import(library: &Library, sources: &[&str], origin: FileOwner) -> Result<View> {
    let mut lines = Vec::new();
    let mut failed = false;
    for (from, to) in library.importable(sources, origin) {
        let [source, target] = [&from, &to].map(|path| library.project.display(path));
        lines.push(match to.symlink_metadata().is_err().then(|| library.import_skill(&from, &to, origin)) {
            None => tr!("Skipped {source}: {target} exists."),
            Some(Ok(())) => tr!("Copied {source} to {target}."),
            Some(Err(error)) => {
                failed = true;
                tr!("Could not copy {source}: {error:#}.")
            }
        });
    }
    ensure!(!failed, "{}", lines.join("\n"));
    let nothing = || View::text(tr!("There are no skills in {}/skills.", sources.join("/skills, ")));
    Ok(if lines.is_empty() { nothing() } else { View::text(lines.join("\n")) })
}
