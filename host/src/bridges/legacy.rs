//! Imports a bridge's entry from a legacy JSON file, once. The manifest names the entry and its fields.

use std::path::Path;

use anyhow::Result;
use context_language::{Context, message, tr};
use serde_json::{Map, Value};

use super::{BridgePlugin, BridgeSettings, Bridges, read_people};
use crate::config::text_file::TextFile;
use crate::project::files;

const FILES: [&str; 5] = [".config.json", "config.json", ".context.json", ".credentials.json", "../.context.json"];

impl Bridges {
    /// Gives what the user should know.
    pub fn import_legacy(&self) -> Vec<String> {
        let config = &self.engine.host.config;
        let found =
            FILES.iter().map(|name| config.path().join(name)).filter(|file| !config.is_borrowed() && file.is_file());
        let import = |file: std::path::PathBuf| {
            self.import_file(&file).unwrap_or_else(|error| Some(tr!("{} was not imported: {error:#}", file.display())))
        };
        found.filter_map(import).collect()
    }

    /// The file is deleted only if all that it holds is now in the store.
    fn import_file(&self, file: &Path) -> Result<Option<String>> {
        let store = &self.engine.host.store;
        let bytes = files::read(file)?;
        let text = TextFile::decode(&bytes).text;
        let mut imported = Vec::new();
        let mut entries = 0;
        // No key in such a file was meant for a plugin that the user has added since.
        for plugin in self.plugins().iter().filter(|plugin| plugin.code.is_bundled()) {
            let (name, Some(legacy)) = (&plugin.manifest.name, &plugin.manifest.spec.legacy) else { continue };
            let tried = format!("legacy-bridge-tried:{name}");
            if !text.contains(&legacy.entry) || store.state::<bool>(&tried)?.is_some() {
                continue;
            }
            let content: Map<String, Value> = serde_json::from_str(&text).context("it is not JSON")?;
            if let Some(entry) = content
                .get(&legacy.entry)
                .filter(|_| BridgeSettings::of(store, name).is_ok_and(|own| own == BridgeSettings::default()))
            {
                let settings = settings_in(entry, plugin).with_context(|| message!("in {}", legacy.entry))?;
                BridgeSettings::change(store, name, |own| own.clone_from(&settings))?;
                imported.push(legacy.entry.clone());
            }
            entries = content.len();
            store.set_state(&tried, &true)?;
        }
        if imported.is_empty() {
            return Ok(None);
        }
        let is_deleted = imported.len() == entries && std::fs::remove_file(file).is_ok();
        let names = imported.join(&tr!(" and "));
        let file = file.display();
        Ok(Some(match is_deleted {
            true => tr!("Imported {names} from {file}, and deleted the file."),
            false => tr!(
                "Imported {names} from {file}, which is not ours to change. Delete that from it, as it is no longer read and \
                 not encrypted."
            ),
        }))
    }
}

fn settings_in(entry: &Value, plugin: &BridgePlugin) -> Result<BridgeSettings> {
    let spec = &plugin.manifest.spec;
    let legacy = spec.legacy.as_ref().context("it has no legacy form")?;
    let people = |field: &Value| {
        let words =
            field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice).iter().filter(|value| !value.is_null());
        read_people(
            spec,
            &words.map(|value| value.as_str().map_or(value.to_string(), Into::into)).collect::<Vec<_>>().join(","),
        )
    };
    let mut settings = BridgeSettings::default();
    settings.key = legacy.key.as_ref().and_then(|field| Some(entry[field].as_str()?.trim().into()));
    settings.is_on = entry[&legacy.running] == true && settings.key.is_some() == spec.key.is_some();
    // A negative id is a group's.
    settings.recipient = people(&entry[&legacy.recipient])?.pop().filter(|chat| !chat.starts_with('-'));
    for person in people(&entry[&legacy.allowed])?.iter().chain(&settings.recipient.clone()) {
        settings.allow(person);
    }
    Ok(settings)
}
