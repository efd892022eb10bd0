//! `/doctor`: what works here, and the mend for what does not.

use anyhow::{Context as _, Result};
use clap::Args;
use serde_json::{Value, json};

use super::{Context, TextTable, View};
use crate::conversation::Events;
use crate::plugins::PluginEntry;
use crate::sandbox::{self, Tier};
use crate::shell::{Protection, Shell};

#[derive(Args)]
pub struct Doctor {
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

/// A part's name, whether it is well, and what was found.
type Check = (&'static str, bool, String);

fn check(part: &'static str, result: Result<String>) -> Check {
    (part, result.is_ok(), result.unwrap_or_else(|error| format!("{error:#}")))
}

impl Doctor {
    pub fn run(self, context: &Context) -> Result<View> {
        let plugins = context.engine.host.plugins.clone();
        let compile = async move {
            let mut checked = Vec::new();
            // The bundled bridges take long to compile, which only their users should wait for.
            let is_wanted = |entry: &PluginEntry| {
                entry.installed.is_some()
                    || plugins.usable().bridges.iter().all(|bridge| bridge.manifest.name != entry.name)
            };
            for PluginEntry { name, plugin, .. } in plugins.entries()?.into_iter().filter(is_wanted) {
                let result = async { plugins.check(&plugin?).await }.await;
                checked.push(result.with_context(|| format!("{name} does not load")).map(|()| name));
            }
            anyhow::Ok(checked)
        };
        Ok(View::wait("Compiling the plugins", compile, |context, plugins| self.report(context, plugins?)))
    }

    fn report(self, context: &Context, plugins: Vec<Result<String>>) -> Result<View> {
        let engine = context.engine;
        let folder = engine.host.config.path().display();
        let writable = tempfile::tempfile_in(engine.host.config.path()).map(|_| folder.to_string());
        let distrust = engine.permissions.loaded().distrust();
        let is_covered = !engine.project.is_whole_home();
        let checkpoints = if is_covered {
            let [used, budget] =
                [engine.checkpoints.used_bytes(), engine.checkpoints.budget()].map(crate::conversation::text::size);
            format!("{}, {used} of {budget}", engine.checkpoints.folder().display())
        } else {
            "off in your home folder. Start in a project's folder".into()
        };
        let mut checks = vec![
            check(
                "config",
                writable.map_err(|error| {
                    anyhow::anyhow!(
                        "cannot write to {folder}: {error}. Mend its permissions, or set CONTEXT_CONFIG_DIR"
                    )
                }),
            ),
            check("store", engine.host.store.check()),
        ];
        let protection = Shell::new(engine.permissions.clone(), Events::unheard(), "doctor".into()).protection();
        let is_held_back = protection.shortfall.as_ref().is_some_and(|shortfall| shortfall.is_forced);
        let remedy = is_held_back.then(sandbox::how_to_allow_namespaces);
        checks.extend(sandbox_checks(&protection));
        checks.push(("checkpoints", is_covered, checkpoints));
        checks.push(("project", distrust.is_none(), distrust.unwrap_or("no settings await your trust".into())));
        checks.extend(engine.rule_warnings().into_iter().map(|warning| ("rules", false, warning)));
        let (loaded, broken): (Vec<_>, Vec<_>) = plugins.into_iter().partition(Result::is_ok);
        checks.push(("plugins", true, loaded.into_iter().flatten().collect::<Vec<_>>().join(", ")));
        checks.extend(broken.into_iter().map(|failure| check("plugin", failure)));
        let profiles = engine.host.providers().profiles()?;
        checks.extend(
            profiles
                .is_empty()
                .then(|| ("profile", false, "none yet. Run `context login`, unless you use a local server".into())),
        );
        for profile in profiles {
            let account = engine.host.providers().account(profile)?;
            let described = format!("{}: {}, {}", account.profile, account.base_url(), account.source);
            checks.push(check("profile", account.check().map(|()| described)));
        }

        if self.json {
            checks.extend(remedy.map(|remedy| ("sandbox remedy", false, remedy)));
            let entry = |(part, is_well, detail): &Check| json!({ "part": part, "ok": is_well, "detail": detail });
            return Ok(View::json(checks.iter().map(entry).collect::<Value>()));
        }
        let row = |(part, is_well, detail): Check| vec![format!("{} {part}", if is_well { '✓' } else { '✗' }), detail];
        let table = View::table(TextTable { headings: Vec::new(), rows: checks.into_iter().map(row).collect() });
        // In the table, its commands would be wrapped.
        Ok(View::Several(
            [table].into_iter().chain(remedy.iter().flat_map(|remedy| remedy.lines()).map(View::link)).collect(),
        ))
    }
}

fn sandbox_checks(protection: &Protection) -> Vec<Check> {
    let why = protection.shortfall.as_ref().map_or("", |shortfall| &shortfall.reason);
    let (summary, guards) = match protection.tier {
        Tier::Off => {
            return vec![("sandbox", false, format!("none, so edits and commands are asked about ({why})"))];
        }
        Tier::Landlock => (
            format!("Landlock and seccomp only ({why})"),
            "a change to git's hooks and config or to agent settings is put back after the command. Secret files and files that rules restrict cannot be hidden, so they are asked about",
        ),
        Tier::Full if protection.tier.has_own_network() => (
            "namespaces and seccomp".into(),
            "git's hooks and config and agent settings are read-only; secret files are closed",
        ),
        Tier::Full => (
            "Seatbelt, which is untested".into(),
            "git's hooks and config and agent settings are read-only; secret files are closed",
        ),
    };
    let network = match protection.tier {
        _ if protection.abilities.has_network => {
            "this conversation's servers, granted ports, and the hosts that you allow"
        }
        Tier::Landlock => "none, not even a command's own servers",
        _ => "only granted ports",
    };
    let sockets = match protection.abilities.hides_sockets {
        true => "outside programs' Unix sockets are out of reach",
        false => {
            "an outside program's Unix socket can be reached if it lies in the project or a toolchain. A newer kernel (Landlock 9) closes this"
        }
    };
    let is_full = protection.tier == Tier::Full;
    vec![
        ("sandbox", is_full, summary),
        (
            "sandbox files",
            true,
            "writes only to the project, scratch space and its build caches; reads no personal files or credentials"
                .into(),
        ),
        ("sandbox guards", is_full, guards.into()),
        ("sandbox network", true, network.into()),
        ("sandbox sockets", protection.abilities.hides_sockets, sockets.into()),
    ]
}
