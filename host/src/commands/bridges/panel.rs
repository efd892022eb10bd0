//! The panel of a bridge that is set up.

use anyhow::Result;
use context_language::tr;

use super::{Action, People, Subject};
use crate::bridges::BridgeState;
use crate::commands::{Choice, Context, Dialog, ListingFlags, View};

#[derive(Clone, Copy)]
enum Pick {
    Now(fn() -> Action),
    /// After asking whom it is about.
    About(fn(People) -> Action),
}

impl Subject {
    pub(super) fn panel(self, context: &Context) -> Result<View> {
        let state = context.bridges.state(self.name());
        let links = self.0.manifest.spec.links.is_some();
        let is_stopped = matches!(state, BridgeState::Stopped(_) | BridgeState::Off);
        let entries = [
            (tr!("Start"), is_stopped, Pick::Now(|| Action::Start { background: false })),
            (tr!("Stop"), state != BridgeState::Off || self.settings(context)?.is_on, Pick::Now(|| Action::Stop)),
            (
                tr!("Link again"),
                links && matches!(state, BridgeState::Stopped(_) | BridgeState::Linking(_)),
                Pick::Now(|| Action::Link),
            ),
            (tr!("Pair a phone"), true, Pick::Now(|| Action::Pair(ListingFlags::default()))),
            (tr!("Allow someone"), true, Pick::About(Action::Allow)),
            (tr!("Remove someone"), true, Pick::About(Action::Deny)),
            (tr!("Change the recipient"), true, Pick::About(Action::Recipient)),
            (tr!("Unlink"), true, Pick::Now(|| Action::Unlink { yes: false })),
        ];
        let offered = entries.into_iter().filter(|(_, is_offered, _)| *is_offered);
        let (choices, picks): (_, Vec<_>) =
            offered.map(|(label, _, pick)| (Choice { label, note: String::new() }, pick)).unzip();
        let question = if self.0.manifest.spec.phone_numbers { tr!("Their number") } else { tr!("Their id") };
        Ok(self.status(context, ListingFlags::default())?.and(View::pick(
            self.name().to_owned(),
            choices,
            move |context, index| match picks[index] {
                Pick::Now(action) => self.act(context, action()),
                Pick::About(action) => Ok(View::Dialog(Dialog::text(question, "", false, move |context, typed| {
                    self.act(context, action(People { who: vec![typed] }))
                }))),
            },
        )))
    }
}
