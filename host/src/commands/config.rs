//! `/config`.

use anyhow::Result;
use clap::{Args, ValueEnum};
use context_language::{ensure, phrase, tr};
use serde_json::{Value, json};

use super::{Choice, Context, Dialog, TextTable, View};
use crate::config::json;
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
        Entry { value: json!(settings)[&name].take(), name, meaning: super::translated(described.get_help()) }
    }

    /// The value as one would type it.
    fn typed(&self) -> Option<String> {
        (!self.value.is_null()).then(|| self.value.as_str().map_or(self.value.to_string(), Into::into))
    }

    fn shown(&self) -> String {
        self.typed().unwrap_or(tr!("(default)"))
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
                View::pick(tr!("Change a setting"), choices.collect(), |context, index| {
                    Ok(ask_for(context, Setting::value_variants()[index]))
                })
            }
            None => {
                let rows = entries.map(|entry| vec![entry.name.clone(), entry.shown(), entry.meaning]).collect();
                View::table(TextTable { headings: vec![tr!("Setting"), tr!("Value"), tr!("Meaning")], rows })
            }
        })
    }
}

fn ask_for(context: &Context, key: Setting) -> View {
    let entry = Entry::of(key, &context.engine.host.settings());
    let question = tr!("{} (empty for the default)", entry.meaning);
    View::Dialog(Dialog::text(question, &entry.typed().unwrap_or_default(), false, move |context, typed| {
        change(context, key, Some(&typed))
    }))
}

fn change(context: &Context, key: Setting, typed: Option<&str>) -> Result<View> {
    let engine = context.engine;
    let typed = typed.filter(|typed| !typed.is_empty());
    let name = Entry::of(key, &engine.host.settings()).name;
    save(context, &name, typed)?;
    if key == Setting::Language {
        Settings::load(&engine.host.config)?.choose_language();
    }
    let note = typed.map_or(tr!("{name} is back to its default."), |typed| tr!("{name} is now {typed}."));
    Ok(View::Several(vec![View::text(note), View::Reconfigure]))
}

pub(super) fn save(context: &Context, name: &str, typed: Option<&str>) -> Result<()> {
    edit_settings(context, |editor| match typed {
        Some(typed) => editor.set(&[], name, &Settings::value_of(name, typed)?),
        None => editor.remove(&[], name),
    })
}

/// Changes the user's settings file.
pub(super) fn edit_settings(context: &Context, edit: impl FnOnce(&json::Editor) -> Result<()>) -> Result<()> {
    let config = &context.engine.host.config;
    let advice = phrase!("Edit its settings.json yourself, or set CONTEXT_CONFIG_DIR");
    ensure!(!config.is_borrowed(), "the folder in CLAUDE_CONFIG_DIR belongs to another program. {advice}");
    files::edit_json(&context.engine.project.resolve(&config.settings_file().to_string_lossy()), edit)
}
