//! What waits to go to one service.

use std::collections::VecDeque;

use context_language::{counted, tr};
use tokio_util::sync::CancellationToken;

use super::split::units;
use crate::plugins::exchange::Outgoing;

const MOST: usize = 200;

#[derive(Clone)]
pub enum OutgoingKind {
    Plain,
    Markdown,
    /// Neighbours are joined.
    Tool,
    /// It replaces the earlier message of this topic, where the service can do that.
    Update(u64),
    /// It is never dropped for room, and is not sent once the token says that it is closed.
    Question(CancellationToken),
}

pub struct Item {
    pub kind: OutgoingKind,
    pub message: Outgoing,
}

#[derive(Default)]
pub struct OutgoingQueue {
    items: VecDeque<Item>,
    /// Since the last note that said so.
    dropped: usize,
}

impl Item {
    pub fn new(kind: OutgoingKind, to: &str, text: String) -> Item {
        let is_markdown = matches!(kind, OutgoingKind::Markdown);
        Item { kind, message: Outgoing { to: to.into(), text, is_markdown, buttons: Vec::new() } }
    }

    pub fn topic(&self) -> Option<u64> {
        if let OutgoingKind::Update(topic) = self.kind { Some(topic) } else { None }
    }

    fn is_moot(&self) -> bool {
        matches!(&self.kind, OutgoingKind::Question(closed) if closed.is_cancelled())
    }
}

impl OutgoingQueue {
    pub fn push(&mut self, item: Item, size: usize) {
        let latest = self.items.iter_mut().rfind(|earlier| earlier.message.to == item.message.to);
        if let (Some(Item { kind: OutgoingKind::Tool, message }), OutgoingKind::Tool) = (latest, &item.kind)
            && units(&message.text) + units(&item.message.text) < size
        {
            return message.text.extend(["\n", &item.message.text]);
        }
        let is_outdated = |earlier: &Item| {
            item.topic().is_some() && (earlier.topic(), &earlier.message.to) == (item.topic(), &item.message.to)
        };
        self.items.retain(|earlier| !earlier.is_moot() && !is_outdated(earlier));
        self.items.push_back(item);
        if self.items.len() > MOST
            && let Some(oldest) = self.items.iter().position(|item| !matches!(item.kind, OutgoingKind::Question(_)))
        {
            self.items.remove(oldest);
            self.dropped += 1;
        }
    }

    pub fn pop(&mut self) -> Option<Item> {
        self.items.retain(|item| !item.is_moot());
        let to = &self.items.front()?.message.to;
        match std::mem::take(&mut self.dropped) {
            0 => self.items.pop_front(),
            dropped => Some(Item::new(
                OutgoingKind::Plain,
                to,
                tr!("⚠️ Dropped {}, which the terminal still has.", counted(dropped, "older message")),
            )),
        }
    }

    pub fn drop_questions(&mut self) {
        self.items.retain(|item| !matches!(item.kind, OutgoingKind::Question(_)));
    }

    pub fn put_back(&mut self, item: Item) {
        self.items.push_front(item);
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}
