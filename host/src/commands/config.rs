//! `/config`.

use anyhow::{Context as _, Result};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::{Choice, Context, Dialog, TextTable, View};
use crate::config::text_file::TextFile;
use crate::config::{Setting, Settings};
use crate::project::files;

#[derive(Args)]
pub struct Config {
    /// The setting [default: show them all]
    #[arg(ignore_case = true)]
    key: Option<Setting>,
    /// Its new value
    #[arg(value_name = "VALUE")]
    value: Option<String>,
    /// Return the setting to its default
    #[arg(long, requires = "key", conflicts_with = "value")]
    unset: bool,
    /// Show as JSON
    #[arg(long, conflicts_with_all = ["value", "unset"])]
    pub json: bool,
}

/// One setting, in words.
struct Entry {
    name: String,
    meaning: String,
    value: Value,
}

impl Entry {
    fn of(key: Setting, settings: &Settings) -> Self {
        let described = key.to_possible_value().unwrap_or_default();
        let name = described.get_name().to_owned();
        let meaning = described.get_help().map(ToString::to_string);
        Entry { value: json!(settings)[&name].take(), name, meaning: meaning.unwrap_or_default() }
    }

    /// The value as one would type it.
    fn typed(&self) -> Option<String> {
        (!self.value.is_null()).then(|| self.value.as_str().map_or(self.value.to_string(), Into::into))
    }

    fn shown(&self) -> String {
        self.typed().unwrap_or("(default)".into())
    }
}

impl Config {
    pub fn run(self, context: &Context) -> Result<View> {
        let settings = &context.engine.host.settings();
        let entries = Setting::value_variants().iter().map(|&key| Entry::of(key, settings));
        Ok(match self.key {
            Some(key) if self.unset || self.value.is_some() => change(context, key, self.value.as_deref())?,
            Some(key) if self.json => View::text(Entry::of(key, settings).value.to_string()),
            Some(key) => View::text(Entry::of(key, settings).shown()),
            None if self.json => View::json(settings),
            None if context.can_ask => {
                let choices = entries
                    .map(|entry| Choice { label: format!("{}: {}", entry.name, entry.shown()), note: entry.meaning });
                View::pick("Change a setting", choices.collect(), |context, index| {
                    Ok(ask_for(context, Setting::value_variants()[index]))
                })
            }
            None => {
                let rows = entries.map(|entry| vec![entry.name.clone(), entry.shown(), entry.meaning]).collect();
                View::table(TextTable { headings: vec!["Setting", "Value", "Meaning"], rows })
            }
        })
    }
}

fn ask_for(context: &Context, key: Setting) -> View {
    let entry = Entry::of(key, &context.engine.host.settings());
    let question = format!("{} (empty for the default)", entry.meaning);
    View::Dialog(Dialog::text(question, &entry.typed().unwrap_or_default(), false, move |context, typed| {
        change(context, key, Some(&typed))
    }))
}

fn change(context: &Context, key: Setting, typed: Option<&str>) -> Result<View> {
    let engine = context.engine;
    let typed = typed.filter(|typed| !typed.is_empty());
    let name = Entry::of(key, &engine.host.settings()).name;
    save(context, &name, typed)?;
    let note = typed.map_or(format!("{name} is back to its default."), |typed| format!("{name} is now {typed}."));
    Ok(View::Several(vec![View::text(note), View::Reconfigure]))
}

pub(super) fn save(Context { engine, .. }: &Context, name: &str, typed: Option<&str>) -> Result<()> {
    let file = engine.project.resolve(&engine.host.config.settings_file().to_string_lossy());
    let content = Settings::file_with(&engine.host.config, name, typed)?;
    // The file keeps its encoding, and any byte in it that is not text.
    let before = files::read(&file).unwrap_or_default();
    let bytes = TextFile::decode(&before).encode(&content).unwrap_or_else(|_| content.into_bytes());
    files::write(&file, &bytes).with_context(|| format!("cannot write {}", file.display()))
}
