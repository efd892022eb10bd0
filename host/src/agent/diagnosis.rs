//! What works here, and the mend for what does not. The user gets it from `/doctor`, and the model from `ctx_doctor`.

use anyhow::Result;
use context_language::{Context, Message, anyhow, message, phrase};

use super::Engine;
use crate::conversation::text::size;
use crate::conversation::{Check, Events};
use crate::plugins::PluginEntry;
use crate::sandbox::{self, Tier};
use crate::shell::{Protection, Shell};
use crate::tools::rule_warnings;

pub struct Diagnosis {
    pub checks: Vec<Check>,
    /// The commands that would allow the full sandbox, where the system holds it back.
    pub remedy: Option<Message>,
}

impl Diagnosis {
    /// The remedy comes last, as a check of its own.
    pub fn into_checks(mut self) -> Vec<Check> {
        self.checks.extend(self.remedy.map(|remedy| Check::new(phrase!("sandbox remedy"), false, remedy)));
        self.checks
    }
}

impl Engine {
    pub async fn diagnose(self) -> Result<Diagnosis> {
        let folder = self.host.config.path().display();
        let writable =
            tempfile::tempfile_in(self.host.config.path()).map(|_| folder.to_string().into()).map_err(|error| {
                anyhow!("cannot write to {folder}: {error}. Mend its permissions, or set CONTEXT_CONFIG_DIR")
            });
        let mut checks =
            vec![Check::of(phrase!("config"), writable), Check::of(phrase!("store"), self.host.store.check())];
        let protection = Shell::new(self.permissions.clone(), Events::unheard(), "doctor".into()).protection();
        checks.extend(sandbox_checks(&protection));
        checks.push(self.check_checkpoints());
        let distrust = self.permissions.loaded().distrust();
        checks.push(Check::new(
            phrase!("project"),
            distrust.is_none(),
            distrust.unwrap_or(message!("no settings await your trust")),
        ));
        let warnings = rule_warnings(&self.permissions, &self.services);
        checks.extend(warnings.into_iter().map(|warning| Check::new(phrase!("rules"), false, warning)));
        let unsupported = self.library().unsupported().into_iter().chain(self.services.mcp.unsupported());
        checks.extend(unsupported.map(|finding| Check::new(phrase!("agent files"), false, finding)));
        let importable = crate::import::find(&self.services.mcp.dependencies);
        checks.extend(importable.skipped.into_iter().map(|finding| Check::new(phrase!("agent files"), false, finding)));
        if !importable.items.is_empty() {
            checks.push(Check::new(
                phrase!("agent files"),
                false,
                phrase!("some of your set-up is not in use here. `context import` shows it"),
            ));
        }
        checks.extend(self.check_plugins().await?);
        checks.extend(self.check_profiles()?);
        let is_held_back = protection.shortfall.as_ref().is_some_and(|shortfall| shortfall.is_forced);
        Ok(Diagnosis { checks, remedy: is_held_back.then(sandbox::how_to_allow_namespaces).flatten() })
    }

    fn check_checkpoints(&self) -> Check {
        if self.project.is_whole_home() {
            return Check::new(
                phrase!("checkpoints"),
                false,
                phrase!("off in your home folder. Start in a project's folder"),
            );
        }
        let [used, budget] = [self.checkpoints.used_bytes(), self.checkpoints.budget()].map(size);
        Check::new(
            phrase!("checkpoints"),
            true,
            message!("{}, {used} of {budget}", self.checkpoints.folder().display()),
        )
    }

    async fn check_plugins(&self) -> Result<Vec<Check>> {
        let plugins = &self.host.plugins;
        // The bundled bridges take long to compile, which only their users should wait for.
        let is_wanted = |entry: &PluginEntry| {
            entry.installed.is_some()
                || plugins.usable().bridges.iter().all(|bridge| bridge.manifest.name != entry.name)
        };
        let mut loaded = Vec::new();
        let mut checks = Vec::new();
        for PluginEntry { name, plugin, .. } in plugins.entries()?.into_iter().filter(is_wanted) {
            match async { plugins.check(&plugin?).await }.await.with_context(|| message!("{name} does not load")) {
                Ok(()) => loaded.push(name),
                Err(error) => checks.push(Check::of(phrase!("plugin"), Err(error))),
            }
        }
        checks.insert(0, Check::new(phrase!("plugins"), true, loaded.join(", ")));
        Ok(checks)
    }

    fn check_profiles(&self) -> Result<Vec<Check>> {
        let providers = self.host.providers();
        let mut checks = Vec::new();
        for profile in providers.profiles()? {
            let account = providers.account(profile)?;
            let described = message!("{}: {}, {}", account.profile, account.base_url(), account.source);
            checks.push(Check::of(phrase!("profile"), account.check().map(|()| described)));
        }
        if checks.is_empty() {
            checks.push(Check::new(
                phrase!("profile"),
                false,
                phrase!("none yet. Run `context login`, unless you use a local server"),
            ));
        }
        Ok(checks)
    }
}

fn sandbox_checks(protection: &Protection) -> Vec<Check> {
    let why = protection.shortfall.as_ref().map(|shortfall| shortfall.reason.clone()).unwrap_or_default();
    let (summary, guards) = match protection.tier {
        Tier::Off => {
            return vec![Check::new(
                phrase!("sandbox"),
                false,
                message!("none, so edits and commands are asked about ({why})"),
            )];
        }
        Tier::Landlock => (
            message!("Landlock and seccomp only ({why})"),
            phrase!(
                "a change to git's hooks and config or to agent settings is put back after the command. Secret files and files that rules restrict cannot be hidden, so they are asked about"
            ),
        ),
        Tier::Full if protection.tier.has_own_network() => (
            message!("namespaces and seccomp"),
            phrase!("git's hooks and config and agent settings are read-only; secret files are closed"),
        ),
        Tier::Full => (
            message!("Seatbelt, which is untested"),
            phrase!("git's hooks and config and agent settings are read-only; secret files are closed"),
        ),
    };
    let network = match protection.tier {
        _ if protection.abilities.has_network => {
            phrase!("this conversation's servers, granted ports, and the hosts that you allow")
        }
        Tier::Landlock => phrase!("none, not even a command's own servers"),
        _ => phrase!("only granted ports"),
    };
    let sockets = match protection.abilities.hides_sockets {
        true => phrase!("outside programs' Unix sockets are out of reach"),
        false => {
            phrase!(
                "an outside program's Unix socket can be reached if it lies in the project or a toolchain. A newer kernel (Landlock 9) closes this"
            )
        }
    };
    let is_full = protection.tier == Tier::Full;
    vec![
        Check::new(phrase!("sandbox"), is_full, summary),
        Check::new(
            phrase!("sandbox files"),
            true,
            phrase!(
                "writes only to the project, scratch space and its build caches; reads no personal files or credentials"
            ),
        ),
        Check::new(phrase!("sandbox guards"), is_full, guards),
        Check::new(phrase!("sandbox network"), true, network),
        Check::new(phrase!("sandbox sockets"), protection.abilities.hides_sockets, sockets),
    ]
}
