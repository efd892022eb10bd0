//! Signing in through a browser: OpenID Connect with PKCE, as a manifest describes it.

mod identity;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, anyhow, ensure, looked_up, message};
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use serde::Deserialize;
pub use tokens::Tokens;
use url::Url;

use super::{Credential, Providers};
use crate::config::variable;
use crate::net::callback::{self, Listener};
use crate::net::{self, Http};
use crate::plugins::SignInSpec;
use crate::store::{Field, Profile};

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BODY: usize = 1 << 20;
const RANDOM_BYTES: u32 = 32;
const HOST_ID: &str = "host-id";

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    revocation_endpoint: Option<String>,
}

/// A sign-in that waits for the browser.
pub struct Flow {
    /// For the user to open.
    pub url: Url,
    providers: Arc<Providers>,
    profile: Profile,
    discovery: Discovery,
    redirect: String,
    state: String,
    nonce: String,
    verifier: String,
}

/// Posts a form, or gets the page if there is none. Gives the status, and the body if it is JSON.
async fn fetch(http: &Http, address: &str, form: &[(&str, &str)]) -> Result<(u16, serde_json::Value)> {
    let url = Url::parse(address)?;
    let origin = url.origin().ascii_serialization();
    let client = http.client_for(&url)?;
    let request = match url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish() {
        body if body.is_empty() => client.get(url),
        body => client.post(url).header("content-type", "application/x-www-form-urlencoded").body(body),
    };
    let response = request.header("accept", "application/json").timeout(TIMEOUT).send().await;
    let response = response.map_err(|error| anyhow!("cannot reach {origin}: {}", net::root_cause(&error)))?;
    let status = response.status().as_u16();
    let body =
        net::any_body(response, MAX_BODY).await.with_context(|| message!("cannot read the answer of {origin}"))?;
    Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
}

async fn discover(http: &Http, sign_in: &SignInSpec) -> Result<Discovery> {
    let issuer = sign_in.issuer_variable.as_deref().and_then(variable).unwrap_or(sign_in.issuer.clone());
    let url = Url::parse(&issuer).context("the sign-in's issuer is not a URL")?;
    let issuer = issuer.trim_end_matches('/');
    ensure!(url.scheme() == "https" || net::is_local(&url), "{issuer} would carry tokens in the clear. Use https");
    let (status, body) = fetch(http, &format!("{issuer}/.well-known/openid-configuration"), &[]).await?;
    let found = Discovery::deserialize(body)
        .with_context(|| message!("{issuer} does not describe a sign-in (HTTP {status})"))?;
    let endpoints = [&found.authorization_endpoint, &found.token_endpoint, &found.jwks_uri]
        .into_iter()
        .chain(&found.revocation_endpoint);
    let is_own = |endpoint: &String| Url::parse(endpoint).is_ok_and(|endpoint| endpoint.origin() == url.origin());
    let are_own = endpoints.into_iter().all(is_own);
    ensure!(
        found.issuer.trim_end_matches('/') == issuer && are_own,
        "{issuer} names endpoints elsewhere, so nothing was sent to them"
    );
    Ok(found)
}

impl Providers {
    fn sign_in_of(&self, profile: &Profile) -> Result<&SignInSpec> {
        self.manifest(&profile.provider)?
            .spec
            .sign_in
            .as_ref()
            .with_context(|| message!("{} has no sign-in. Use a key", profile.provider))
    }

    pub async fn start_sign_in(self: Arc<Self>, profile: Profile) -> Result<(Flow, Listener)> {
        let sign_in = self.sign_in_of(&profile)?;
        let discovery = discover(&self.http, sign_in).await?;
        let mut listener = Listener::bind(sign_in.port, &sign_in.path).await?;
        let redirect = listener.address()?;
        let client = BasicClient::new(ClientId::new(profile.client_id.clone().unwrap_or(sign_in.client_id.clone())))
            .set_auth_uri(AuthUrl::new(discovery.authorization_endpoint.clone())?)
            .set_redirect_uri(RedirectUrl::new(redirect.clone())?);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let nonce = CsrfToken::new_random_len(RANDOM_BYTES).into_secret();
        let mut request = client
            .authorize_url(|| CsrfToken::new_random_len(RANDOM_BYTES))
            .add_scope(Scope::new(sign_in.scope.clone()))
            .set_pkce_challenge(challenge)
            .add_extra_param("nonce", nonce.clone());
        if let Some(resource) = &sign_in.resource {
            request = request.add_extra_param("resource", resource);
        }
        if profile.client_id.is_none() {
            for (name, value) in &sign_in.registration {
                request = request.add_extra_param(name, value);
            }
        }
        if let Some(parameter) = &sign_in.host_id_parameter {
            let id = self.store.state_or_insert(HOST_ID, &uuid::Uuid::new_v4().urn().to_string())?;
            request = request.add_extra_param(parameter, id);
        }
        let (url, state) = request.url();
        let state = state.into_secret();
        let verifier = verifier.into_secret();
        listener.expect(&url);
        Ok((Flow { url, providers: self.clone(), profile, discovery, redirect, state, nonce, verifier }, listener))
    }
}

impl Flow {
    /// Trades the code in the callback's address for tokens, and stores them.
    pub async fn finish(&self, callback: &str) -> Result<Profile> {
        let providers = &self.providers;
        let discovery = &self.discovery;
        let callback =
            Url::parse(callback.trim()).ok().context("that is not an address. Paste all of it, from http:// on")?;
        let parameter = |name| callback::parameter(&callback, name);
        ensure!(parameter("state").as_ref() == Some(&self.state), "that address is not from this sign-in");
        let code = parameter("code").with_context(|| {
            message!(
                "the sign-in was refused: {}",
                parameter("error_description").or(parameter("error")).unwrap_or_default()
            )
        })?;
        let sign_in = providers.sign_in_of(&self.profile)?;
        // Saved first, so that a second try does not register a second app.
        let issued = self.profile.client_id.clone().or(parameter("client_id"));
        let profile = providers.store.set_in_profile(&self.profile, Field::ClientId, issued.as_deref())?;
        let blank = Tokens::unissued(issued.unwrap_or(sign_in.client_id.clone()), sign_in.resource.clone(), discovery);
        let form = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.redirect),
        ];
        let (mut tokens, answer) = blank
            .exchange(&providers.http, &form)
            .await
            .map_err(|error| anyhow!("{} {}", error.reason, looked_up(&sign_in.help)))?;

        let (_, keys) = fetch(&providers.http, &discovery.jwks_uri, &[]).await?;
        let claims = identity::verify(
            answer["id_token"].as_str().unwrap_or_default(),
            &keys,
            &discovery.issuer,
            &tokens.client_id,
            &self.nonce,
        );
        (tokens.subject, tokens.email) =
            claims.context("the service's proof of who you are does not hold, so nothing was saved")?;
        let is_granted = |scope: &String| {
            answer["scope"].as_str().is_none_or(|granted| granted.split(' ').any(|each| each == scope))
        };
        ensure!(
            sign_in.required_scope.iter().all(is_granted),
            "you signed in, but the use of your plan was not granted. Allow it, or use an API key"
        );
        let profile = Profile { base_url: self.profile.base_url.clone(), ..profile };
        providers.save_credential(&profile, &Credential::SignIn(tokens))
    }
}
