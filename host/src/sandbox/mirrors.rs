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
    let is_kept = |line: &&str| {
        let is_comment = line.trim_start().starts_with(['#', ';']);
        let is_setting = line.starts_with([' ', '\t', '[', ']', '-']) || line.contains(['=', ':', ' ']);
        let key = line.split(['=', ':']).next().unwrap_or_default().to_lowercase();
        // To Go, a proxy is a mirror.
        is_setting && !is_comment && (!key.contains("proxy") || key.starts_with("go"))
    };
    let lines: String = text.lines().filter(is_kept).flat_map(|line| [line, "\n"]).collect();
    context_secrets::without_secrets(&lines)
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
