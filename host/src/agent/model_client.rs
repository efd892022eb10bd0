//! Sends an agent's requests to its model, and fails over to another account when one is spent.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use context_language::{ensure, tr};

use super::spending_cap::known_cost;
use super::{History, Host, SpendingCap};
use crate::conversation::text::dollars;
use crate::conversation::{AgentEvent, Events, Failover, Issuer, Usage, lock};
use crate::plugins::chat::{self, ErrorKind};
use crate::providers::{Model, ModelError, UnfinishedText};
use crate::store::{Conversation, Repair, Spender, Spending};
use crate::window::profile::ContextProfile;
use crate::window::{self, IncrementalRequests, Remedy};

/// The model that an agent is using. The user can change it between turns, and a failover within one.
#[derive(Clone)]
pub struct CurrentModel(Arc<Mutex<Arc<Model>>>);

impl CurrentModel {
    pub(super) fn new(model: Arc<Model>) -> CurrentModel {
        CurrentModel(Arc::new(Mutex::new(model)))
    }

    pub fn get(&self) -> Arc<Model> {
        lock(&self.0).clone()
    }

    pub fn set(&self, model: Arc<Model>) {
        *lock(&self.0) = model;
    }
}

/// A request that is not added to the conversation.
pub enum SideRequest {
    /// It comes after the whole conversation, so that the cache is hit.
    After(String),
    Alone(String),
}

pub struct ModelClient {
    pub model: CurrentModel,
    pub caps: Vec<SpendingCap>,
    host: Arc<Host>,
    spender: Spender,
    events: Events,
    unfinished: UnfinishedText,
    requests: IncrementalRequests,
    /// The model for which the conversation has been repaired, if it has.
    repaired_for: Option<Issuer>,
}

pub fn is_overflow(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ModelError>().is_some_and(|error| error.kind == ErrorKind::ContextOverflow)
}

/// Applies the first of the remedies that are left that changes anything.
fn next_remedy(remedies: &mut impl Iterator<Item = Remedy>, conversation: &mut Conversation) -> Result<Option<Remedy>> {
    for remedy in remedies {
        if remedy.apply(conversation)? {
            return Ok(Some(remedy));
        }
    }
    Ok(None)
}

impl ModelClient {
    pub fn new(host: Arc<Host>, model: CurrentModel, spender: Spender, events: Events) -> ModelClient {
        ModelClient {
            model,
            caps: Vec::new(),
            host,
            spender,
            events,
            unfinished: UnfinishedText::default(),
            requests: IncrementalRequests::default(),
            repaired_for: None,
        }
    }

    pub async fn next_reply(&mut self, conversation: &mut Conversation) -> Result<chat::Reply> {
        self.send(conversation, None).await
    }

    /// Gives the text of a reply that was cancelled while it was being written.
    pub fn take_unfinished_text(&self) -> String {
        std::mem::take(&mut lock(&self.unfinished))
    }

    /// Gives the answer, or `None` if the model did anything but write one to its end.
    pub async fn send_side_request(&mut self, history: &mut History, request: &SideRequest) -> Result<Option<String>> {
        let reply = self.send(&mut history.conversation, Some(request)).await?;
        history.spent += Model::usage_of(&reply);
        let mut paragraphs = Vec::new();
        for block in &reply.blocks {
            match block {
                chat::Block::Text(text) => paragraphs.push(text.text.trim()),
                chat::Block::ToolCall(_) => return Ok(None),
                _ => {}
            }
        }
        let answer = paragraphs.join("\n\n");
        let is_whole = !answer.trim().is_empty() && reply.stop == chat::Stop::Finished;
        Ok(is_whole.then_some(answer))
    }

    /// What the user's conversation has used, with all of its workers.
    pub fn total_spending(&self) -> Result<Usage> {
        Ok(Spending::total(&self.host.store.spending(Some(&self.spender.conversation))?))
    }

    /// A budget that cannot be checked is not passed over in silence.
    fn warn_of_unknown_price(&self, parts: &[Spending]) {
        let model = &self.model.get().issuer.model;
        if parts.iter().any(|part| part.usage.cost.is_none() && part.requests == 1 && part.model == *model) {
            self.events.notify(tr!(
                "{model} has no known price, so it does not count toward the budget. Set one under `models` in settings.json"
            ));
        }
    }

    /// Fails once a cap is reached, or the context profile's dollars are spent.
    pub fn check_cost(&self, profile: &ContextProfile) -> Result<()> {
        for cap in &self.caps {
            self.warn_of_unknown_price(&cap.check(&self.host.store)?);
        }
        let Some(most) = profile.budget.max_cost_usd else { return Ok(()) };
        let parts = self.host.store.spending(Some(&self.spender.conversation))?;
        self.warn_of_unknown_price(&parts);
        let spent = known_cost(&parts);
        ensure!(
            spent < most,
            "this conversation has cost {}, and the context profile {} allows {}. Choose another with /ctx profile set, or /clear",
            dollars(Some(spent)),
            profile.profile.name,
            dollars(Some(most))
        );
        Ok(())
    }

    async fn send(
        &mut self,
        conversation: &mut Conversation,
        side_request: Option<&SideRequest>,
    ) -> Result<chat::Reply> {
        let mut tried = Vec::new();
        let mut remedies = Remedy::ALL.into_iter();
        let mut notice = None;
        let mut unrepaired = conversation.repair;
        loop {
            let model = self.model.get();
            if self.repaired_for.replace(model.issuer.clone()).is_some_and(|earlier| earlier != model.issuer) {
                unrepaired = Repair::default();
                conversation.repair = unrepaired;
            }
            let spent = model.account.spent();
            let was_spent = spent.is_some();
            // The user's own turn tries an account that may have been topped up, unless another can serve.
            let has_fallback = || {
                self.host
                    .providers()
                    .fallbacks()
                    .is_ok_and(|chain| chain.iter().any(|other| !other.is(&model.account.profile)))
            };
            let result =
                match spent.filter(|spent| spent.is_time_stated || conversation.parent.is_some() || has_fallback()) {
                    Some(spent) => Err(model.account.still_spent(spent)),
                    None => self.send_once(&model, conversation, side_request).await,
                };
            let error = match result {
                Ok(reply) => {
                    if was_spent {
                        model.account.forget_being_spent();
                    }
                    self.events.notify_all(Vec::from_iter(notice));
                    return Ok(reply);
                }
                Err(error) => error,
            };
            match error.kind {
                ErrorKind::StaleReasoning => {
                    let Some(remedy) = next_remedy(&mut remedies, conversation)? else {
                        // The history was not to blame after all.
                        conversation.repair = unrepaired;
                        return Err(error.into());
                    };
                    notice = remedy.notice();
                }
                ErrorKind::QuotaSpent | ErrorKind::RateLimit => {
                    tried.push(model.account.profile.clone());
                    let Some(next) = self.host.providers().fallback(&tried).await? else { return Err(error.into()) };
                    let failover = Failover {
                        reason: error.reason.shown(),
                        from: model.account.profile.to_string(),
                        to: next.account.profile.to_string(),
                        model: next.issuer.model.clone(),
                    };
                    self.model.set(Arc::new(next));
                    self.events.send(AgentEvent::Failover(failover));
                }
                _ => return Err(error.into()),
            }
        }
    }

    async fn send_once(
        &mut self,
        model: &Arc<Model>,
        conversation: &Conversation,
        side_request: Option<&SideRequest>,
    ) -> Result<chat::Reply, ModelError> {
        let info = model.info(&self.events).await?;
        let Some(side_request) = side_request else {
            let (request, encoded) = self.requests.next(conversation, model, info);
            return model.complete(&request, &encoded, &self.spender, &self.events, &self.unfinished).await;
        };
        let mut request = window::request(conversation, model, info);
        let text = match side_request {
            SideRequest::After(text) => text,
            SideRequest::Alone(text) => {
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
        match request.messages.last_mut() {
            Some(last) if last.role == chat::Role::User => last.blocks.push(block),
            _ => request.messages.push(chat::Message { role: chat::Role::User, blocks: vec![block] }),
        }
        model.complete(&request, &Arc::default(), &self.spender, &Events::unheard(), &UnfinishedText::default()).await
    }
}
