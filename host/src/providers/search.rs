//! A search of the web, by the model's own provider or else by the profile that the user has chosen for that.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Model;
use crate::conversation::{Events, Usage};
use crate::log::OrLog;
use crate::plugins::chat;
use crate::plugins::search::{Findings, Query};
use crate::store::Spender;

#[derive(Clone)]
pub struct SearchRequest {
    pub query: String,
    pub allowed_domains: Vec<String>,
    pub blocked_domains: Vec<String>,
}

impl Model {
    /// What it costs is counted for `spender`.
    pub async fn search(self: Arc<Self>, request: SearchRequest, spender: Spender) -> Result<(Findings, Usage)> {
        let providers = self.account.providers.clone();
        let chosen = providers.settings.search_profile.as_ref();
        let failure = match self.search_here(&request, &spender).await {
            Ok(found) => return Ok(found),
            Err(error) => error,
        };
        // A gateway, or an account, may lack the search that its provider has.
        let Some(reference) = chosen else {
            return Err(failure
                .context("The search failed. The user can choose a profile for searches with /config searchProfile"));
        };
        let profile = providers.find_profile(reference).context("The setting searchProfile is wrong")?;
        if profile.is(&self.account.profile) {
            return Err(failure);
        }
        let found = providers.model(profile, None).await?.search_here(&request, &spender).await;
        found.with_context(|| format!("The search through {reference}, which the setting searchProfile names, failed"))
    }

    async fn search_here(&self, request: &SearchRequest, spender: &Spender) -> Result<(Findings, Usage)> {
        let account = &self.account;
        ensure!(account.manifest().spec.searches, "{} has no search of its own", account.profile.provider);
        // The notice of a retry would void the text of a reply that is on the screen.
        let events = Events::unheard();
        let SearchRequest { query: text, allowed_domains, blocked_domains } = request.clone();
        let model = self.issuer.model.clone();
        let model_info = self.info(&events).await?;
        let query = Query { account: account.for_plugin(), model, model_info, text, allowed_domains, blocked_domains };
        let findings = account.request(&events, |component| component.search(&query)).await?;
        let chat::Usage { input, output, cache_read, cache_write } = findings.usage;
        let cost = findings.cost.or(self.listed_cost(&findings.usage)).filter(|cost| cost.is_finite());
        let usage = Usage { input, output, cache_read, cache_write, cost };
        let spender = Spender { agent: format!("{} search", spender.agent), ..spender.clone() };
        account.providers.store.add_usage(&spender, &account.profile, &query.model, usage).or_log("counting a search");
        Ok((findings, usage))
    }
}
