//! Checks an ID token.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

/// How far our clock may be ahead of the service's.
const LEEWAY_SECONDS: i64 = 300;

/// Gives the user's id and address. `keys` is the issuer's key set.
pub fn verify(token: &str, keys: &Value, issuer: &str, client_id: &str, nonce: &str) -> Result<(String, String)> {
    let bytes = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let json = |part| serde_json::from_slice::<Value>(&bytes(part)?).ok();
    let parts = token.rsplit_once('.').and_then(|(signed, signature)| {
        let (header, claims) = signed.split_once('.')?;
        Some((signed, json(header)?, json(claims)?, bytes(signature)?))
    });
    let (signed, header, claims, signature) = parts.context("there is no ID token")?;
    let has_signed = |key: &Value| {
        let numbers = key["n"].as_str().and_then(bytes).zip(key["e"].as_str().and_then(bytes));
        numbers.is_some_and(|(n, e)| {
            RsaPublicKeyComponents { n, e }.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &signature).is_ok()
        })
    };
    ensure!(
        header["alg"] == "RS256" && keys["keys"].as_array().is_some_and(|keys| keys.iter().any(has_signed)),
        "its signature is wrong"
    );
    let is_among = claims["aud"]
        .as_array()
        .is_some_and(|all| all.iter().any(|each| each == client_id) && (all.len() == 1 || claims["azp"] == client_id));
    ensure!(claims["iss"] == issuer && (claims["aud"] == client_id || is_among), "it is for another app");
    ensure!(claims["nonce"] == nonce, "it is from another sign-in");
    let now = jiff::Timestamp::now().as_second();
    ensure!(
        claims["exp"].as_i64().is_some_and(|end| end > now - LEEWAY_SECONDS),
        "it has expired. Check this machine's clock"
    );
    Ok((claims["sub"].as_str().context("it names nobody")?.into(), claims["email"].as_str().unwrap_or_default().into()))
}
