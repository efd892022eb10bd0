//! `/telegram`, `/whatsapp` and `/bridge`. They differ only in what the bridge's manifest says.

mod panel;
mod wizard;

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{ensure, looked_up, message, shown, tr};
use serde_json::json;

use super::{Context, ListingFlags, TextTable, View};
use crate::bridges::{BridgePlugin, BridgeSettings, BridgeState, ELSEWHERE, RunningBridge, read_people};

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct BridgeArgs {
    /// [default: list them]
    #[arg(value_name = "BRIDGE")]
    name: Option<String>,
    #[command(flatten)]
    rest: Named,
}

// Without an action, it opens the wizard, or the panel once it is set up. clap would show a doc comment as the help.
#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct Named {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Args)]
struct People {
    /// Phone numbers with their country codes, or users' ids
    #[arg(required = true, allow_hyphen_values = true)]
    who: Vec<String>,
}

#[derive(Subcommand)]
enum Action {
    /// Set it up, switch it on and show a pairing code
    Setup(wizard::BridgeSetup),
    /// Link this device with a QR code
    Link,
    /// Switch it on, also for later starts
    Start {
        /// Serve it from this folder with no terminal, until it is stopped
        #[arg(long)]
        background: bool,
    },
    /// Switch it off
    Stop,
    /// Show its state, and who may write
    Status(ListingFlags),
    /// Show a new code, with which one more phone can pair
    Pair(ListingFlags),
    /// Let people write to the agent
    Allow(People),
    /// Take people off the list
    Deny(People),
    /// Choose who gets the conversation and answers approvals
    Recipient(People),
    /// Unlink it, and delete its keys and settings
    Unlink {
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
}

impl BridgeArgs {
    pub fn background_bridge(&self) -> Option<&str> {
        self.name.as_deref().filter(|_| self.rest.is_for_background())
    }

    pub fn run(self, context: &Context) -> Result<View> {
        let Some(name) = self.name else {
            ensure!(self.rest.action.is_none(), "name the bridge first, as in /bridge telegram status");
            let row = |plugin: BridgePlugin| {
                let name = plugin.manifest.name.clone();
                vec![name.clone(), shown(context.bridges.state(&name)), looked_up(&plugin.manifest.description).into()]
            };
            let rows = context.bridges.plugins().into_iter().map(row).collect();
            return Ok(View::table(TextTable {
                headings: vec![tr!("Bridge"), tr!("State"), tr!("Description")],
                rows,
            }));
        };
        self.rest.run(context, &name)
    }
}

impl Named {
    pub fn is_for_background(&self) -> bool {
        matches!(self.action, Some(Action::Start { background: true }))
    }

    pub fn run(self, context: &Context, name: &str) -> Result<View> {
        let bridge = Subject(context.bridges.plugin(name)?);
        let imported = View::warnings(context.bridges.import_legacy());
        Ok(imported.and(match self.action {
            Some(action) => bridge.act(context, action)?,
            None if !context.can_ask => bridge.status(context, ListingFlags::default())?,
            None if bridge.is_set_up(context)? => bridge.panel(context)?,
            None => wizard::BridgeSetup::default().run(context, bridge)?,
        }))
    }
}

/// The bridge that a command is about.
#[derive(Clone)]
struct Subject(BridgePlugin);

impl Subject {
    fn name(&self) -> &str {
        &self.0.manifest.name
    }

    /// How the user gives one of its actions.
    fn command(&self, context: &Context, action: &str) -> String {
        let start = if context.current.is_some() { "/" } else { "context " };
        let kind = if self.0.code.is_bundled() { "" } else { "bridge " };
        format!("{start}{kind}{} {action}", self.name())
    }

    fn settings(&self, context: &Context) -> Result<BridgeSettings> {
        BridgeSettings::of(&context.engine.host.store, self.name())
    }

    fn change<T>(&self, context: &Context, change: impl FnMut(&mut BridgeSettings) -> T) -> Result<T> {
        BridgeSettings::change(&context.engine.host.store, self.name(), change)
    }

    fn is_set_up(&self, context: &Context) -> Result<bool> {
        let spec = &self.0.manifest.spec;
        let settings = self.settings(context)?;
        let lacks_key = spec.key.as_ref().is_some_and(|rule| !rule.optional) && settings.key.is_none();
        Ok(!lacks_key && (spec.links.is_none() || settings.account.is_some()) && settings != BridgeSettings::default())
    }

    fn act(self, context: &Context, action: Action) -> Result<View> {
        if matches!(action, Action::Start { .. } | Action::Pair(_)) {
            ensure!(
                self.is_set_up(context)?,
                "{} is not set up. Start with `{}`",
                self.name(),
                self.command(context, "setup")
            );
        }
        match action {
            Action::Setup(setup) => setup.run(context, self),
            Action::Link => wizard::link_only(context, self),
            Action::Start { background: false } => self.start(context, None),
            Action::Start { background: true } => {
                ensure!(context.bridges.state(self.name()) != BridgeState::Elsewhere, ELSEWHERE);
                context.bridges.switch_on(&self.0, None)?;
                self.pair_if_alone(context)
            }
            Action::Stop => {
                let farewell = context.bridges.switch_off(self.name())?;
                Ok(View::wait(tr!("Telling the phone"), farewell, move |_, ()| {
                    Ok(View::text(tr!("{} is off.", self.name())))
                }))
            }
            Action::Status(listing) => self.status(context, listing),
            Action::Pair(listing) => self.pair(context, listing),
            Action::Allow(people) => self.edit(context, &people.who.join(" "), BridgeSettings::allow),
            Action::Deny(people) => self.edit(context, &people.who.join(" "), BridgeSettings::deny),
            Action::Recipient(people) => self.choose_recipient(context, &people.who.join(" ")),
            Action::Unlink { yes } => {
                context.confirm(yes, tr!("Unlink {}, and delete its keys and settings?", self.name()), |context| {
                    Ok(self.unlink(context))
                })
            }
        }
    }

    fn start(&self, context: &Context, connected: Option<RunningBridge>) -> Result<View> {
        context.bridges.switch_on(&self.0, connected)?;
        let words = match context.bridges.can_serve() {
            true => tr!("{} is on.", self.name()),
            false => tr!("{} is on. It starts with the next REPL.", self.name()),
        };
        Ok(View::text(words).and(self.pair_if_alone(context)?))
    }

    fn pair_if_alone(&self, context: &Context) -> Result<View> {
        let has_recipient = self.settings(context)?.recipient.is_some();
        if has_recipient { Ok(View::nothing()) } else { self.pair(context, ListingFlags::default()) }
    }

    fn pair(&self, context: &Context, listing: ListingFlags) -> Result<View> {
        let code = self.change(context, |settings| settings.offer_pairing(jiff::Timestamp::now()))?;
        let bot = self.settings(context)?.account.filter(|name| !name.is_empty());
        let advice = match bot {
            Some(bot) => tr!("To pair your phone, send this to {bot} within 10 minutes:"),
            None => tr!("To pair your phone, send this to the bot within 10 minutes:"),
        };
        Ok(match listing.json {
            true => View::json(json!({ "bridge": self.name(), "code": code })),
            false => View::text(advice).and(View::link(format!("/start {code}"))),
        })
    }

    fn read_people(&self, context: &Context, typed: &str) -> Result<Vec<String>> {
        let people = read_people(&self.0.manifest.spec, typed)?;
        let own = self.settings(context)?.account;
        ensure!(
            own.is_none_or(|own| !people.contains(&own)),
            "that is the bot's own number. Give the one that you will write from"
        );
        Ok(people)
    }

    fn edit(&self, context: &Context, typed: &str, edit: fn(&mut BridgeSettings, &str)) -> Result<View> {
        let people = self.read_people(context, typed)?;
        self.change(context, |settings| {
            for person in &people {
                edit(settings, person);
            }
        })?;
        let allowed = self.settings(context)?.allowed;
        Ok(View::text(tr!("Allowed: {}.", if allowed.is_empty() { tr!("nobody") } else { allowed.join(", ") })))
    }

    fn choose_recipient(&self, context: &Context, typed: &str) -> Result<View> {
        let people = self.read_people(context, typed)?;
        ensure!(people.len() == 1, "there is one recipient. Others can be allowed to write");
        self.change(context, |settings| {
            settings.allow(&people[0]);
            settings.recipient = Some(people[0].clone());
        })?;
        Ok(View::text(tr!("The recipient is {}.", people[0])))
    }

    fn status(&self, context: &Context, listing: ListingFlags) -> Result<View> {
        let settings = self.settings(context)?;
        let state = context.bridges.state(self.name());
        let state = match state {
            BridgeState::Off if settings.is_on => message!("on, but no REPL is running it"),
            BridgeState::Off if !self.is_set_up(context)? => {
                message!("not set up. Start with `{}`", self.command(context, "setup"))
            }
            state => message!("{state}"),
        };
        let BridgeSettings { is_on, account, recipient, allowed, .. } = settings;
        if listing.json {
            return Ok(View::json(
                json!({ "bridge": self.name(), "on": is_on, "state": state.english(), "account": account, "recipient": recipient, "allowed": allowed }),
            ));
        }
        let rows = [
            (tr!("State"), Some(state.shown())),
            (tr!("Account"), account),
            (tr!("Recipient"), recipient),
            (tr!("Allowed"), Some(allowed.join(", "))),
        ];
        let rows =
            rows.into_iter().filter_map(|(name, value)| Some(vec![name, value.filter(|value| !value.is_empty())?]));
        Ok(View::table(TextTable { headings: Vec::new(), rows: rows.collect() }))
    }

    fn unlink(self, context: &Context) -> View {
        View::wait(tr!("Unlinking"), context.bridges.clone().unlink(self.0.clone()), move |_, was_told| {
            let doubt = (!was_told?).then(|| tr!("The service was not told, so remove this device on the phone too."));
            Ok(View::text(tr!("Deleted the keys and settings of {}.", self.name()))
                .and(View::warnings(doubt.into_iter().collect())))
        })
    }
}
