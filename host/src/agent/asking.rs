//! Gets the model's next reply, mending what can be mended on the way.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use super::{Agent, Control};
use crate::conversation::{Event, Events, Failover, lock};
use crate::plugins::chat::{self, ErrorKind};
use crate::providers::{Model, ModelError};
use crate::window;

impl Agent {
    /// Has the model write something about the conversation, which is not added to it.
    pub(super) async fn ask_aside(&mut self, request: &str, control: &Control) -> Result<String> {
        let reply = self.ask(control, Some(request)).await?;
        self.spent += Model::usage_of(&reply);
        let texts = reply
            .blocks
            .iter()
            .filter_map(|block| if let chat::Block::Text(text) = block { Some(text.text.trim()) } else { None });
        let text = texts.collect::<Vec<_>>().join("\n\n");
        let has_calls = reply.blocks.iter().any(|block| matches!(block, chat::Block::ToolCall(_)));
        ensure!(
            !text.trim().is_empty() && !has_calls && reply.stop == chat::Stop::Finished,
            "the model did not write it to the end. Try again, or choose another model"
        );
        Ok(text)
    }

    pub(super) async fn ask(&mut self, control: &Control, aside: Option<&str>) -> Result<chat::Reply> {
        let (mut tried, mut dropped_reasoning) = (Vec::new(), false);
        loop {
            let error = match self.ask_once(aside).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            match error.kind {
                ErrorKind::StaleReasoning if !std::mem::replace(&mut dropped_reasoning, true) => {
                    self.conversation.abandon_reasoning()?
                }
                ErrorKind::ContextOverflow => {
                    return Err(anyhow!("{error}\n{}", window::what_fills(&self.conversation)));
                }
                ErrorKind::QuotaSpent | ErrorKind::RateLimit => {
                    let from = self.model.account.profile.clone();
                    tried.push(from.clone());
                    let Some(next) = self.engine.providers.fallback(&tried).await? else { return Err(error.into()) };
                    let (to, model) = (next.account.profile.to_string(), next.issuer.model.clone());
                    self.model = Arc::new(next);
                    *lock(&control.switched_to) = Some(self.model.clone());
                    self.events.send(Event::Failover(Failover {
                        reason: error.reason,
                        from: from.to_string(),
                        to,
                        model,
                    }));
                }
                _ => return Err(error.into()),
            }
        }
    }

    async fn ask_once(&self, aside: Option<&str>) -> Result<chat::Reply, ModelError> {
        let mut request = window::request(&self.conversation, &self.model, self.model.info(&self.events).await?);
        let Some(aside) = aside else {
            return self.model.complete(&request, &self.spender, &self.events, &self.unfinished).await;
        };
        // The same prefix, so that the cache is hit.
        let block = chat::Block::Text(chat::Text { text: aside.into(), replay: None });
        match request.messages.last_mut().filter(|last| last.role == chat::Role::User) {
            Some(last) => last.blocks.push(block),
            None => request.messages.push(chat::Message { role: chat::Role::User, blocks: vec![block] }),
        }
        self.model.complete(&request, &self.spender, &Events::channel().0, &Arc::default()).await
    }
}
