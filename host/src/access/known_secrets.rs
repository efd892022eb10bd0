//! The secret values that we know of. One masker, built from them, serves models, phones, logs and reports.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use context_secrets::{FileKind, Masker, Secret};
use serde_json::Value;

use crate::config::text_file::{TextFile, read_text};
use crate::conversation::lock;
use crate::project::files;
use crate::store::Store;

/// A larger file is judged by its name alone.
const MAX_SECRET_FILE_BYTES: u64 = 16 << 20;
const MAX_SUSPECT_FILE_BYTES: u64 = 256 << 10;
/// The first request does not wait for a survey, so it gets the secrets among this many entries at the project's top.
const MOST_TOP_ENTRIES: usize = 500;
const SALT_KEY: &str = "mask-salt";

pub struct KnownSecrets {
    store: Store,
    root: PathBuf,
    state: Mutex<State>,
}

/// A value is never forgotten, as a key that was replaced may still work.
#[derive(Default)]
struct State {
    values: BTreeSet<Secret>,
    /// This is `None` until it is needed, and again after a new value is learnt.
    masker: Option<Arc<Masker>>,
    salt: Option<String>,
    /// What the stored credentials looked like when they were last read.
    store_version: Option<String>,
}

impl State {
    fn learn(&mut self, secrets: impl IntoIterator<Item = Secret>) {
        for secret in secrets {
            if self.values.insert(secret) {
                self.masker = None;
            }
        }
    }
}

impl KnownSecrets {
    pub fn new(store: Store, root: PathBuf) -> KnownSecrets {
        KnownSecrets { store, root, state: Mutex::default() }
    }

    pub fn masker(&self) -> Arc<Masker> {
        let mut state = lock(&self.state);
        if state.salt.is_none() {
            // Masks stay the same after a resume. If the store fails, they are only new ones.
            let fresh = uuid::Uuid::new_v4().to_string();
            state.salt = Some(self.store.state_or_insert(SALT_KEY, &fresh).unwrap_or(fresh));
            state.learn(in_environment());
            state.learn(self.at_top_of_project());
        }
        if let Ok(version) = self.store.credentials_version()
            && state.store_version.as_ref() != Some(&version)
        {
            state.learn(self.in_store());
            state.store_version = Some(version);
        }
        for token in self.store.passing_tokens() {
            state.learn(context_secrets::secrets_in_stored_value("token", &token));
        }
        let State { values, masker, salt, .. } = &mut *state;
        masker.get_or_insert_with(|| Arc::new(Masker::new(&*values, salt.as_deref().unwrap_or_default()))).clone()
    }

    pub fn learn(&self, secrets: impl IntoIterator<Item = Secret>) {
        lock(&self.state).learn(secrets);
    }

    pub fn learn_variables(&self, variables: &[(String, String)]) {
        self.learn(variables.iter().flat_map(|(name, value)| context_secrets::secrets_in_variable(name, value)));
    }

    /// Learns a file's values. Says whether it is a secret file.
    pub fn learn_file(&self, path: &Path, kind: FileKind) -> bool {
        let (is_secret, secrets) = examine(path, kind);
        self.learn(secrets);
        is_secret
    }

    /// Learns the keys and tokens in a file of any kind.
    pub fn learn_shapes_in(&self, path: &Path) {
        if let Ok(text) = read_text(path, MAX_SECRET_FILE_BYTES as usize) {
            self.learn(context_secrets::secrets_by_shape(&text));
        }
    }

    fn at_top_of_project(&self) -> Vec<Secret> {
        let paths =
            self.root.read_dir().into_iter().flatten().flatten().take(MOST_TOP_ENTRIES).map(|entry| entry.path());
        paths.filter_map(|path| Some(examine(&path, context_secrets::classify(&path)?).1)).flatten().collect()
    }

    fn in_store(&self) -> Vec<Secret> {
        let mut secrets = Vec::new();
        for stored in self.store.readable_credentials().unwrap_or_default() {
            collect("", &serde_json::from_slice(&stored).unwrap_or_default(), &mut secrets);
        }
        secrets
    }
}

fn examine(path: &Path, kind: FileKind) -> (bool, Vec<Secret>) {
    let limit = if kind == FileKind::Secrets { MAX_SECRET_FILE_BYTES } else { MAX_SUSPECT_FILE_BYTES };
    let Some(found) = path.metadata().ok().filter(std::fs::Metadata::is_file) else { return (false, Vec::new()) };
    let bytes = if found.len() <= limit { files::read(path).unwrap_or_default() } else { Vec::new() };
    let file = TextFile::decode(&bytes);
    let text = if file.is_binary() { "" } else { &file.text };
    let is_secret = context_secrets::has_secret_content(kind, path, text);
    let is_worth_reading = is_secret || kind == FileKind::Settings;
    (is_secret, if is_worth_reading { context_secrets::secrets_in_file(kind, path, text) } else { Vec::new() })
}

fn in_environment() -> impl Iterator<Item = Secret> {
    let variables = std::env::vars_os();
    variables.flat_map(|(name, value)| {
        context_secrets::secrets_in_variable(&name.to_string_lossy(), &value.to_string_lossy())
    })
}

fn collect(name: &str, value: &Value, secrets: &mut Vec<Secret>) {
    // An MCP server's argument is stored only if it was taken for a secret, and then as `SERVER_ARG1`.
    let is_argument = name.rsplit_once("_ARG").is_some_and(|(_, number)| number.parse::<u16>().is_ok());
    match value {
        Value::String(text) if is_argument || ["access", "refresh"].contains(&name) => {
            secrets.extend(context_secrets::secrets_in_stored_value("token", text));
        }
        Value::String(text) => secrets.extend(context_secrets::secrets_in_stored_value(name, text)),
        Value::Array(items) => {
            for item in items {
                collect(name, item, secrets);
            }
        }
        Value::Object(fields) => {
            for (name, value) in fields {
                collect(name, value, secrets);
            }
        }
        _ => {}
    }
}
