//! `/status`.

use anyhow::Result;
use context_language::{shown, tr};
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
        .map(|info| tr!("{} tokens", tokens(info.context_window.into())));
    let storage = match legacy {
        Some(file) => tr!("{} is still there. /profile migrate says why", file.display()),
        None => tr!("{}, with nothing left to migrate", engine.host.config.path().display()),
    };
    let rows = [
        (tr!("Provider"), Some(profile.provider.clone())),
        (tr!("Profile"), Some(profile.name.clone())),
        (tr!("Model"), model.or(Some(tr!("none saved. /model chooses one")))),
        (tr!("Effort"), effort.map(Into::into)),
        (tr!("Window"), window),
        (
            tr!("Context profile"),
            Some(engine.context_profile.get().profile.name.clone()).filter(|name| !name.is_empty()),
        ),
        (tr!("Address"), Some(account.base_url().into())),
        (tr!("Credential"), Some(account.check().map_or_else(shown, |()| shown(&account.source)))),
        (tr!("Agent name"), Some(profile.agent_name.clone())),
        (tr!("Fallbacks"), Some(chain.join(", ")).filter(|chain| !chain.is_empty())),
        (tr!("Mode"), Some(mode)),
        (tr!("Conversation"), context.current.map(Into::into)),
        (tr!("Store"), Some(storage)),
    ];
    let rows = rows.into_iter().filter_map(|(name, value)| Some(vec![name, value?])).collect();
    Ok(View::table(TextTable { headings: Vec::new(), rows }))
}
