//! Checks an ID token.

use anyhow::Result;
use context_language::{Context, bail, ensure};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::Value;

/// How far our clock may be ahead of the service's.
const LEEWAY_SECONDS: u64 = 300;

/// Gives the user's id and address. `keys` is the issuer's key set.
pub fn verify(token: &str, keys: &Value, issuer: &str, client_id: &str, nonce: &str) -> Result<(String, String)> {
    let mut validation = Validation::new(Algorithm::RS256);
    validation.leeway = LEEWAY_SECONDS;
    validation.set_issuer(&[issuer]);
    validation.set_audience(&[client_id]);
    validation.set_required_spec_claims(&["exp", "iss", "aud"]);
    let claims = decode(token, keys, &validation)?;
    // The library also accepts a list that merely includes the issuer.
    ensure!(claims["iss"] == issuer, "it is from another issuer");
    // A token for several apps must say that it was issued to ours.
    let is_shared = claims["aud"].as_array().is_some_and(|audience| audience.len() > 1);
    ensure!(!is_shared || claims["azp"] == client_id, "it is for another app");
    ensure!(claims["nonce"] == nonce, "it is from another sign-in");
    Ok((claims["sub"].as_str().context("it names nobody")?.into(), claims["email"].as_str().unwrap_or_default().into()))
}

/// Tries each of the issuer's keys, as a token need not name the one that signed it.
fn decode(token: &str, keys: &Value, validation: &Validation) -> Result<Value> {
    ensure!(!token.is_empty(), "there is no ID token");
    let rsa_key = |key: &Value| DecodingKey::from_rsa_components(key["n"].as_str()?, key["e"].as_str()?).ok();
    for key in keys["keys"].as_array().into_iter().flatten().filter_map(rsa_key) {
        let error = match jsonwebtoken::decode(token, &key, validation) {
            Ok(decoded) => return Ok(decoded.claims),
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::ExpiredSignature => bail!("it has expired. Check this machine's clock"),
            ErrorKind::InvalidIssuer | ErrorKind::InvalidAudience => bail!("it is for another app"),
            ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
                bail!("it has no valid '{name}'")
            }
            _ => {}
        }
    }
    bail!("its signature is wrong")
}
