//! Tells secret values from ordinary ones.

use std::path::Path;

use crate::assignments::{self, Assignment};
use crate::connection_strings::{self, is_random};
use crate::file_names::FileKind;
use crate::shapes;

/// A shorter value would turn up in ordinary text, so it is masked only where its name stands before it.
const SHORTEST_ALONE: usize = 6;
/// A word or a number of up to this length is masked only after its name too, as it may also be a folder's name.
const LONGEST_WEAK: usize = 10;
/// A shorter number under a name such as `TOKEN` is a count or a time.
const SHORTEST_NUMBER: usize = 8;
/// How much of a connection string identifies the place of a short password.
const LEAD_BYTES: usize = 8;

const CREDENTIAL_WORDS: &str =
    "auth pass pat pw pwd dsn jwt webhook salt pepper keys creds signature mnemonic requirepass";
const CREDENTIAL_PARTS: [&str; 7] = ["token", "secret", "passw", "passphrase", "credential", "cookie", "authorization"];
/// A name that ends in one of these says something about a credential, and does not hold it.
const ABOUT_WORDS: &str = "file path dir url uri endpoint host domain port name type id ids ttl expiry expires \
    expiration lifetime timeout length size count limit header prefix method mode provider algorithm enabled required \
    sock helper user username version region arn issuer audience tokens parallelism store backend";
/// A name with one of these is for a value that is published.
const PUBLIC_WORDS: &str = "public publishable gpg primary foreign sort partition cache";
/// A random value under a name that ends in one of these identifies something, and opens nothing.
const IDENTIFIER_WORDS: &str = "id ids sha hash digest checksum commit revision version arn lineage uuid etag path";
/// Values that stand in settings everywhere. Masking them would hide nothing, and would garble ordinary text.
const ORDINARY_VALUES: &str = "true false yes no on off none null nil undefined localhost default development \
    production staging testing test local enabled disabled required optional password passwd pass pwd secret token \
    changeme change-me change_me example admin root user guest postgres mysql mariadb redis mongo rabbitmq string \
    bearer basic x-oauth-basic redacted ollama lm-studio empty dummy unused not-needed placeholder";

/// A value to mask.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Secret {
    pub value: String,
    /// If this is not empty, the value is masked only after it.
    pub lead: String,
}

impl Secret {
    /// A value that is known to be a secret, such as a stored key.
    pub fn certain(value: &str) -> Option<Secret> {
        (value.len() >= SHORTEST_ALONE).then(|| Secret { value: value.into(), lead: String::new() })
    }

    fn after(lead: &str, value: &str) -> Option<Secret> {
        if is_ordinary(value) {
            return None;
        }
        let is_plain =
            value.bytes().all(|byte| byte.is_ascii_lowercase()) || value.bytes().all(|byte| byte.is_ascii_digit());
        let is_weak = value.len() < SHORTEST_ALONE || is_plain && value.len() <= LONGEST_WEAK;
        if is_weak && !lead.is_empty() {
            Some(Secret { value: value.into(), lead: lead.into() })
        } else {
            Secret::certain(value)
        }
    }
}

fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|each| each.eq_ignore_ascii_case(word))
}

/// The words of `DB_PASSWORD`, `db.password` or `dbPassword`, in lower case.
pub(crate) fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for c in name.chars() {
        if c.is_ascii_uppercase() && follows_lowercase {
            spaced.push(' ');
        }
        follows_lowercase = c.is_ascii_lowercase();
        spaced.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(Into::into).collect()
}

pub(crate) fn mentions_credential(words: &[String]) -> bool {
    let is_credential_word = |word: &String| {
        listed(CREDENTIAL_WORDS, word)
            || word.ends_with("key")
            || CREDENTIAL_PARTS.iter().any(|part| word.contains(part))
    };
    // The shell's `PWD` is a folder.
    words.iter().any(is_credential_word) && words != ["pwd"]
}

/// Whether a name says that its value is itself a credential.
pub(crate) fn names_credential(name: &str) -> bool {
    let words = words_of(name);
    mentions_credential(&words)
        && !words.last().is_some_and(|last| listed(ABOUT_WORDS, last))
        && !words.iter().any(|word| listed(PUBLIC_WORDS, word))
}

/// Whether a value is commonplace, a path, or a stand-in for the real one.
pub(crate) fn is_ordinary(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_number = value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let is_repeated = value.len() > 2 && value.bytes().all(|byte| byte == value.as_bytes()[0]);
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        name.starts_with(['{', '('])
            || name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
    });
    let is_bracketed =
        [("<", ">"), ("{", "}"), ("[", "]"), ("%", "%"), ("%(", "s"), ("#{", "}"), ("env(", ")"), ("ENC[", "]")]
            .iter()
            .any(|(open, close)| value.starts_with(open) && value.ends_with(close));
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start)) && !is_random(value);
    listed(ORDINARY_VALUES, value)
        || is_number && (value.len() < SHORTEST_NUMBER || value.contains('.'))
        || is_repeated
        || is_variable
        || is_bracketed
        || is_path
        || ["|", "|-", ">", ">-", "{", "[", "~", "%s", "%v", "$password", "$pass"].contains(&lower.as_str())
        || ["your-", "your_", "your "].iter().any(|start| lower.starts_with(start))
}

/// Whether a variable or an argument should be kept from commands and files. In doubt it is, as that costs less than
/// masking a value everywhere.
pub fn is_credential(name: &str, value: &str) -> bool {
    // git fails if one of this numbered set is missing.
    !name.starts_with("GIT_CONFIG_KEY_")
        && (names_credential(name)
            || mentions_credential(&words_of(name)) && !is_ordinary(value) && !value.starts_with("http")
            || shapes::starts_like_secret(value)
            || !shapes::find(value).is_empty()
            || !connection_strings::credentials(value).is_empty())
}

/// The secrets in an environment variable.
pub fn secrets_in_variable(name: &str, value: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    if !name.starts_with("GIT_CONFIG_KEY_") {
        add_value(&mut secrets, &format!("{name}="), value.trim(), names_credential(name));
    }
    secrets
}

/// The same for a value that the user had us store. There a random one is a secret whatever its name.
pub fn secrets_in_stored_value(name: &str, value: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    add_value(&mut secrets, "", value.trim(), names_credential(name) || is_random(value));
    secrets
}

/// Adds the passwords inside a value, or else the whole of it if `is_secret`.
fn add_value(secrets: &mut Vec<Secret>, lead: &str, value: &str, is_secret: bool) {
    let inner = connection_strings::credentials(value);
    for range in &inner {
        let lead = &value[value.ceil_char_boundary(range.start.saturating_sub(LEAD_BYTES))..range.start];
        let password = &value[range.clone()];
        secrets.extend(Secret::after(lead, password));
        let decoded = percent_encoding::percent_decode_str(password).decode_utf8_lossy();
        secrets.extend(Secret::after("", &decoded).filter(|_| decoded != password));
    }
    let is_address = value.contains("://") || !inner.is_empty() && value.contains(['=', ' ']);
    if is_secret && !is_address {
        // Each line is a secret of its own, so that masking never joins lines.
        let lines = value.lines().flat_map(|line| line.split("\\n")).map(str::trim);
        secrets.extend(lines.filter(|line| !line.starts_with("-----")).filter_map(|line| Secret::after(lead, line)));
    }
}

/// Whether the content bears out what a file's name suggests.
pub fn has_secret_content(kind: FileKind, path: &Path, text: &str) -> bool {
    let has_key = || text.contains("PRIVATE KEY") || text.contains("PuTTY-User-Key-File");
    match kind {
        FileKind::Secrets => true,
        FileKind::MaybeKey => has_key() || lone_token(text).is_some_and(is_random),
        FileKind::MaybeLogin => has_key() || !secrets_in_file(kind, path, text).is_empty(),
        FileKind::Settings => false,
    }
}

/// The whole of a file that holds one word, as a key's or a password's own file does.
fn lone_token(text: &str) -> Option<&str> {
    let text = text.trim();
    (!text.is_empty() && !text.contains(char::is_whitespace) && !text.starts_with(['{', '[', '<', '#'])).then_some(text)
}

/// The keys, tokens and URLs' passwords that show by their shape.
pub fn secrets_by_shape(text: &str) -> Vec<Secret> {
    shapes::find(text)
        .into_iter()
        .filter_map(|range| {
            Secret::after(
                &text[text.floor_char_boundary(range.start.saturating_sub(LEAD_BYTES))..range.start],
                &text[range],
            )
        })
        .collect()
}

/// The secret values in a file of this kind.
pub fn secrets_in_file(kind: FileKind, path: &Path, text: &str) -> Vec<Secret> {
    let mut secrets = secrets_by_shape(text);
    if kind == FileKind::MaybeKey {
        secrets.extend(lone_token(text).and_then(Secret::certain));
        return secrets;
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_code = name.ends_with(".py") || name.ends_with(".php");
    let assignments: Vec<_> =
        assignments::find(text).filter_map(|found| if is_code { found.literal() } else { Some(found) }).collect();
    for assignment in &assignments {
        add_value(&mut secrets, assignment.lead, assignment.value, is_secret_assignment(assignment, kind));
    }
    if kind != FileKind::Settings {
        secrets
            .extend(unnamed_passwords(&name, text).into_iter().filter_map(|(lead, value)| Secret::after(lead, value)));
    }
    // A password that is also the user's or the database's name is in the open anyway.
    let is_open =
        |found: &&Assignment| words_of(found.name).iter().any(|word| listed("user username db database", word));
    let open: Vec<_> =
        assignments.iter().filter(|found| !names_credential(found.name)).filter(is_open).take(100).collect();
    secrets.retain(|secret| is_random(&secret.value) || !open.iter().any(|found| found.value == secret.value));
    secrets.sort();
    secrets.dedup();
    secrets
}

fn is_secret_assignment(Assignment { name, value, .. }: &Assignment, kind: FileKind) -> bool {
    let words = words_of(name);
    let is_identifier = words.last().is_some_and(|last| listed(IDENTIFIER_WORDS, last))
        || words.iter().any(|word| listed(PUBLIC_WORDS, word));
    if kind == FileKind::Secrets {
        return names_credential(name) && *name != "key" || is_random(value) && !is_identifier;
    }
    // In other files, a name like `key` or `token` is as often a lookup key or a word of a grammar, and a translation
    // gives `password` a label. So there the value must look the part too.
    let is_vague = words.len() == 1 && listed("key keys token auth cookie pat signature salt", name);
    let is_prose = value.contains(' ') || !value.is_ascii();
    let is_word = value.chars().all(|c| c.is_alphabetic() || "._".contains(c));
    let is_label = is_word && (value.starts_with(char::is_uppercase) || value.contains('.') || name.ends_with("ey"));
    names_credential(name) && !is_prose && !is_label && (!is_vague || value.len() >= 16 && !is_word)
}

/// The passwords of formats that give them no name, each with what stands before it.
fn unnamed_passwords<'a>(file_name: &str, text: &'a str) -> Vec<(&'static str, &'a str)> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    if file_name.ends_with("netrc") {
        let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
        words.windows(2).filter(|pair| pair[0] == "password").map(|pair| ("password ", pair[1])).collect()
    } else if file_name.ends_with("pgpass") || file_name.ends_with("htpasswd") {
        lines.filter_map(|line| Some(("", line.rsplit_once(':')?.1))).collect()
    } else {
        let is_assignment = |token: &&str| {
            token.trim_end_matches('=').contains(['=', ':']) || token.ends_with('=') && !is_random(token)
        };
        lone_token(text).filter(|token| !is_assignment(token)).map(|token| ("", token)).into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::classify;

    fn found_in(name: &str, text: &str) -> Vec<String> {
        let path = Path::new("/app").join(name);
        secrets_in_file(classify(&path).unwrap(), &path, text).into_iter().map(|secret| secret.value).collect()
    }

    #[test]
    fn a_secret_is_found_in_each_format() {
        for (name, text) in [
            (".env", "PORT=3000\r\nexport DB_PASSWORD = \"tr0ub4dor\" # old\r\n"),
            (".env", "API_KEY=tr0ub4dor # live"),
            (".env", "# OLD_TOKEN='tr0ub4dor'"),
            (".env", "DATABASE_URL=postgres://me:tr0ub4dor@db/app"),
            (".npmrc", "registry=https://a.example/\n//a.example/:_authToken=tr0ub4dor"),
            (".git-credentials", "https://me:tr0ub4dor@a.example"),
            (".netrc", "machine a.example login me password tr0ub4dor"),
            (".pgpass", "db:5432:app:me:tr0ub4dor"),
            (".vault-token", "tr0ub4dor\n"),
            ("secrets/db", "tr0ub4dor\n"),
            (".aws/credentials", "[default]\naws_secret_access_key = tr0ub4dor"),
            ("terraform.tfstate", r#"{"attributes":{"id":"db-1","key":"a.txt","password":"tr0ub4dor"}}"#),
            ("secrets.yml", "mail:\n  host: a.example\n  password: tr0ub4dor"),
            ("docker-compose.yml", "environment:\n  - POSTGRES_PASSWORD=tr0ub4dor"),
            ("settings.xml", "<server><username>me</username><password>tr0ub4dor</password></server>"),
            ("appsettings.json", r#"{"Main": "Server=db;Password=tr0ub4dor;"}"#),
            ("settings.py", "SECRET_KEY = 'tr0ub4dor'\nAPI_TOKEN = os.environ['A']"),
            ("settings.py", "SECRET_KEY = os.environ.get('SECRET_KEY', 'tr0ub4dor')"),
            ("settings.py", "MAIL_PASSWORD = env(\"MAIL_PW\", default=\"tr0ub4dor\")"),
            ("compose.yml", "command: redis-server --requirepass tr0ub4dor --port 1"),
            ("compose.yml", "- \"DB_PASSWORD=tr0ub4dor\"\n- A_PASSWORD=${A_PASSWORD:-tr0ub4dor}"),
            ("wp-config.php", "define( 'DB_PASSWORD', 'tr0ub4dor' );"),
        ] {
            assert_eq!(found_in(name, text), ["tr0ub4dor"], "{name}: {text}");
        }
        assert_eq!(found_in(".env", "STRIPE=q8Zr3LmV0aT7xK2pW9dY"), ["q8Zr3LmV0aT7xK2pW9dY"]);
    }

    #[test]
    fn ordinary_values_are_not_secrets() {
        let dotenv = "DEBUG=true\nPORT=3000\nHOST=localhost\nAUTH_ENABLED=false\nMAX_TOKENS=100000\nTOKEN_TTL=86400000\n\
            POSTGRES_PASSWORD=postgres\nDB_USER=shopapp\nDB_PASS=shopapp\nAPI_KEY=\nSECRET=${OTHER}\nAUTH_URL=http://localhost:3000\n\
            KEY_FILE=./keys/a.pem\nTLS_KEY=/etc/tls/a\nAPP_NAME=my-shop-application-2024\nOTHER_KEY=your-key-here\n\
            COMMIT_SHA=9f3a1c7e5b2d8f4a6c0e9f3a1c7e5b2d\nJWT_ALGORITHM=HS256";
        assert_eq!(found_in(".env", dotenv), [""; 0]);
        for (name, text) in [
            (".npmrc", "save-exact=true\n//a.example/:_authToken=${NPM_TOKEN}"),
            ("passwords.json", r#"{"password": "Contraseña", "resetPassword": "Reset your password"}"#),
            ("keys.json", r#"{"key": "ctrl+shift+p", "token": "identifier", "storageKey": "theme"}"#),
            ("prod.tfvars", "region = \"eu-west-1\""),
        ] {
            assert_eq!(found_in(name, text), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_variable_is_withheld_more_readily_than_it_is_masked() {
        let judge = |name, value| (is_credential(name, value), !secrets_in_variable(name, value).is_empty());
        assert_eq!(judge("GITHUB_TOKEN", "tr0ub4dor"), (true, true));
        assert_eq!(judge("DB", "Server=db;Pwd=x7"), (true, true));
        assert_eq!(judge("AUTH_HEADER", "x-shop"), (true, false));
        assert_eq!(judge("MAX_TOKENS", "4096"), (false, false));
        assert_eq!(judge("PWD", "/app"), (false, false));
        assert_eq!(judge("GIT_AUTHOR_NAME", "Dev Eloper"), (false, false));
        assert_eq!(judge("GIT_CONFIG_KEY_0", "core.editor"), (false, false));
    }
}
