//! A sign-in's tokens, and their refresh and revocation.

use std::sync::Arc;

use anyhow::Result;
use context_language::{Message, ensure, message};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Discovery, fetch};
use crate::conversation::text::shorten;
use crate::net::Http;
use crate::plugins::chat::ErrorKind;
use crate::providers::failure::Failure;
use crate::providers::{Credential, Providers};
use crate::store::Profile;

/// A token is replaced this long before it expires, so that it outlasts the request.
const MARGIN_SECONDS: i64 = 60;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    refresh: String,
    /// In Unix seconds.
    expires: i64,
    pub subject: String,
    pub email: String,
    pub(super) client_id: String,
    resource: Option<String>,
    /// Kept with the tokens, so that no later setting can send them elsewhere.
    token_endpoint: String,
    revocation_endpoint: Option<String>,
}

impl Tokens {
    pub(super) fn unissued(client_id: String, resource: Option<String>, discovery: &Discovery) -> Self {
        let token_endpoint = discovery.token_endpoint.clone();
        let revocation_endpoint = discovery.revocation_endpoint.clone();
        Tokens { client_id, resource, token_endpoint, revocation_endpoint, ..Tokens::default() }
    }

    pub fn is_due(&self) -> bool {
        self.expires.saturating_sub(MARGIN_SECONDS) <= Timestamp::now().as_second()
    }

    /// Asks the token endpoint. Gives the new tokens, and its whole answer.
    pub(super) async fn exchange(&self, http: &Http, grant: &[(&str, &str)]) -> Result<(Tokens, Value), Failure> {
        let resource = self.resource.as_deref().map(|resource| ("resource", resource));
        let form: Vec<_> =
            grant.iter().copied().chain([("client_id", self.client_id.as_str())]).chain(resource).collect();
        let (status, answer) = fetch(http, &self.token_endpoint, &form)
            .await
            .map_err(|error| Failure::new(ErrorKind::Network, message!("{error}")))?;
        let Some(access) = answer["access_token"].as_str().filter(|_| status == 200) else {
            let places = ["/error_description", "/error/message", "/error"];
            let words = places.iter().find_map(|place| answer.pointer(place)?.as_str());
            let secrets = grant.iter().skip(1).map(|(_, value)| *value).chain([self.access.as_str()]);
            let masker = context_secrets::Masker::of_values(secrets);
            let words = words.map(|words| shorten(&masker.blank_out(words, "[secret]"), 300).into_owned());
            let words = words.map_or_else(|| message!("no reason given"), Message::from);
            let kind = if status == 429 || status >= 500 { ErrorKind::Overloaded } else { ErrorKind::Auth };
            return Err(Failure::new(kind, message!("the sign-in was not accepted: {words} (HTTP {status})")));
        };
        let tokens = Tokens {
            access: access.into(),
            refresh: answer["refresh_token"].as_str().unwrap_or(&self.refresh).into(),
            expires: Timestamp::now().as_second().saturating_add(answer["expires_in"].as_i64().unwrap_or(3600)),
            ..self.clone()
        };
        Ok((tokens, answer))
    }

    pub async fn revoke(&self, http: &Http) -> Result<()> {
        let Some(endpoint) = &self.revocation_endpoint else { return Ok(()) };
        let form =
            [("token", self.refresh.as_str()), ("token_type_hint", "refresh_token"), ("client_id", &self.client_id)];
        let (status, _) = fetch(http, endpoint, &form).await?;
        ensure!(status < 300, "it answered HTTP {status}");
        Ok(())
    }
}

impl Providers {
    /// Gives tokens that are newer than `spent`. It runs to its end even if the caller is interrupted.
    pub(in crate::providers) async fn refresh(
        self: &Arc<Self>,
        profile: &Profile,
        spent: Tokens,
    ) -> Result<Tokens, Failure> {
        let providers = self.clone();
        let profile = profile.clone();
        let busy = self.refreshing.clone().lock_owned().await;
        let task = tokio::spawn(async move {
            let _busy = busy;
            providers.refresh_alone(&profile, &spent).await
        });
        let refreshed = task.await.map_err(Into::into).flatten();
        refreshed.unwrap_or_else(|error| Err(Failure::new(ErrorKind::BadRequest, message!("{error:#}"))))
    }

    /// A refresh token works once, so processes take turns, and each first looks at what the last one stored.
    async fn refresh_alone(&self, profile: &Profile, spent: &Tokens) -> Result<Result<Tokens, Failure>> {
        let _turn = self.store.turn_to_refresh().await?;
        let current = match self.stored_credential(profile)? {
            Some(Credential::SignIn(current)) if current.subject == spent.subject => current,
            _ => return Ok(Err(Failure::new(ErrorKind::Auth, message!("this sign-in was ended in another terminal")))),
        };
        if current.access != spent.access && !current.is_due() {
            return Ok(Ok(current));
        }
        let fresh = match current
            .exchange(&self.http, &[("grant_type", "refresh_token"), ("refresh_token", &current.refresh)])
            .await
        {
            Ok((fresh, _)) => fresh,
            Err(error) => return Ok(Err(error)),
        };
        // A login or a logout may have come in between, and is newer.
        let [old, new] = [current, fresh.clone()].map(|tokens| serde_json::to_vec(&Credential::SignIn(tokens)));
        let old = old?;
        self.store.swap_secret(&profile.secret_name(), &new?, |stored| stored == Some(&old))?;
        Ok(Ok(fresh))
    }
}
