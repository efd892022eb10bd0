//! Keeps a long conversation within its window: first by clearing old results, in rare batches, and last by a summary.

use anyhow::{Result, bail, ensure};

use super::request::SideRequest;
use super::{Agent, Control, End};
use crate::conversation::Attachment;
use crate::conversation::text::tokens;
use crate::conversation::{Cut, Message, Role, lock};
use crate::plugins::chat::ErrorKind;
use crate::providers::ModelError;
use crate::window::{self, BYTES_PER_TOKEN, summary};

/// The newest results that are never cleared, in tokens, where the window allows.
const KEPT_TOKENS: usize = 40_000;
/// With room to spare, nothing smaller is worth a broken cache.
const SMALLEST_BATCH: usize = 50_000;
/// Writing the cache again costs 11.5 times as much as reading it. Clearing must earn that back within this many steps.
const PAYBACK_STEPS: usize = 15;
const MOST_IN_A_ROW: u32 = 2;

impl Agent {
    /// The model's window, and how many tokens a request should stay under.
    async fn limits(&self) -> Result<(usize, usize)> {
        let info = self.model.info(&self.events).await?;
        let budget = self.engine.context_profile.get().budget.max_context_tokens.map_or(u32::MAX, u32::from);
        let answer = if info.max_output == 0 { 4096 } else { info.max_output }.min(info.context_window / 4);
        self.workspace.reducer.fit(info.context_window.min(budget));
        Ok((info.context_window.min(budget) as usize, (info.context_window - answer).min(budget) as usize * 9 / 10))
    }

    fn can_compact(&self) -> bool {
        window::visible(&self.conversation).iter().any(|message| message.role == Role::Assistant)
    }

    /// Runs before each request.
    pub(super) async fn fit_window(&mut self, control: &Control) -> Result<()> {
        let (window, limit) = self.limits().await?;
        let size = window::tokens(&self.conversation);
        let plan = window::plan_clearing(self.conversation.messages(), KEPT_TOKENS.min(limit / 4));
        let pays = plan.freed >= SMALLEST_BATCH && plan.rewritten * 23 / 2 <= plan.freed * PAYBACK_STEPS;
        if size <= limit {
            self.compactions_in_a_row = 0;
        }
        if (pays || size > limit) && size.saturating_sub(plan.freed) <= limit * 2 / 3 {
            self.notify([format!("Cleared about {} tokens of old tool results", tokens(plan.freed as u64))]);
            self.cut(Cut::ResultsBefore(plan.before), Vec::new())?;
        } else if size > limit && self.can_compact() {
            self.compact_by_itself(control).await?;
        }
        // Our estimate may be high, so the service has the last word on what is near the edge.
        let is_budget = window < self.model.known_info().map_or(0, |info| info.context_window as usize);
        let cause = if is_budget { " That is the context profile's max_context_tokens." } else { "" };
        ensure!(
            window::Parts::of(&self.conversation).total() <= window,
            "the request would not fit in {window} tokens.{cause}\n{}",
            window::what_fills(&self.conversation)
        );
        Ok(())
    }

    /// Says whether there is now less to send.
    pub(super) async fn compact_by_itself(&mut self, control: &Control) -> Result<bool> {
        self.compactions_in_a_row += 1;
        ensure!(
            self.compactions_in_a_row <= MOST_IN_A_ROW,
            "compacting does not make enough room.\n{}",
            window::what_fills(&self.conversation)
        );
        Ok(self.can_compact() && self.compact("auto", "", control).await?)
    }

    pub(super) async fn compact_on_request(&mut self, focus: &str, control: &Control) -> Result<End> {
        ensure!(self.can_compact(), "there is nothing to compact yet");
        let done = control.cancel.run_until_cancelled(self.compact("manual", focus, control)).await.transpose()?;
        Ok(if done.is_some() { End::Done } else { End::Interrupted })
    }

    async fn compact(&mut self, trigger: &str, focus: &str, control: &Control) -> Result<bool> {
        if let Some(reason) =
            self.hooks.objection_to_compacting(trigger, focus, &self.conversation, &control.cancel).await
        {
            self.notify([format!("A hook blocked the compaction: {reason}")]);
            return Ok(false);
        }
        let (window, limit) = self.limits().await?;
        let before = window::tokens(&self.conversation);
        // A service that has refused a request smaller than our limit has a smaller window than we knew.
        let bytes = if trigger == "auto" { limit.min(before) } else { limit } * BYTES_PER_TOKEN;
        let request = summary::request(focus, bytes / 8);
        let fits = before < limit + (window - limit) / 8 && (trigger == "manual" || before > limit);
        let asides = [SideRequest::After(request.clone())].into_iter().filter(|_| fits);
        let shorter = [2, 8].map(|share| {
            SideRequest::Alone(format!("{}\n\n{request}", summary::flattened(&self.conversation, bytes / share)))
        });
        let mut written = None;
        for side_request in asides.chain(shorter).collect::<Vec<_>>() {
            match self.send_side_request(&side_request, control).await {
                Ok(Some(text)) => written = Some(text),
                Err(error)
                    if error
                        .downcast_ref::<ModelError>()
                        .is_none_or(|error| error.kind != ErrorKind::ContextOverflow) =>
                {
                    return Err(error);
                }
                _ => continue,
            }
            break;
        }
        if written.is_none() && trigger == "manual" {
            bail!("the model wrote no summary, so nothing was changed. Try again, or choose another model");
        }
        let mut pieces = summary::replacement(self.conversation.messages(), written.as_deref(), bytes);
        self.hooks.note_opening("compact");
        pieces.extend(self.hooks.at_opening(&self.conversation, &control.cancel).await);
        pieces.extend(self.standing_orders());
        self.cut(Cut::Everything, pieces)?;
        self.notify([format!(
            "Compacted the conversation from about {} tokens to {}",
            tokens(before as u64),
            tokens(window::tokens(&self.conversation) as u64)
        )]);
        Ok(true)
    }

    fn cut(&mut self, cut: Cut, pieces: Vec<Attachment>) -> Result<()> {
        lock(&self.workspace.last_read).clear();
        self.record(Message { cut: Some(cut), ..Message::note(pieces) })?;
        window::evict(&mut self.conversation);
        Ok(())
    }

    /// Counts a call toward the next snapshot.
    pub(super) fn save_snapshot_if_due(&mut self) -> Result<()> {
        self.calls_unsaved += 1;
        if (1..=self.calls_unsaved).contains(&self.engine.context_profile.get().autonomy.checkpoint_interval) {
            self.calls_unsaved = 0;
            self.engine.store.save_snapshot(&self.conversation.id, &window::snapshot(self.conversation.messages()))?;
        }
        Ok(())
    }
}
