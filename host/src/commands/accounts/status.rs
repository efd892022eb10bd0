//! `/status`.

use anyhow::Result;
use serde_json::json;

use super::profile::as_json;
use crate::commands::{Context, ListingFlags, TextTable, View};
use crate::conversation::text::tokens;
use crate::store::Profile;

pub fn show(context: &Context, listing: ListingFlags) -> Result<View> {
    let engine = context.engine;
    let account = engine.host.providers().account(context.profile()?)?;
    let profile = &account.profile;
    let (model, effort) = match context.model {
        Some(model) => (Some(model.issuer.model.clone()).filter(|name| !name.is_empty()), model.effort()),
        None => (profile.model.clone().or(account.manifest().spec.default_model.clone()), profile.effort.as_deref()),
    };
    let chain: Vec<_> = engine.host.providers().fallbacks()?.iter().map(Profile::to_string).collect();
    let mode = engine.permissions.mode().to_string();
    let legacy = engine.host.providers().legacy_file();
    if listing.json {
        let mut status = as_json(&account, true);
        let more = json!({
            "model": model, "effort": effort, "fallbacks": chain, "permission_mode": mode,
            "config_dir": engine.host.config.path().to_string_lossy(), "migrated": legacy.is_none(),
        });
        for (name, value) in more.as_object().into_iter().flatten() {
            status[name] = value.clone();
        }
        return Ok(View::json(status));
    }
    let window = context
        .model
        .and_then(|model| model.known_info())
        .map(|info| format!("{} tokens", tokens(info.context_window.into())));
    let storage = match legacy {
        Some(file) => format!("{} is still there. /profile migrate says why", file.display()),
        None => format!("{}, with nothing left to migrate", engine.host.config.path().display()),
    };
    let rows = [
        ("Provider", Some(profile.provider.clone())),
        ("Profile", Some(profile.name.clone())),
        ("Model", model.or(Some("none saved. /model chooses one".into()))),
        ("Effort", effort.map(Into::into)),
        ("Window", window),
        ("Context profile", Some(engine.context_profile.get().profile.name.clone()).filter(|name| !name.is_empty())),
        ("Address", Some(account.base_url().into())),
        (
            "Credential",
            Some(account.check().map_or_else(|fault| format!("{fault:#}"), |()| account.source.to_string())),
        ),
        ("Agent name", Some(profile.agent_name.clone())),
        ("Fallbacks", Some(chain.join(", ")).filter(|chain| !chain.is_empty())),
        ("Mode", Some(mode)),
        ("Conversation", context.current.map(Into::into)),
        ("Store", Some(storage)),
    ];
    let rows = rows.into_iter().filter_map(|(name, value)| Some(vec![name.into(), value?])).collect();
    Ok(View::table(TextTable { headings: Vec::new(), rows }))
}
