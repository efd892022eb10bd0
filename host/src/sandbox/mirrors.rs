//! The user's settings for package managers. They name the mirrors to install from, and often hold logins too, so
//! commands get copies without those.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::text_file::read_text;

const MAX_FILE_BYTES: usize = 256 << 10;
/// Each file under the home folder, and the variable that can name another in its place.
const FILES: [(&str, Option<&str>); 12] = [
    (".npmrc", Some("NPM_CONFIG_USERCONFIG")),
    (".yarnrc", None),
    (".yarnrc.yml", None),
    (PNPM_SETTINGS, None),
    (".pip/pip.conf", Some("PIP_CONFIG_FILE")),
    (".config/pip/pip.conf", Some("PIP_CONFIG_FILE")),
    (".config/uv/uv.toml", Some("UV_CONFIG_FILE")),
    (".config/go/env", Some("GOENV")),
    (".m2/settings.xml", None),
    (".gradle/gradle.properties", None),
    (".bundle/config", None),
    (".condarc", Some("CONDARC")),
];
const PNPM_SETTINGS: &str = ".config/pnpm/rc";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SettingsCopy {
    /// The path is relative to the home folder.
    pub path: PathBuf,
    pub variable: Option<String>,
    /// This is `None` if commands are to find no such file.
    pub text: Option<String>,
}

/// `may_read` tells the files that no rule restricts.
pub fn settings_copies(home: &Path, may_read: impl Fn(&Path) -> bool) -> Vec<SettingsCopy> {
    let mut copies = Vec::new();
    for (name, variable) in FILES {
        let original = home.join(name);
        let text = read_text(&original, MAX_FILE_BYTES).ok().filter(|_| may_read(&original));
        let mut text = text.map(|text| for_commands(name, &text));
        // pnpm cannot link from its store to the project here, and would otherwise make a new store in the project.
        if name == PNPM_SETTINGS {
            let store = crate::config::variable("PNPM_HOME").map_or(home.join(".local/share/pnpm"), PathBuf::from);
            text = Some(format!("store-dir={}\n{}", store.join("store").display(), text.unwrap_or_default()));
        }
        copies.push(SettingsCopy { path: name.into(), variable: variable.map(Into::into), text });
    }
    copies
}

/// Takes out the logins, and the user's own proxy, which commands reach only through ours.
fn for_commands(name: &str, text: &str) -> String {
    if name.ends_with(".xml") {
        let mut text = text.to_owned();
        for (open, close) in [("<!--", "-->"), ("<servers>", "</servers>"), ("<proxies>", "</proxies>")] {
            text = without_blocks(&text, open, close);
        }
        return context_secrets::without_secrets(&text);
    }
    let mut kept = String::new();
    let mut is_in_dropped_block = false;
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let is_indented = line.starts_with([' ', '\t']);
        if is_indented && is_in_dropped_block {
            continue;
        }
        let is_setting = is_indented || line.starts_with(['[', ']', '-']) || line.contains(['=', ':', ' ']);
        let key = line.trim_start().split(['=', ':', ' ']).next().unwrap_or_default();
        let is_dropped = names_proxy(key) || is_bundlers_login(key);
        is_in_dropped_block = is_dropped && !is_indented;
        if is_setting && !is_dropped {
            kept += line;
            kept.push('\n');
        }
    }
    context_secrets::without_secrets(&kept)
}

fn names_proxy(key: &str) -> bool {
    let plain = key.to_lowercase().replace(['-', '_'], "");
    ["proxy", "httpproxy", "httpsproxy", "noproxy", "proxyservers"].contains(&plain.as_str())
        || plain.starts_with("systemprop.") && plain.contains("proxy")
}

/// Bundler keeps a login under the name of its host, with two underscores for each dot.
fn is_bundlers_login(key: &str) -> bool {
    key.starts_with("BUNDLE_")
        && !["BUNDLE_MIRROR__", "BUNDLE_BUILD__"].iter().any(|start| key.starts_with(start))
        && (key.contains("__") || key.starts_with("BUNDLE_HTTP"))
}

fn without_blocks(mut text: &str, open: &str, close: &str) -> String {
    let mut kept = String::new();
    while let Some((before, rest)) = text.split_once(open) {
        kept += before;
        text = rest.split_once(close).map_or("", |(_, after)| after);
    }
    kept + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_has_the_mirror_and_no_login_comment_or_proxy() {
        for (name, text, expected) in [
            (
                ".npmrc",
                "; old token abc\nregistry=https://npm.example/\n_auth=abc\nhttps-proxy=http://p.example\nstray\n",
                "registry=https://npm.example/\n_auth=\n",
            ),
            (".npmrc", "//npm-proxy.example/:_authToken=${TOKEN}\n", "//npm-proxy.example/:_authToken=${TOKEN}\n"),
            (".condarc", "proxy_servers:\n  http: p.example\nchannels:\n  - ours\n", "channels:\n  - ours\n"),
            ("config", "BUNDLE_GEMS__EXAMPLE__COM: \"me:words\"\nBUNDLE_JOBS: 4\n", "BUNDLE_JOBS: 4\n"),
            ("env", "GOPROXY=https://go.example\n", "GOPROXY=https://go.example\n"),
            (
                "settings.xml",
                "<settings><!-- abc --><servers><password>\nabc\n</password></servers><mirrors/></settings>",
                "<settings><mirrors/></settings>",
            ),
        ] {
            assert_eq!(for_commands(name, text), expected);
        }
    }
}
