//! Conversations: an append-only list of messages under a frozen heading.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use context_language::{Context, bail, message};
use jiff::Timestamp;
use rusqlite::{Connection, Row, params};

use super::Store;
use super::locks::Lock;
use crate::conversation::text::shorten;
use crate::conversation::{Block, Message, Role, ToolDefinition, Usage};

/// What opens every request of a conversation.
#[derive(Clone)]
pub struct Heading {
    pub system_prompt: String,
    pub tools: Vec<ToolDefinition>,
}

/// A stored conversation, without its messages.
#[derive(Clone)]
pub struct Summary {
    number: i64,
    pub id: String,
    pub directory: String,
    pub title: String,
    pub lineage: String,
    pub route: Route,
    pub updated: Timestamp,
}

/// The model that a conversation last used, so that a resume can return to it.
#[derive(Clone)]
pub struct Route {
    pub provider: String,
    pub profile: String,
    pub model: String,
}

/// A conversation that this process alone may add to. It reaches the store with its first message.
pub struct Conversation {
    store: Store,
    row: Option<(i64, Lock)>,
    directory: String,
    pub id: String,
    /// The conversation that started it, if it is a subagent's.
    pub parent: Option<String>,
    pub lineage: String,
    pub heading: Heading,
    /// The sum over all its messages.
    pub usage: Usage,
    messages: Vec<Arc<Message>>,
    /// How many messages come before those, and have not been read yet.
    unread: usize,
    replay_from: usize,
    pub repair: Repair,
}

/// What a service has rejected of the history, as positions in it. It is not stored, as another model may take it all.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Repair {
    pub images_from: usize,
    pub transcribed_before: usize,
}

/// Enough to show where a conversation left off. The rest is read before its next turn.
const READ_AT_ONCE: usize = 30;
const SUMMARY: &str =
    "SELECT number, id, directory, title, provider, model, updated_ms, profile, lineage FROM conversations";

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn summary(row: &Row) -> rusqlite::Result<Summary> {
    Ok(Summary {
        number: row.get(0)?,
        id: row.get(1)?,
        directory: row.get(2)?,
        title: row.get(3)?,
        lineage: row.get(8)?,
        route: Route { provider: row.get(4)?, profile: row.get(7)?, model: row.get(5)? },
        updated: Timestamp::from_millisecond(row.get(6)?).unwrap_or_default(),
    })
}

/// Enough of an id to tell conversations apart.
pub fn short_id(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

fn notice_key(id: &str) -> String {
    format!("notice:{id}")
}

impl Summary {
    pub fn short_id(&self) -> &str {
        short_id(&self.id)
    }
}

impl Store {
    pub fn new_conversation(&self, directory: &Path, heading: Heading) -> Conversation {
        let id = new_id();
        let directory = directory.to_string_lossy().into_owned();
        Conversation {
            store: self.clone(),
            row: None,
            directory,
            lineage: id.clone(),
            id,
            parent: None,
            heading,
            usage: Usage::default(),
            messages: Vec::new(),
            unread: 0,
            replay_from: 0,
            repair: Repair::default(),
        }
    }

    /// The conversations held in a directory, latest first.
    pub fn conversations_in(&self, directory: &Path, limit: u32) -> Result<Vec<Summary>> {
        self.with(|db| {
            let mut query = db.prepare(&format!(
                "{SUMMARY} WHERE directory = ? AND parent IS NULL ORDER BY updated_ms DESC, number DESC LIMIT ?"
            ))?;
            Ok(query.query_map(params![directory.to_string_lossy(), limit], summary)?.collect::<Result<_, _>>()?)
        })
    }

    /// Keeps words for whoever opens the conversation next.
    pub fn leave_notice(&self, id: &str, notice: &str) -> Result<()> {
        self.set_state(&notice_key(id), &notice)
    }

    pub fn take_notice(&self, id: &str) -> Result<Option<String>> {
        let notice = self.state(&notice_key(id))?;
        if notice.is_some() {
            self.remove_state(&notice_key(id))?;
        }
        Ok(notice)
    }

    /// The latest conversations in any directory.
    pub fn latest_conversations(&self, limit: u32) -> Result<Vec<Summary>> {
        self.with(|db| {
            let mut query =
                db.prepare(&format!("{SUMMARY} WHERE parent IS NULL ORDER BY updated_ms DESC, number DESC LIMIT ?"))?;
            Ok(query.query_map([limit], summary)?.collect::<Result<_, _>>()?)
        })
    }

    /// Finds a conversation by its id, or by the start of it.
    pub fn find_conversation(&self, id: &str) -> Result<Summary> {
        let mut found: Vec<Summary> = self.with(|db| {
            let mut query = db.prepare(&format!("{SUMMARY} WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2"))?;
            Ok(query.query_map([id], summary)?.collect::<Result<_, _>>()?)
        })?;
        match (found.pop(), found.is_empty()) {
            (Some(only), true) if !id.is_empty() => Ok(only),
            (Some(_), _) => bail!("several conversations have an id that starts with '{id}'. Give more of it"),
            (None, _) => bail!("no conversation has the id '{id}'. `context conversations` lists them"),
        }
    }

    pub fn has_conversation(&self, id: &str) -> Result<bool> {
        self.with(|db| Ok(db.prepare_cached("SELECT 1 FROM conversations WHERE id = ?")?.exists([id])?))
    }

    pub fn open_conversation(&self, summary: &Summary) -> Result<Conversation> {
        let lock = self.claim(summary)?;
        Ok(Conversation { row: Some((summary.number, lock)), ..self.read_conversation(summary)? })
    }

    /// Reads a conversation even if it is open elsewhere.
    pub fn messages_of(&self, summary: &Summary) -> Result<Vec<Arc<Message>>> {
        self.with(|db| read_messages(db, summary.number, 0..usize::MAX))
    }

    /// The whole of a conversation, only to look at.
    pub fn view_conversation(&self, summary: &Summary) -> Result<Conversation> {
        Ok(Conversation { messages: self.messages_of(summary)?, unread: 0, ..self.read_conversation(summary)? })
    }

    pub fn message_at(&self, id: &str, position: usize) -> Result<Option<Arc<Message>>> {
        let number = self.find_conversation(id)?.number;
        Ok(self.with(|db| read_messages(db, number, position..position.saturating_add(1)))?.pop())
    }

    pub fn lineages_used_since(&self, second: i64) -> Result<Vec<String>> {
        let query = "SELECT DISTINCT lineage FROM conversations WHERE updated_ms >= ? * 1000";
        self.with(|db| Ok(db.prepare(query)?.query_map([second], |row| row.get(0))?.collect::<Result<_, _>>()?))
    }

    pub fn snapshot(&self, id: &str) -> Result<Option<String>> {
        self.with(|db| {
            Ok(db.query_row("SELECT (SELECT snapshot FROM conversations WHERE id = ?)", [id], |row| row.get(0))?)
        })
    }

    pub fn save_snapshot(&self, id: &str, snapshot: &str) -> Result<()> {
        self.with(|db| {
            Ok(db.execute("UPDATE conversations SET snapshot = ? WHERE id = ?", [snapshot, id]).map(drop)?)
        })
    }

    /// Stores a copy of the first `length` messages that can go its own way, and gives its id.
    pub fn fork_conversation(&self, summary: &Summary, length: usize) -> Result<String> {
        let messages = self.with(|db| read_messages(db, summary.number, 0..length))?;
        let original = self.read_conversation(summary)?;
        let mut copy = self.new_conversation(summary.directory.as_ref(), original.heading);
        copy.lineage = original.lineage;
        copy.replay_from = original.replay_from.min(length);
        copy.save(&messages, &summary.route)?;
        Ok(copy.id)
    }

    /// How many messages the conversation with this id has stored.
    pub fn length_of(&self, id: &str) -> Result<usize> {
        let query =
            "SELECT count(*) FROM messages WHERE conversation = (SELECT number FROM conversations WHERE id = ?)";
        let length: u32 = self.with(|db| Ok(db.query_row(query, [id], |row| row.get(0))?))?;
        Ok(length as usize)
    }

    /// Makes it the one that `--continue` takes up.
    pub fn make_latest(&self, summary: &Summary) -> Result<()> {
        let values = [Timestamp::now().as_millisecond(), summary.number];
        self.execute("UPDATE conversations SET updated_ms = ? WHERE number = ?", values).map(drop)
    }

    pub fn delete_conversation(&self, summary: &Summary) -> Result<()> {
        let _claim = self.claim(summary)?;
        self.execute("DELETE FROM conversations WHERE id = ?1 OR parent = ?1", [&summary.id])?;
        self.empty_log()
    }

    fn claim(&self, summary: &Summary) -> Result<Lock> {
        self.locks.try_conversation(summary.number)?.with_context(|| {
            message!(
                "conversation {} is open in another process. Close it there, copy it with `context fork`, or see `context ps`",
                summary.short_id()
            )
        })
    }

    fn read_conversation(&self, summary: &Summary) -> Result<Conversation> {
        self.with(|db| {
            let (system_prompt, tools, replay_from, usage, length): (String, String, u32, Option<String>, u32) = db.query_row(
                "SELECT system_prompt, tools, replay_from, usage, (SELECT count(*) FROM messages WHERE conversation = ?1)
                 FROM conversations WHERE number = ?1",
                [summary.number],
                |row| row.try_into(),
            )?;
            let unread = (length as usize).saturating_sub(READ_AT_ONCE);
            Ok(Conversation {
                store: self.clone(),
                row: None,
                directory: summary.directory.clone(),
                id: summary.id.clone(),
                parent: None,
                lineage: summary.lineage.clone(),
                heading: Heading { system_prompt, tools: serde_json::from_str(&tools)? },
                usage: usage.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default(),
                messages: read_messages(db, summary.number, unread..usize::MAX)?,
                unread,
                replay_from: replay_from as usize,
                repair: Repair::default(),
            })
        })
    }
}

fn read_messages(db: &Connection, conversation: i64, positions: Range<usize>) -> Result<Vec<Arc<Message>>> {
    let [start, end] = [positions.start, positions.end].map(|position| i64::try_from(position).unwrap_or(i64::MAX));
    let mut query = db.prepare(
        "SELECT body FROM messages WHERE conversation = ? AND position >= ? AND position < ? ORDER BY position",
    )?;
    let parse = |row: &Row| anyhow::Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?);
    query.query_and_then([conversation, start, end], parse)?.collect()
}

impl Conversation {
    pub fn len(&self) -> usize {
        self.unread + self.messages.len()
    }

    pub fn read_all(&mut self) -> Result<()> {
        if let (Some((number, _)), 1..) = (&self.row, self.unread) {
            let earlier = self.store.with(|db| read_messages(db, *number, 0..self.unread))?;
            self.messages.splice(..0, earlier);
            self.unread = 0;
        }
        Ok(())
    }

    /// Every message as it is stored.
    pub fn read_whole(&self) -> Result<Vec<Arc<Message>>> {
        self.row
            .as_ref()
            .map_or(Ok(Vec::new()), |(number, _)| self.store.with(|db| read_messages(db, *number, 0..usize::MAX)))
    }

    /// Replaces messages with lighter ones, in memory alone.
    pub fn lighten(&mut self, lighter: impl Fn(usize, &Message) -> Option<Message>) {
        for (position, message) in self.messages.iter_mut().enumerate() {
            if let Some(lighter) = lighter(position, message) {
                *message = Arc::new(lighter);
            }
        }
    }

    /// Until `read_all`, only the latest. Those that have left the window may have been lightened.
    pub fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    /// The position from which opaque reasoning may still be sent.
    pub fn replay_from(&self) -> usize {
        self.replay_from
    }

    pub fn append(&mut self, message: Message, route: &Route) -> Result<Arc<Message>> {
        let message = Arc::new(message);
        self.save(std::slice::from_ref(&message), route)?;
        Ok(message)
    }

    /// Stops sending the opaque reasoning of all messages so far, for good.
    pub fn abandon_reasoning(&mut self) -> Result<()> {
        self.replay_from = self.len();
        let values = params![self.replay_from as i64, self.id];
        self.store
            .with(|db| Ok(db.execute("UPDATE conversations SET replay_from = ? WHERE id = ?", values).map(drop)?))
    }

    fn save(&mut self, messages: &[Arc<Message>], route: &Route) -> Result<()> {
        let mut usage = self.usage;
        for part in messages.iter().filter_map(|message| message.usage) {
            usage += part;
        }
        let is_prompt = |message: &&Arc<Message>| message.role == Role::User;
        let is_untitled = self.unread == 0 && !self.messages.iter().any(|message| is_prompt(&message));
        let first = messages.iter().find(is_prompt).or(messages.first()).filter(|_| is_untitled);
        let words = first.map(|first| first.blocks.first().and_then(Block::as_text).unwrap_or_default());
        let title = words.map(|words| shorten(words.trim().lines().next().unwrap_or_default(), 100));
        let created = self.store.transaction(|transaction| {
            let (number, lock) = match &self.row {
                Some((number, _)) => (*number, None),
                None => {
                    let number = self.insert(transaction)?;
                    (number, self.store.locks.try_conversation(number)?)
                }
            };
            for (position, message) in (self.len() as i64..).zip(messages) {
                let values = params![number, position, serde_json::to_string(message)?];
                transaction.prepare_cached("INSERT INTO messages VALUES (?, ?, ?)")?.execute(values)?;
            }
            transaction
                .prepare_cached("UPDATE conversations SET provider = ?, profile = ?, model = ?, usage = ?, title = coalesce(?, title), updated_ms = ? WHERE number = ?")?
                .execute(params![route.provider, route.profile, route.model, serde_json::to_string(&usage)?, title, Timestamp::now().as_millisecond(), number])?;
            Ok(lock.map(|lock| (number, lock)))
        })?;
        self.row = self.row.take().or(created);
        self.usage = usage;
        self.messages.extend_from_slice(messages);
        Ok(())
    }

    fn insert(&self, db: &Connection) -> Result<i64> {
        let Heading { system_prompt, tools } = &self.heading;
        db.execute(
            "INSERT INTO conversations VALUES (NULL, ?, ?, '(empty)', '', '', ?, ?, ?, 0, NULL, '', ?, ?, NULL)",
            params![
                self.id,
                self.directory,
                system_prompt,
                serde_json::to_string(tools)?,
                self.replay_from as i64,
                self.parent,
                self.lineage
            ],
        )?;
        Ok(db.last_insert_rowid())
    }
}
