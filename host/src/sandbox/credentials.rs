//! Tells credentials from ordinary values.

/// Its password, and what looks like a key in its path or query.
pub fn credentials_in_url(text: &str) -> Vec<String> {
    let Ok(url) = url::Url::parse(text) else { return Vec::new() };
    let in_query = url.query_pairs().filter(|(name, value)| looks_like_credential(name, value));
    let in_path = url.path().split('/').filter(|part| part.len() >= 32);
    in_path.chain(url.password()).map(Into::into).chain(in_query.map(|(_, value)| value.into())).collect()
}

/// As below, or with a credential somewhere inside.
pub fn carries_credential(name: &str, value: &str) -> bool {
    looks_like_credential(name, value) || value.contains("Bearer ") || !credentials_in_url(value).is_empty()
}

/// Judges an environment variable by its name, and by the shapes that secrets have.
pub fn looks_like_credential(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // git fails if one of this numbered set is missing.
    if name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    let has_word = name.split('_').any(|word| {
        ["AUTH", "PASS", "PAT", "PW", "DSN", "JWT", "WEBHOOK"].contains(&word)
            || word.ends_with("KEY")
            || word == "KEYS"
    });
    let has_part = ["TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "COOKIE", "_PWD", "AUTHORIZATION"]
        .iter()
        .any(|part| name.contains(part));
    let has_login = url::Url::parse(value).is_ok_and(|url| url.password().is_some());
    has_word
        || has_part
        || has_login
        || ["sk-", "ghp_", "gho_", "github_pat_", "glpat-", "xox", "AKIA", "eyJ", "-----BEGIN"]
            .iter()
            .any(|start| value.starts_with(start))
}
