//! Setting a bridge up. The manifest decides which steps there are.

use std::collections::VecDeque;
use std::fmt::Display;

use anyhow::Result;
use clap::Args;
use context_language::{Context as _, bail, ensure, looked_up, phrase, shown, tr};

use super::Subject;
use crate::bridges::ELSEWHERE;
use crate::bridges::{BridgeSettings, BridgeState, RunningBridge};
use crate::commands::{Context, Dialog, Form, ListingFlags, View};
use crate::plugins::BridgeAccess;
use crate::providers::parse_address;

#[derive(Args, Default)]
pub struct BridgeSetup {
    /// Read the token from standard input, and ask nothing
    #[arg(long)]
    key_stdin: bool,
    /// Use this server, such as a Bot API server of your own
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
    #[command(flatten)]
    listing: ListingFlags,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Intro,
    Key,
    Link,
    Recipient,
    AllowList,
    Start,
}

struct Wizard {
    bridge: Subject,
    steps: VecDeque<Step>,
    total: usize,
    address: Option<String>,
    /// Kept from the link on. Backing out drops it, which disconnects.
    connected: Option<RunningBridge>,
}

impl BridgeSetup {
    pub(super) fn run(self, context: &Context, bridge: Subject) -> Result<View> {
        let spec = &bridge.0.manifest.spec;
        let usual = spec.origins.first().context("the bridge has no origin")?.parse()?;
        let address =
            self.api_url.map(|typed| parse_address(typed.trim(), &usual).context("--api-url is not an address"));
        let address = address.transpose()?.map(String::from);
        if self.key_stdin {
            ensure!(spec.key.is_some(), "{} takes no key. Leave out --key-stdin", bridge.name());
            let key = context.key_from_stdin()?;
            return save_key(context, bridge.clone(), (&key, address), move |context, saved| {
                let warning = saved?;
                context.bridges.switch_on(&bridge.0, None)?;
                let on = (!self.listing.json)
                    .then(|| View::text(tr!("{} is on. It starts with the next REPL.", bridge.name())));
                Ok(warning.and(on.unwrap_or(View::nothing())).and(bridge.pair(context, self.listing)?))
            });
        }
        let refusal = match spec.key {
            Some(_) => phrase!("this asks questions. Run it in a terminal, or pipe the token in with --key-stdin"),
            None => phrase!("this asks questions. Run it in a terminal"),
        };
        ensure!(context.can_ask, refusal);
        let numbers = spec.phone_numbers;
        let steps = [
            (Step::Intro, true),
            (Step::Key, spec.key.is_some()),
            (Step::Link, spec.links.is_some()),
            (Step::Recipient, numbers),
            (Step::AllowList, numbers),
            (Step::Start, true),
        ];
        let steps: VecDeque<_> = steps.into_iter().filter(|(_, applies)| *applies).map(|(step, _)| step).collect();
        Wizard { bridge, total: steps.len(), steps, address, connected: None }.next(context)
    }
}

pub(super) fn link_only(context: &Context, bridge: Subject) -> Result<View> {
    ensure!(
        bridge.0.manifest.spec.links.is_some(),
        "{} has no QR code. Use `{}`",
        bridge.name(),
        bridge.command(context, "setup")
    );
    let address = bridge.settings(context)?.address;
    Wizard { bridge, steps: [Step::Intro, Step::Link, Step::Start].into(), total: 3, address, connected: None }
        .next(context)
}

/// Who was paired with one account or server is a stranger to another, and so are its stored keys.
fn save_access(context: &Context, bridge: &Subject, BridgeAccess { key, address }: BridgeAccess) -> Result<()> {
    let is_same = |settings: &BridgeSettings| (&settings.key, &settings.address) == (&key, &address);
    if !is_same(&bridge.settings(context)?) {
        ensure!(context.bridges.state(bridge.name()) != BridgeState::Elsewhere, ELSEWHERE);
        // The old account's keys are about to go, so nothing more is sent through it.
        drop(context.bridges.switch_off(bridge.name())?);
        context.engine.host.store.delete_plugin_data(bridge.name())?;
    }
    bridge.change(context, |settings| (settings.key, settings.address) = (key.clone(), address.clone()))
}

/// `then` gets a warning to show, if the key could not be checked.
fn save_key(
    context: &Context,
    bridge: Subject,
    (typed, address): (&str, Option<String>),
    then: impl FnOnce(&Context, Result<View>) -> Result<View> + Send + 'static,
) -> Result<View> {
    let key = match bridge.0.manifest.spec.key.as_ref().context("the bridge takes no key")?.read(typed) {
        Ok(key) => Some(key.to_owned()),
        Err(error) => return then(context, Err(error)),
    };
    let access = BridgeAccess { key, address };
    Ok(View::wait(
        tr!("Checking the token"),
        context.bridges.clone().verify(bridge.0.clone(), access.clone()),
        move |context, doubt| {
            let saved = doubt.and_then(|doubt| save_access(context, &bridge, access).map(|()| doubt));
            then(
                context,
                saved.map(|doubt| {
                    let doubts = doubt.iter().map(|reason| tr!("The token could not be checked: {reason}"));
                    View::Saved(tr!("the token of {}", bridge.name())).and(View::warnings(doubts.collect()))
                }),
            )
        },
    ))
}

impl Wizard {
    fn title(&self, words: impl Display) -> String {
        tr!("Step {} of {}: {words}", self.total - self.steps.len(), self.total)
    }

    fn next(mut self, context: &Context) -> Result<View> {
        self.steps.pop_front().map_or(Ok(View::nothing()), |step| self.take(context, step))
    }

    fn take(mut self, context: &Context, step: Step) -> Result<View> {
        let plugin = self.bridge.0.clone();
        let proceed = |keys| Form::Proceed { keys };
        Ok(match step {
            Step::Intro => View::text(format!(
                "{}\n{}",
                self.title(looked_up(&plugin.manifest.description)),
                looked_up(&plugin.manifest.spec.intro)
            ))
            .and(View::dialog(proceed(tr!("Enter goes on · Esc cancels")), move |context, _| {
                if plugin.manifest.spec.key.is_none() {
                    save_access(context, &self.bridge, BridgeAccess { key: None, address: self.address.clone() })?;
                }
                self.next(context)
            })),
            Step::Key => {
                View::Dialog(Dialog::text(self.title(tr!("paste the token")), "", true, move |context, typed| {
                    save_key(context, self.bridge.clone(), (&typed, self.address.clone()), move |context, saved| {
                        self.after(context, step, saved)
                    })
                }))
            }
            Step::Link => {
                self.connected = Some(context.bridges.connect(&plugin)?);
                View::text(self.title(tr!("link this device"))).and(self.follow_link(context, BridgeState::Compiling)?)
            }
            Step::Recipient | Step::AllowList => {
                let question = match step {
                    Step::Recipient => tr!("your own number, as +57 300 123 4567 (empty: pair with a code)"),
                    _ => tr!("other numbers that may write, with commas (empty: none)"),
                };
                View::Dialog(Dialog::text(self.title(question), "", false, move |context, typed| {
                    let saved = match step {
                        _ if typed.is_empty() => Ok(View::nothing()),
                        Step::Recipient => self.bridge.choose_recipient(context, &typed),
                        _ => self.bridge.edit(context, &typed, BridgeSettings::allow),
                    };
                    let kept = |view: View| {
                        if typed.is_empty() { view } else { view.and(View::Saved(tr!("the numbers that you gave"))) }
                    };
                    self.after(context, step, saved.map(kept))
                }))
            }
            Step::Start => View::text(self.title(tr!("start the bridge")))
                .and(View::dialog(proceed(tr!("Enter starts it · Esc leaves it off")), move |context, _| {
                    self.bridge.start(context, self.connected)
                })),
        })
    }

    /// Goes on, or asks again.
    fn after(self, context: &Context, step: Step, result: Result<View>) -> Result<View> {
        Ok(match result {
            Ok(report) => report.and(self.next(context)?),
            Err(error) => View::warning(shown(&error)).and(self.take(context, step)?),
        })
    }

    /// Shows each state until the device is online.
    fn follow_link(self, context: &Context, state: BridgeState) -> Result<View> {
        let (view, label) = match &state {
            BridgeState::Online(_) => {
                return Ok(View::text(tr!("Linked, and {state}."))
                    .and(View::Saved(tr!("the link to this device")))
                    .and(self.next(context)?));
            }
            BridgeState::Stopped(_) | BridgeState::Off | BridgeState::Elsewhere => {
                bail!("{} {state}", self.bridge.name())
            }
            BridgeState::Compiling => (View::nothing(), tr!("Compiling the plugin, which is needed only once")),
            BridgeState::Connecting => (View::nothing(), tr!("Connecting")),
            BridgeState::Retrying(reason) => (View::warning(tr!("Not online yet: {reason}")), tr!("Connecting")),
            BridgeState::Linking(code) => {
                let how = View::text(looked_up(self.bridge.0.manifest.spec.links.as_deref().unwrap_or_default()));
                (how.and(View::qr(code)?), tr!("Waiting for the scan"))
            }
        };
        let changed = async move {
            let Some(running) = &self.connected else { return (self, BridgeState::Off) };
            let next = running.wait_for(|now| *now != state).await;
            (self, next)
        };
        Ok(view.and(View::wait(label, changed, |context, (wizard, state)| wizard.follow_link(context, state))))
    }
}
