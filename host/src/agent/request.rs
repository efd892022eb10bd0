//! Gets the model's next reply, mending what can be mended on the way.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::{Agent, Control};
use crate::conversation::{Event, Events, Failover, lock};
use crate::plugins::chat::{self, ErrorKind};
use crate::providers::{Model, ModelError};
use crate::window;

/// A request that is not added to the conversation.
pub enum SideRequest {
    /// After the whole of it, so that the cache is hit.
    After(String),
    Alone(String),
}

impl Agent {
    pub(super) async fn next_reply(&mut self, control: &Control) -> Result<chat::Reply> {
        self.check_cost()?;
        self.fit_window(control).await?;
        loop {
            match self.ask(control, None).await {
                Err(error)
                    if error
                        .downcast_ref::<ModelError>()
                        .is_some_and(|error| error.kind == ErrorKind::ContextOverflow) =>
                {
                    if !self.compact_by_itself(control).await? {
                        return Err(anyhow!("{error}\n{}", window::what_fills(&self.conversation)));
                    }
                }
                settled => return settled,
            }
        }
    }

    /// `None` if the model did anything but write it to the end.
    pub(super) async fn send_side_request(
        &mut self,
        side_request: &SideRequest,
        control: &Control,
    ) -> Result<Option<String>> {
        let reply = self.ask(control, Some(side_request)).await?;
        self.spent += Model::usage_of(&reply);
        let texts = reply
            .blocks
            .iter()
            .filter_map(|block| if let chat::Block::Text(text) = block { Some(text.text.trim()) } else { None });
        let has_calls = reply.blocks.iter().any(|block| matches!(block, chat::Block::ToolCall(_)));
        Ok(Some(texts.collect::<Vec<_>>().join("\n\n"))
            .filter(|text| !text.trim().is_empty() && !has_calls && reply.stop == chat::Stop::Finished))
    }

    async fn ask(&mut self, control: &Control, side_request: Option<&SideRequest>) -> Result<chat::Reply> {
        let mut tried = Vec::new();
        let mut dropped_reasoning = false;
        loop {
            let error = match self.ask_once(side_request).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            match error.kind {
                ErrorKind::StaleReasoning if !std::mem::replace(&mut dropped_reasoning, true) => {
                    self.conversation.abandon_reasoning()?
                }
                ErrorKind::QuotaSpent | ErrorKind::RateLimit => {
                    let from = self.model.account.profile.clone();
                    tried.push(from.clone());
                    let Some(next) = self.engine.providers.fallback(&tried).await? else { return Err(error.into()) };
                    let to = next.account.profile.to_string();
                    let model = next.issuer.model.clone();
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

    async fn ask_once(&self, side_request: Option<&SideRequest>) -> Result<chat::Reply, ModelError> {
        let mut request = window::request(&self.conversation, &self.model, self.model.info(&self.events).await?);
        let text = match side_request {
            None => return self.model.complete(&request, &self.spender, &self.events, &self.unfinished).await,
            Some(SideRequest::After(text)) => text,
            Some(SideRequest::Alone(text)) => {
                request = chat::Request {
                    system: "You summarise an agent's work.".into(),
                    tools: Vec::new(),
                    messages: Vec::new(),
                    known_tokens: 0,
                    ..request
                };
                text
            }
        };
        let block = chat::Block::Text(chat::Text { text: text.clone(), replay: None });
        match request.messages.last_mut().filter(|last| last.role == chat::Role::User) {
            Some(last) => last.blocks.push(block),
            None => request.messages.push(chat::Message { role: chat::Role::User, blocks: vec![block] }),
        }
        self.model.complete(&request, &self.spender, &Events::channel().0, &Arc::default()).await
    }
}
