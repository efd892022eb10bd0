//! Keeps a long conversation within its window: first by clearing old results, in rare batches, and last by a summary.

use anyhow::Result;
use context_language::{anyhow, bail, ensure, message, tr};
use tokio_util::sync::CancellationToken;

use super::hooks::Hooks;
use super::model_client::{SideRequest, is_overflow};
use super::{Announcer, History, ModelClient};
use crate::conversation::text::tokens;
use crate::conversation::{Attachment, Cut, Message, Role};
use crate::plugins::chat;
use crate::tools::Workspace;
use crate::window::{self, BYTES_PER_TOKEN, summary};

/// The newest results that are never cleared, in tokens, where the window allows.
const KEPT_TOKENS: usize = 40_000;
/// With room to spare, nothing smaller is worth a broken cache.
const SMALLEST_BATCH: usize = 50_000;
/// Writing the cache again costs this many times as much as reading it.
const REWRITE_COST: f64 = 11.5;
/// Clearing must earn that back within this many steps.
const PAYBACK_STEPS: f64 = 15.0;
/// Clearing is enough if it leaves the request under this share of its limit. Otherwise it would soon be needed again.
const SHARE_AFTER_CLEARING: f64 = 2.0 / 3.0;
/// A request stays under this share of what the window leaves for it, as our count of tokens is an estimate.
const USABLE_SHARE: f64 = 0.9;
/// This much is left for the answer of a model that states no longest one.
const USUAL_ANSWER_TOKENS: u32 = 4096;
/// A summary may take one part in this many of the window.
const SUMMARY_DIVISOR: usize = 8;
/// A history that is too long to send is shortened to one part in each of these, until the service takes it.
const SHORTENED_DIVISORS: [usize; 2] = [2, 8];
const MOST_IN_A_ROW: u32 = 2;

/// The parts of an agent that making room in its window takes.
pub struct Compactor<'a> {
    pub history: &'a mut History,
    pub client: &'a mut ModelClient,
    pub hooks: &'a mut Hooks,
    pub announcer: &'a Announcer,
    pub workspace: &'a Workspace,
    pub cancel: &'a CancellationToken,
}

/// How many compactions a turn has had, with no request between them that fitted by itself.
#[derive(Default)]
pub struct CompactionStreak(u32);

#[derive(Clone, Copy, PartialEq)]
enum Trigger {
    Automatic,
    Manual,
}

/// Both are in tokens.
struct WindowSize {
    whole: usize,
    /// A request should stay under this.
    request_limit: usize,
}

impl Compactor<'_> {
    /// Gets the model's next reply, making room first, and again if the service finds the request too long.
    pub async fn next_reply(&mut self, streak: &mut CompactionStreak) -> Result<chat::Reply> {
        self.make_room(streak).await?;
        loop {
            match self.client.next_reply(&mut self.history.conversation).await {
                Err(error) if is_overflow(&error) => {
                    if !self.compact_by_itself(streak).await? {
                        return Err(anyhow!("{error}\n{}", self.what_fills_window()));
                    }
                }
                settled => return settled,
            }
        }
    }

    pub async fn compact_on_request(&mut self, focus: &str) -> Result<()> {
        ensure!(self.can_compact(), "there is nothing to compact yet");
        self.compact(Trigger::Manual, focus).await?;
        Ok(())
    }

    async fn window_size(&mut self) -> Result<WindowSize> {
        let info = self.client.model.get().info(&self.workspace.events).await?;
        let budget = self.workspace.reducer.profile.get().budget.max_context_tokens.map_or(u32::MAX, u32::from);
        let longest_answer = if info.max_output == 0 { USUAL_ANSWER_TOKENS } else { info.max_output };
        let room = info.context_window - longest_answer.min(info.context_window / 4);
        let whole = info.context_window.min(budget);
        self.workspace.reducer.fit(whole);
        Ok(WindowSize { whole: whole as usize, request_limit: (f64::from(room.min(budget)) * USABLE_SHARE) as usize })
    }

    fn can_compact(&self) -> bool {
        window::visible(&self.history.conversation).iter().any(|message| message.role == Role::Assistant)
    }

    fn what_fills_window(&self) -> context_language::Message {
        window::what_fills(&self.history.conversation)
    }

    async fn make_room(&mut self, streak: &mut CompactionStreak) -> Result<()> {
        let WindowSize { whole, request_limit } = self.window_size().await?;
        let size = window::tokens(&self.history.conversation);
        let is_too_long = size > request_limit;
        if !is_too_long {
            streak.0 = 0;
        }
        let clearing = window::plan_clearing(self.history.messages(), KEPT_TOKENS.min(request_limit / 4));
        let pays = clearing.freed >= SMALLEST_BATCH
            && clearing.rewritten as f64 * REWRITE_COST <= clearing.freed as f64 * PAYBACK_STEPS;
        let is_enough = size.saturating_sub(clearing.freed) as f64 <= request_limit as f64 * SHARE_AFTER_CLEARING;
        if (pays || is_too_long) && is_enough {
            self.workspace
                .events
                .notify(tr!("Cleared about {} tokens of old tool results", tokens(clearing.freed as u64)));
            self.cut(Cut::ResultsBefore(clearing.before), Vec::new())?;
        } else if is_too_long && self.can_compact() {
            self.compact_by_itself(streak).await?;
        }
        // Our estimate may be high, so the service has the last word on what is near the edge.
        let is_budget = whole < self.client.model.get().known_info().map_or(0, |info| info.context_window as usize);
        let cause =
            if is_budget { message!(" That is the context profile's max_context_tokens.") } else { Default::default() };
        ensure!(
            window::Parts::of(&self.history.conversation).total() <= whole,
            "the request would not fit in {whole} tokens.{cause}\n{}",
            self.what_fills_window()
        );
        Ok(())
    }

    /// Says whether there is now less to send.
    async fn compact_by_itself(&mut self, streak: &mut CompactionStreak) -> Result<bool> {
        streak.0 += 1;
        ensure!(streak.0 <= MOST_IN_A_ROW, "compacting does not make enough room.\n{}", self.what_fills_window());
        Ok(self.can_compact() && self.compact(Trigger::Automatic, "").await?)
    }

    async fn compact(&mut self, trigger: Trigger, focus: &str) -> Result<bool> {
        let name = if trigger == Trigger::Manual { "manual" } else { "auto" };
        let objection = self.hooks.objection_to_compacting(name, focus, &self.history.conversation, self.cancel).await;
        if let Some(reason) = objection {
            self.workspace.events.notify(tr!("A hook blocked the compaction: {reason}"));
            return Ok(false);
        }
        let WindowSize { whole, request_limit } = self.window_size().await?;
        let before = window::tokens(&self.history.conversation);
        // A service that has refused a request smaller than our limit has a smaller window than we knew.
        let was_refused = trigger == Trigger::Automatic && before <= request_limit;
        let bytes = if was_refused { before } else { request_limit } * BYTES_PER_TOKEN;
        let can_send_whole = !was_refused && before < request_limit + (whole - request_limit) / SUMMARY_DIVISOR;
        let written = self.write_summary(focus, bytes, can_send_whole).await?;
        if written.is_none() && trigger == Trigger::Manual {
            bail!("the model wrote no summary, so nothing was changed. Try again, or choose another model");
        }
        let changed_files = self.workspace.recorder.changed_files(&self.history.conversation.id).await;
        let mut pieces = summary::replacement(self.history.messages(), written.as_deref(), &changed_files, bytes);
        self.hooks.note_opening("compact");
        pieces.extend(self.hooks.at_opening(&self.history.conversation, self.cancel).await);
        pieces.extend(self.announcer.standing_orders());
        self.cut(Cut::Everything, pieces)?;
        self.workspace.events.notify(tr!(
            "Compacted the conversation from about {} tokens to {}",
            tokens(before as u64),
            tokens(window::tokens(&self.history.conversation) as u64)
        ));
        Ok(true)
    }

    /// Asks with less and less of the history, until the model writes a summary. A request has room for `bytes`.
    async fn write_summary(&mut self, focus: &str, bytes: usize, can_send_whole: bool) -> Result<Option<String>> {
        let instructions = summary::request(focus, bytes / SUMMARY_DIVISOR);
        let mut requests = Vec::new();
        if can_send_whole {
            requests.push(SideRequest::After(instructions.clone()));
        }
        for divisor in SHORTENED_DIVISORS {
            let shortened = summary::flattened(&self.history.conversation, bytes / divisor);
            requests.push(SideRequest::Alone(format!("{shortened}\n\n{instructions}")));
        }
        for request in requests {
            match self.client.send_side_request(self.history, &request).await {
                Ok(None) => {}
                Err(error) if is_overflow(&error) => {}
                settled => return settled,
            }
        }
        Ok(None)
    }

    fn cut(&mut self, cut: Cut, pieces: Vec<Attachment>) -> Result<()> {
        self.workspace.known_files.forget_texts();
        self.history.record(Message { cut: Some(cut), ..Message::note(pieces) })?;
        window::evict(&mut self.history.conversation);
        Ok(())
    }
}
