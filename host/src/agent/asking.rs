//! Gets the model's next reply, mending what can be mended on the way.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::{Agent, Control};
use crate::conversation::{Event, Failover, lock};
use crate::plugins::chat::{self, ErrorKind};
use crate::providers::ModelError;
use crate::window;

impl Agent {
    pub(super) async fn ask(&mut self, control: &Control) -> Result<chat::Reply> {
        let (mut tried, mut dropped_reasoning) = (Vec::new(), false);
        loop {
            let error = match self.ask_once().await {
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

    async fn ask_once(&self) -> Result<chat::Reply, ModelError> {
        let request = window::request(&self.conversation, &self.model, self.model.info(&self.events).await?);
        self.model.complete(&request, &self.spender, &self.events, &self.unfinished).await
    }
}
