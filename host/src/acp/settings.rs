//! The modes, profiles, models and commands that an editor offers.

use agent_client_protocol_schema::v1::{
    AvailableCommand, SessionConfigOption, SessionConfigOptionCategory, SessionConfigSelectOption, SessionMode,
    SessionModeState,
};
use anyhow::Result;
use clap::ValueEnum;
use context_language::{Context, bail, looked_up, message, tr};
use context_permissions::PermissionMode;

use crate::commands;
use crate::session::{Operation, State};

/// These need a terminal.
const HIDDEN_COMMANDS: [&str; 5] = ["/exit", "/detach", "/telegram", "/whatsapp", "/bridge"];

/// As in the REPL, only a flag or a setting leads to `bypass`.
pub struct Modes {
    pub has_bypass: bool,
}

impl Modes {
    fn all(&self) -> impl Iterator<Item = (PermissionMode, Option<String>)> {
        let offered =
            PermissionMode::value_variants().iter().filter(|mode| self.has_bypass || **mode != PermissionMode::Bypass);
        offered.map(|mode| {
            (
                *mode,
                mode.to_possible_value().and_then(|value| Some(looked_up(&value.get_help()?.to_string()).into_owned())),
            )
        })
    }

    pub fn named(&self, name: &str) -> Result<PermissionMode> {
        let found = self.all().map(|(mode, _)| mode).find(|mode| mode.to_string() == name);
        found.with_context(|| message!("there is no mode '{name}' here"))
    }

    pub fn state(&self, current: PermissionMode) -> SessionModeState {
        let modes =
            self.all().map(|(mode, help)| SessionMode::new(mode.to_string(), mode.to_string()).description(help));
        SessionModeState::new(current.to_string(), modes.collect())
    }

    pub fn options(&self, state: &State) -> Vec<SessionConfigOption> {
        let select = |id: &'static str, name: String, current: String, mut values: Vec<String>| {
            if !values.contains(&current) {
                values.insert(0, current.clone());
            }
            let choices = values.into_iter().map(|value| SessionConfigSelectOption::new(value.clone(), value));
            SessionConfigOption::select(id, name, current, choices.collect::<Vec<_>>())
        };
        let account = &state.model.account;
        let modes = self.all().map(|(mode, _)| mode.to_string()).collect();
        let models = account.known_models().into_iter().map(|model| model.id).collect();
        let profiles = state.engine.host.providers().profiles().unwrap_or_default();
        vec![
            select("mode", tr!("Mode"), state.engine.permissions.mode().to_string(), modes)
                .category(SessionConfigOptionCategory::Mode),
            select("model", tr!("Model"), state.model.issuer.model.clone(), models)
                .category(SessionConfigOptionCategory::Model),
            select(
                "profile",
                tr!("Profile"),
                account.profile.to_string(),
                profiles.iter().map(ToString::to_string).collect(),
            ),
        ]
    }

    /// What sets one of those options.
    pub fn operation(&self, option: &str, value: &str) -> Result<Operation> {
        let command = match option {
            "mode" => return Ok(Operation::SetMode(self.named(value)?)),
            "model" => "/model",
            "profile" => "/profile use",
            _ => bail!("there is no option '{option}'"),
        };
        let line = format!("{command} -- {}", shlex::try_quote(value)?);
        Ok(Operation::Submit { entry: line.into(), is_follow_up: false })
    }
}

pub fn commands(state: &State) -> Vec<AvailableCommand> {
    let mut choices = commands::complete("/", &state.context(false));
    choices.retain(|choice| !HIDDEN_COMMANDS.contains(&choice.label.as_str()));
    choices.into_iter().map(|choice| AvailableCommand::new(choice.label.trim_start_matches('/'), choice.note)).collect()
}
