//! A provider's address, as people type it.

use anyhow::Result;
use context_language::ensure;
use url::Url;

/// Reads a URL, or a bare `host`, `host:port` or `:port` whose missing parts are the usual ones.
pub fn parse_address(address: &str, usual: &Url) -> Result<Url> {
    let address = address.trim_matches(['"', '\'']);
    let url = if address.contains("://") {
        Url::parse(address)?
    } else {
        let host = if address.starts_with(':') { usual.host_str().unwrap_or_default() } else { "" };
        let mut url = Url::parse(&format!("{}://{host}{address}", usual.scheme()))?;
        // The parser forgets a port that is its scheme's default, but a made-up scheme has none.
        if Url::parse(&format!("any://{host}{address}"))?.port().is_none() {
            url.set_port(usual.port()).ok();
        }
        url
    };
    ensure!(matches!(url.scheme(), "http" | "https"), "it must start with http:// or https://");
    ensure!(
        url.query().is_none() && url.fragment().is_none(),
        "it must not have a ? or # part. Give only what comes before that"
    );
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_type_them() {
        let usual = Url::parse("http://127.0.0.1:11434").unwrap();
        for (typed, meant) in [
            ("0.0.0.0", "http://0.0.0.0:11434/"),
            (":9", "http://127.0.0.1:9/"),
            ("box:80", "http://box/"),
            ("[::1]", "http://[::1]:11434/"),
            ("\"https://box/v1/\"", "https://box/v1/"),
        ] {
            assert_eq!(parse_address(typed, &usual).unwrap().as_str(), meant);
        }
        assert!(parse_address("ftp://box", &usual).is_err());
    }
}
