//! Tells from a file's path whether it may hold secrets.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    /// Its name says that it holds secrets, whatever they look like.
    Secrets,
    /// Other files have such names too, so it holds secrets only if a private key is found in it.
    MaybeKey,
    /// The same, for a file in which a password or a token is found.
    MaybeLogin,
    /// Builds need it, so it stays open, but any password in it is masked.
    Settings,
}

const SECRET_NAMES: &str = ".envrc .flaskenv .dev.vars .git-credentials .netrc _netrc .pgpass .htpasswd .vault-token \
    .vault_pass .vault-pass .vault_password .secret .secrets .token master.key id_rsa id_dsa id_ecdsa id_ed25519 \
    id_ecdsa_sk id_ed25519_sk kubeconfig";
const SECRET_ENDINGS: &str = "env tfstate p12 pfx ppk kdbx keytab kubeconfig secret secrets token";
const KEY_ENDINGS: &str = "pem key p8 pkcs8 asc ovpn priv";
const LOGIN_NAMES: &str = ".npmrc .pypirc .my.cnf .s3cfg .boto .dockercfg .sentryclirc .terraformrc auth.json token.json \
    rclone.conf";
const LOGIN_ENDINGS: &str = "tfvars";
/// These are known by their folder and their name.
const LOGIN_PATHS: [&str; 4] = [".docker/config.json", ".kube/config", "gh/hosts.yml", ".bundle/config"];
/// A data file with one of these words in its name is likely to hold what the word says.
const LOGIN_WORDS: &str = "secret secrets credential credentials creds password passwords passwd apikey key keys token \
    serviceaccount account adminsdk sa";
const DATA_ENDINGS: &str = "json yml yaml toml ini cfg conf txt csv xml properties";
const SETTINGS_NAMES: &str = ".mcp.json mcp.json .yarnrc .yarnrc.yml .gitconfig pip.conf pip.ini nuget.config web.config \
    app.config database.yml";
const SETTINGS_STARTS: [&str; 7] =
    ["docker-compose", "compose.", "appsettings", "application", "config.", "settings.", "local."];
const TEMPLATE_WORDS: &str = "example examples sample template tmpl tpl dist defaults schema";
/// Source code and documents only resemble secret files, as `process.env.js` and `.env.d.ts` do.
const CODE_ENDINGS: [&str; 16] =
    ["js", "mjs", "cjs", "ts", "tsx", "jsx", "go", "rs", "rb", "java", "c", "h", "md", "map", "pub", "swp"];
/// These are the only files of source code in which settings are looked for.
const SCRIPTED_SETTINGS: [&str; 5] = ["wp-config.php", "settings.py", "local_settings.py", "secrets.py", "config.py"];
const BACKUP_ENDINGS: [&str; 6] = [".bak", ".backup", ".old", ".orig", ".save", "~"];

fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|each| each == word)
}

/// Whether a folder holds installed packages. Those are public, and so are the keys that their tests come with.
pub fn is_package_folder(name: &std::ffi::OsStr) -> bool {
    name == "node_modules" || name == "site-packages"
}

/// This is asked of every file in a project, so the common case leaves early.
pub fn classify(path: &Path) -> Option<FileKind> {
    let name = path.file_name()?.to_string_lossy();
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    if CODE_ENDINGS.contains(&ending) {
        return None;
    }
    let kind = classify_name(&name.to_ascii_lowercase(), path)?;
    let is_installed = path.iter().any(is_package_folder);
    let is_copied_by_builds = name.starts_with('.') || kind == FileKind::Secrets && !name.starts_with("id_");
    (!is_installed || is_copied_by_builds).then_some(kind)
}

fn classify_name(mut name: &str, path: &Path) -> Option<FileKind> {
    // A backup holds what its original does.
    while let Some(original) = BACKUP_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)) {
        name = original;
    }
    let (stem, ending) = name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).unwrap_or((name, ""));
    if matches!(ending, "py" | "php") {
        return SCRIPTED_SETTINGS.contains(&name).then_some(FileKind::Settings);
    }
    let words = || name.split(['.', '-', '_']);
    let is_data = ending.is_empty() || listed(DATA_ENDINGS, ending);
    let is_dotenv =
        name.strip_prefix(".env").is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-', '_', 'r']));
    let is_in_secrets_folder =
        || path.parent().is_some_and(|folder| folder.ends_with("secrets") || folder.ends_with(".secrets"));
    let is_rails_key = ending == "key" && path.parent().is_some_and(|folder| folder.ends_with("credentials"));
    let is_listed = listed(SECRET_NAMES, name) || listed(SECRET_ENDINGS, ending);
    let kind = if is_dotenv || is_listed || is_rails_key || name.contains(".tfstate.") {
        FileKind::Secrets
    } else if listed(KEY_ENDINGS, ending)
        || ending.is_empty() && (stem.starts_with("id_") || is_named_like_key(stem, path))
    {
        FileKind::MaybeKey
    } else if listed(LOGIN_NAMES, name)
        || listed(LOGIN_ENDINGS, ending)
        || LOGIN_PATHS.iter().any(|known| known.ends_with(name) && path.ends_with(known))
        || stem.contains(".tfvars")
        || name.starts_with("env.")
        || is_data && (words().any(|word| listed(LOGIN_WORDS, word)) || is_in_secrets_folder())
    {
        FileKind::MaybeLogin
    } else if listed(SETTINGS_NAMES, name)
        || ending == "properties"
        || is_data && SETTINGS_STARTS.iter().any(|start| name.starts_with(start))
        || name == "config" && path.ends_with(".git/config")
    {
        FileKind::Settings
    } else {
        return None;
    };
    (!is_template(path)).then_some(kind)
}

/// Whether a file only shows what a secret file should hold, as `.env.example` does.
pub fn is_template(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    name.split(['.', '-', '_']).any(|word| listed(TEMPLATE_WORDS, word))
}

/// SSH keys have no ending, and are often named like `deploy_key` or `github_rsa`.
fn is_named_like_key(stem: &str, path: &Path) -> bool {
    let is_in_ssh_folder = path.parent().is_some_and(|folder| folder.ends_with(".ssh"));
    is_in_ssh_folder || ["_rsa", "_ed25519", "_ecdsa", "-rsa"].iter().any(|end| stem.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::FileKind::*;
    use super::*;

    #[test]
    fn files_are_known_by_their_names() {
        for (kind, paths) in [
            (
                Some(Secrets),
                ".env .ENV api/.env.local .env-prod .envrc prod.env .env.bak .env~ id_rsa a/id_ed25519.old",
            ),
            (Some(Secrets), ".git-credentials terraform.tfstate terraform.tfstate.backup .next/standalone/.env a.p12"),
            (Some(Secrets), "config/master.key config/credentials/production.key node_modules/app/.env"),
            (Some(MaybeKey), "tls.key server.pem github_rsa id_work .ssh/work"),
            (Some(MaybeLogin), ".npmrc .aws/credentials secrets.yml service-account.json prod.tfvars deploy_key"),
            (Some(MaybeLogin), ".docker/config.json secrets/db client_secret_1.json api_key.txt"),
            (Some(Settings), "docker-compose.yml config/database.yml gradle.properties .git/config app/settings.py"),
            (None, ".env.example .env.local.sample example.env .env.dist .env.d.ts process.env.js environment.rb"),
            (None, "id_rsa.pub secrets.rs credentials.ts token.py keyboard.json package.json README.md Makefile"),
            (None, ".environment node_modules/tls/test/key.pem lib/site-packages/a/id_rsa secrets/load.py"),
        ] {
            for path in paths.split(' ') {
                assert_eq!(classify(&Path::new("/app").join(path)), kind, "{path}");
            }
        }
    }
}
