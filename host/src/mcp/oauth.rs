//! Signing in to a remote server. rmcp runs the protocol; the tokens are in the secure store, and the requests are ours.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use context_language::{Context, ensure, phrase};
use rmcp::service::{ClientInitializeError, ServiceError};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession, CredentialRefreshGuard,
    CredentialStore, OAuthClientConfig, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest, StoredCredentials,
};
use url::Url;

use super::config::{Definition, OAuthClient};
use super::{Server, secrets};
use crate::net::callback::Listener;
use crate::net::{self, Http};
use crate::store::Store;

const MAX_BODY: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{}", phrase!("it wants a sign-in"))]
pub struct NeedsSignIn;

/// The `WWW-Authenticate` header of a refusal. It says where to sign in, and which scopes the request needed.
pub fn challenge_in(error: &anyhow::Error) -> Option<&str> {
    let at_start = error.downcast_ref().and_then(ClientInitializeError::auth_challenge);
    at_start.or_else(|| error.downcast_ref().and_then(ServiceError::auth_challenge))
}

struct Tokens {
    store: Store,
    row: String,
    /// Stored with the tokens, so that they never follow a server's name to another address.
    url: String,
}

fn failed(error: impl std::fmt::Display) -> AuthError {
    AuthError::InternalError(format!("{error:#}"))
}

#[async_trait::async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let stored = self
            .store
            .secret(&self.row)
            .map_err(failed)?
            .and_then(|bytes| serde_json::from_slice::<(String, _)>(&bytes).ok());
        Ok(stored.filter(|(url, _)| *url == self.url).map(|(_, credentials)| credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.store
            .set_secret(&self.row, &serde_json::to_vec(&(&self.url, credentials)).map_err(failed)?)
            .map_err(failed)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.store.delete_secret(&self.row).map_err(failed)
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        Ok(Some(CredentialRefreshGuard::new(self.store.turn_to_refresh().await.map_err(failed)?)))
    }
}

struct Requests {
    http: Arc<Http>,
    /// Only a local server may send us to a local address.
    is_local: bool,
}

impl OAuthHttpClient for Requests {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let exchange = async {
                let mut request = reqwest::Request::try_from(asked.request)?;
                let url = request.url().clone();
                ensure!(
                    if net::is_local(&url) { self.is_local } else { url.scheme() == "https" },
                    "{} is no safe place for a sign-in",
                    url.origin().ascii_serialization()
                );
                *request.timeout_mut() = Some(Duration::from_secs(20));
                let response = self.http.client_for(&url)?.execute(request).await.map_err(net::failure)?;
                let mut answer = http::Response::new(Vec::new());
                *answer.status_mut() = response.status();
                *answer.headers_mut() = response.headers().clone();
                *answer.body_mut() = net::any_body(response, MAX_BODY).await?;
                Ok(answer)
            };
            Ok(exchange.await?)
        })
    }
}

pub struct ServerSignIn {
    pub url: Url,
    session: AuthorizationSession,
}

impl Server {
    fn tokens(&self, url: &Url) -> Tokens {
        let row = secrets::row("tokens", &self.entry.name, self.entry.scope, &self.dependencies);
        Tokens { store: self.dependencies.store.clone(), row, url: url.to_string() }
    }

    async fn manager(&self, url: &Url) -> Result<AuthorizationManager> {
        let requests = Requests { http: self.dependencies.http.clone(), is_local: net::is_local(url) };
        let mut manager = AuthorizationManager::new_with_oauth_http_client(url.clone(), Arc::new(requests)).await?;
        manager.set_credential_store(self.tokens(url));
        Ok(manager)
    }

    /// `None` unless the user has signed in.
    pub(super) async fn authorisation(
        &self,
        url: &Url,
        definition: &Definition,
    ) -> Result<Option<AuthorizationManager>> {
        if self.tokens(url).load().await?.is_none() {
            return Ok(None);
        }
        let mut manager = self.manager(url).await?;
        let is_signed_in = manager.initialize_from_store().await?;
        // The store has no client's secret, and a refresh needs it.
        if is_signed_in
            && let Some(OAuthClient { client_id: Some(id), client_secret: Some(secret), .. }) = &definition.oauth
        {
            manager.configure_client(OAuthClientConfig::new(id, url.as_str()).with_client_secret(secret))?;
        }
        Ok(is_signed_in.then_some(manager))
    }

    fn url(&self) -> Result<Url> {
        Ok(secrets::expand(&self.entry, &self.dependencies)?
            .0
            .url
            .context("only a remote server has a sign-in")?
            .parse()?)
    }

    pub async fn start_sign_in(self: &Arc<Self>) -> Result<(ServerSignIn, Listener)> {
        // A refusal here leaves a fresh challenge.
        self.ready().await.ok();
        let challenge: Option<String> = self.dependencies.store.state(&self.challenge_key())?;
        let mut manager = self.manager(&self.url()?).await?;
        let client = secrets::expand(&self.entry, &self.dependencies)?.0.oauth.unwrap_or_default();
        let mut listener = Listener::bind(client.callback_port.unwrap_or(0), "/callback").await?;
        let mut redirect = listener.address()?;
        if let Some(port) = client.callback_port {
            ensure!(
                redirect.parse::<Url>()?.port() == Some(port),
                "the port {port} is in use. Close what uses it, and try again"
            );
            // Such a client was registered with this address, which is the one that Claude Code uses.
            redirect = format!("http://localhost:{port}/callback");
        }
        let described = manager.resolve_metadata_from_challenge(challenge.as_deref()).await;
        manager.set_metadata(described.context("it describes no sign-in")?.metadata);
        let mut request = AuthorizationRequest::new(redirect).with_client_name("Context Code");
        request = match &client.scopes {
            Some(scopes) => request.with_scopes(scopes.split_whitespace()),
            None => {
                // A second sign-in adds to the rights of the first.
                let earlier = self.tokens(&self.url()?).load().await?;
                let granted = earlier.into_iter().flat_map(|credentials| credentials.granted_scopes);
                request.with_scopes(granted.chain(manager.select_initial_scopes(&[]).await).collect::<BTreeSet<_>>())
            }
        };
        if let Some(id) = client.client_id {
            request = request.with_preregistered_client(id);
        }
        if let Some(secret) = client.client_secret {
            request = request.with_client_secret(secret);
        }
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
        let url: Url = session.get_authorization_url().parse()?;
        ensure!(["http", "https"].contains(&url.scheme()), "its sign-in is not a web page");
        listener.expect(&url);
        Ok((ServerSignIn { url, session }, listener))
    }

    pub async fn sign_out(&self) -> Result<()> {
        self.tokens(&self.url()?).clear().await?;
        self.disconnect().await;
        Ok(())
    }
}

impl ServerSignIn {
    pub async fn finish(&self, address: &str) -> Result<()> {
        Ok(self.session.handle_callback_url(address.trim()).await.map(drop)?)
    }
}
