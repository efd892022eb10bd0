//! The front ends that are attached to a session.

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Author, ClientId, Dialogs, Event};

#[derive(Default)]
pub struct Audience {
    members: Vec<Member>,
    last_id: u64,
}

struct Member {
    id: ClientId,
    dialogs: Dialogs,
    events: UnboundedSender<Event>,
}

impl Audience {
    /// The new member's first events are those of `catch_up`.
    pub fn add(&mut self, dialogs: Dialogs, catch_up: Vec<Event>) -> (ClientId, UnboundedReceiver<Event>) {
        self.members.retain(|member| !member.events.is_closed());
        self.last_id += 1;
        let (events, receiver) = unbounded_channel();
        let member = Member { id: ClientId(self.last_id), dialogs, events };
        for event in catch_up {
            member.send(event);
        }
        self.members.push(member);
        (ClientId(self.last_id), receiver)
    }

    pub fn send(&self, event: Event) {
        let Some((last, others)) = self.members.split_last() else { return };
        for member in others {
            member.send(event.clone());
        }
        last.send(event);
    }

    /// Whether a command of this author's may open a dialog.
    pub fn can_ask(&self, author: &Author) -> bool {
        let shows_dialogs = |member: &Member| member.id == author.client && member.dialogs == Dialogs::Shown;
        author.phone.is_none() && self.members.iter().any(shows_dialogs)
    }
}

impl Member {
    fn send(&self, event: Event) {
        // A front end may leave at any time.
        self.events.send(event).ok();
    }
}
