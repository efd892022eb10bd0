//! Checks that each catalogue translates every message, with the same placeholders, and has no others.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory, ValueEnum};
use context_language::placeholders;
use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::Arguments;
use crate::commands::Slash;
use crate::config::Setting;

/// The keys of a bundled plugin's manifest whose text a person reads. Each value under `modes` and `url-warnings` is one too.
const MANIFEST_TEXTS: [&str; 9] =
    ["description", "help", "key-help", "address-help", "label", "intro", "links", "modes", "url-warnings"];

fn files_in(folder: &str, ending: &str) -> Vec<PathBuf> {
    let paths =
        ignore::Walk::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.to_string_lossy().ends_with(ending)).collect()
}

/// The first argument that is a string and nothing else.
fn first_text(arguments: TokenStream) -> Option<String> {
    let tokens: Vec<_> = arguments.into_iter().collect();
    tokens.split(|token| token.to_string() == ",").find_map(|argument| match argument {
        [TokenTree::Literal(literal)] => {
            litrs::StringLit::parse(literal.to_string()).ok().map(|text| text.value().into())
        }
        _ => None,
    })
}

/// `imported` are the names that the file takes from `context_language`.
fn collect_messages(code: TokenStream, imported: &str, messages: &mut BTreeSet<String>) {
    let tokens: Vec<_> = code.into_iter().collect();
    for (index, token) in tokens.iter().enumerate() {
        let TokenTree::Group(group) = token else { continue };
        collect_messages(group.stream(), imported, messages);
        let Some(text) = first_text(group.stream()).filter(|_| group.delimiter() == Delimiter::Parenthesis) else {
            continue;
        };
        let before: Vec<_> = tokens[index.saturating_sub(3)..index].iter().map(ToString::to_string).collect();
        match before.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [.., "counted"] => drop(messages.insert(format!("{{count}} {text}"))),
            [.., ".", "context"] if imported.contains("Context") => drop(messages.insert(text)),
            [":", "bail" | "ensure" | "anyhow", "!"] => {}
            [.., "tr" | "message" | "phrase", "!"] => drop(messages.insert(text)),
            [.., name @ ("bail" | "ensure" | "anyhow"), "!"] if imported.contains(name) => drop(messages.insert(text)),
            _ => {}
        }
    }
}

fn collect_help(command: &Command, messages: &mut BTreeSet<String>) {
    let of_arguments = command.get_arguments().filter(|argument| !argument.is_hide_set()).flat_map(|argument| {
        let values = argument.get_possible_values().into_iter().map(|value| value.get_help().cloned());
        values.chain([argument.get_help().cloned()])
    });
    let texts = [command.get_about().cloned(), command.get_after_help().cloned()].into_iter().chain(of_arguments);
    messages.extend(texts.flatten().map(|text| text.to_string()));
    for action in command.get_subcommands() {
        collect_help(action, messages);
    }
}

fn collect_manifest(table: &toml::Table, is_all_text: bool, messages: &mut BTreeSet<String>) {
    for (key, value) in table {
        let is_text = is_all_text || MANIFEST_TEXTS.contains(&key.as_str());
        match value {
            toml::Value::String(text) if is_text => drop(messages.insert(text.clone())),
            // A tool's description is for the model.
            toml::Value::Table(inner) if key != "tool" => collect_manifest(inner, is_text, messages),
            _ => {}
        }
    }
}

fn messages() -> BTreeSet<String> {
    let mut messages = BTreeSet::new();
    for path in [files_in("src", ".rs"), files_in("permissions/src", ".rs")].concat() {
        let source = std::fs::read_to_string(&path).unwrap();
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let imports = code.split("\nuse context_language::").skip(1).map(|rest| rest.split(';').next().unwrap());
        collect_messages(code.parse().unwrap(), &imports.collect::<String>(), &mut messages);
    }
    for command in [Arguments::command(), Slash::command()] {
        let mut command = command.disable_help_flag(true).disable_version_flag(true).disable_help_subcommand(true);
        command.build();
        collect_help(&command, &mut messages);
    }
    messages.extend(
        Setting::value_variants().iter().filter_map(|key| Some(key.to_possible_value()?.get_help()?.to_string())),
    );
    for path in [files_in("../plugins", "plugin.toml"), files_in("src", "builtin.toml")].concat() {
        collect_manifest(&toml::from_str(&std::fs::read_to_string(path).unwrap()).unwrap(), false, &mut messages);
    }
    let placeholder = regex::Regex::new(r"\{[^}]*\}").unwrap();
    messages.retain(|message| placeholder.replace_all(message, "").contains(|c: char| c.is_ascii_alphabetic()));
    messages
}

#[test]
fn every_message_has_a_translation_with_the_same_placeholders() {
    let messages = messages();
    let catalogues = files_in("language/catalogues", ".po");
    assert!(!catalogues.is_empty());
    for path in catalogues {
        let mut faults = Vec::new();
        let mut missing = messages.clone();
        for entry in rspolib::pofile(path.as_path()).unwrap().entries {
            let forms: Vec<_> =
                entry.msgstr.iter().filter(|_| entry.msgid_plural.is_none()).chain(&entry.msgstr_plural).collect();
            if !missing.remove(&entry.msgid) {
                faults.push(format!("not used: {:?}", entry.msgid));
            }
            if forms.is_empty()
                || forms.iter().any(|form| form.is_empty() || placeholders(form) != placeholders(&entry.msgid))
            {
                faults.push(format!("empty, or with other placeholders: {:?}", entry.msgid));
            }
        }
        faults.extend(missing.iter().map(|message| format!("missing: {message:?}")));
        assert!(faults.is_empty(), "in {}:\n{}", path.display(), faults.join("\n"));
    }
}
