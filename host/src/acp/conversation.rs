//! The editor's front end on one session.

use std::sync::Arc;

use agent_client_protocol_schema::v1::{
    self as acp, Error, SessionConfigOption, SessionId, SessionUpdate, StopReason, ToolCallStatus, ToolCallUpdateFields,
};
use anyhow::Result;
use context_language::{shown, tr};
use context_permissions::PermissionMode;
use futures_util::future::{BoxFuture, Fuse, FutureExt};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::peer::{Peer, with_reason};
use super::questions::Asking;
use super::settings::{self, Modes};
use super::updates::Updates;
use crate::conversation::{Answer, Question};
use crate::headless;
use crate::log::OrLog;
use crate::session::{
    Client, Dialogs, Entry, Event, FailureCause, Operation, QuestionId, Session, TurnEnding, TurnResult,
};
use crate::store::Store;

/// What the editor asks of a conversation. An `id` is that of its request.
pub enum Call {
    Prompt { id: Value, entry: Entry },
    Cancel,
    SetMode { id: Value, mode: String },
    Set { id: Value, option: String, value: String },
}

pub enum Opening {
    New,
    Stored { session_id: SessionId, replays: bool },
}

pub struct Conversation {
    client: Client,
    updates: Updates,
    modes: Modes,
    has_forms: bool,
    /// The requests that are answered once the session is at rest.
    prompts: Vec<Value>,
    settings_requests: Vec<Value>,
    /// How the open prompts have ended so far.
    stop: Result<StopReason, String>,
    is_cancelled: bool,
    /// The editor's answer to the open question.
    answer: Fuse<BoxFuture<'static, Operation>>,
    /// The call that was made up to show that question, if it belongs to none that the editor knows.
    question_call: Option<String>,
    /// What the editor last heard of the mode and the options.
    published: (PermissionMode, Vec<SessionConfigOption>),
}

/// `/undo` goes on in a copy of the conversation, while the editor keeps the id that it was given.
fn successor_key(session: &SessionId) -> String {
    format!("editor-session:{session}")
}

/// The conversation that an editor's session is in now.
pub fn present_id(store: &Store, session: &SessionId) -> Result<String> {
    Ok(store.state(&successor_key(session))?.unwrap_or_else(|| session.to_string()))
}

/// After `/clear` or `/resume`, the session's id stays with the conversation that it names.
fn follow(store: &Store, session: &SessionId, conversation: &str) -> Result<()> {
    let lineage = |id: &str| store.find_conversation(id).ok().map(|summary| summary.lineage);
    let known = present_id(store, session)?;
    if known != conversation && lineage(conversation).is_some_and(|own| Some(own) == lineage(&known)) {
        store.set_state(&successor_key(session), &conversation)?;
    }
    Ok(())
}

fn stop_reason(result: TurnResult) -> Result<StopReason, String> {
    match (result.ending, result.cause) {
        (TurnEnding::Done | TurnEnding::HandedOff(_), _) => Ok(StopReason::EndTurn),
        (TurnEnding::Interrupted, _) => Ok(StopReason::Cancelled),
        (TurnEnding::OutOfSteps, _) => Ok(StopReason::MaxTurnRequests),
        (TurnEnding::Failed(_), Some(FailureCause::CutOff)) => Ok(StopReason::MaxTokens),
        // The protocol's `refusal` says that the prompt has left the history, and ours stays in it.
        (TurnEnding::Failed(error), _) => Err(error),
    }
}

impl Conversation {
    /// Gives the session's id, and the work that responds to the request `id` and then serves `calls`.
    pub fn start(
        mut session: Session,
        peer: Arc<Peer>,
        has_forms: bool,
        id: Value,
        opening: Opening,
        calls: UnboundedReceiver<Call>,
    ) -> (SessionId, impl Future<Output = ()> + Send) {
        session.keep_warm();
        session.refuse_exit();
        let client = session.attach(Dialogs::NotShown);
        let state = client.state().clone();
        let session_id = match &opening {
            Opening::New => SessionId::new(state.conversation.clone()),
            Opening::Stored { session_id, .. } => session_id.clone(),
        };
        let mode = state.engine.permissions.mode();
        let modes = Modes { has_bypass: mode == PermissionMode::Bypass };
        let mut conversation = Conversation {
            published: (mode, modes.options(&state)),
            client,
            updates: Updates::new(peer, session_id.clone()),
            modes,
            has_forms,
            prompts: Vec::new(),
            settings_requests: Vec::new(),
            stop: Ok(StopReason::EndTurn),
            is_cancelled: false,
            answer: Fuse::terminated(),
            question_call: None,
        };
        let serving = async move {
            conversation.open(&id, &opening);
            let served = session.run_until(conversation.serve(calls)).await;
            while let Some(event) = conversation.client.try_next() {
                conversation.on_event(event);
            }
            if let Err(error) = served {
                headless::warn(&shown(&error));
                conversation.stop = Err(shown(&error));
            }
            conversation.settle();
        };
        (session_id, serving)
    }

    fn open(&mut self, id: &Value, opening: &Opening) {
        let state = self.client.state().clone();
        if let Opening::Stored { replays: true, .. } = opening {
            let store = &state.engine.host.store;
            match store.find_conversation(&state.conversation).and_then(|summary| store.messages_of(&summary)) {
                Ok(messages) => {
                    for message in messages {
                        self.updates.replay(&message, &state.workspace);
                    }
                }
                Err(error) => return self.updates.peer.refuse(id, with_reason(Error::internal_error(), error)),
            }
        }
        let (mode, options) = &self.published;
        let mut response = json!({ "modes": self.modes.state(*mode), "configOptions": options });
        if let Opening::New = opening {
            response["sessionId"] = json!(self.updates.session);
        }
        self.updates.peer.respond(id, Ok(response));
        self.updates.send(SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(
            settings::commands(&state),
        )));
    }

    async fn serve(&mut self, mut calls: UnboundedReceiver<Call>) -> Result<()> {
        self.client.send(Operation::Start { first: None }).await?;
        let account = self.client.state().model.account.clone();
        let is_listed = !account.known_models().is_empty();
        let mut listing = if is_listed { Fuse::terminated() } else { account.list_models().boxed().fuse() };
        loop {
            let is_awaited = !self.prompts.is_empty() || !self.settings_requests.is_empty();
            let client = &mut self.client;
            let next_event =
                async { if is_awaited { client.next_while_busy().await } else { client.next().await.ok() } };
            tokio::select! {
                biased;
                call = calls.recv() => match call {
                    Some(call) => self.take(call).await?,
                    None => return Ok(()),
                },
                operation = &mut self.answer => self.client.send(operation).await?,
                event = next_event => match event {
                    Some(event) => self.on_event(event),
                    None => self.settle(),
                },
                // A service that cannot list its models leaves the present one as the only choice.
                _ = &mut listing => self.publish_settings(),
            }
        }
    }

    async fn take(&mut self, call: Call) -> Result<()> {
        let peer = self.updates.peer.clone();
        match call {
            Call::Prompt { id, entry } => {
                if self.prompts.is_empty() {
                    self.updates.start_prompt();
                }
                self.prompts.push(id);
                self.client.send(Operation::Submit { entry, is_follow_up: false }).await?;
            }
            Call::Cancel => {
                self.is_cancelled = !self.prompts.is_empty();
                self.client.send(Operation::Interrupt).await?;
                self.client.send(Operation::CancelWait).await?;
            }
            Call::SetMode { id, mode } => match self.modes.named(&mode) {
                Ok(mode) => {
                    self.client.send(Operation::SetMode(mode)).await?;
                    peer.respond(&id, Ok(json!({})));
                    self.publish_settings();
                }
                Err(error) => peer.refuse(&id, with_reason(Error::invalid_params(), error)),
            },
            Call::Set { id, option, value } => match self.modes.operation(&option, &value) {
                Ok(operation @ Operation::SetMode(_)) => {
                    self.client.send(operation).await?;
                    self.publish_settings();
                    peer.respond(&id, Ok(json!({ "configOptions": self.published.1 })));
                }
                Ok(operation) => {
                    self.settings_requests.push(id);
                    self.client.send(operation).await?;
                }
                Err(error) => peer.refuse(&id, with_reason(Error::invalid_params(), error)),
            },
        }
        Ok(())
    }

    /// Responds to the requests that were waiting for the session.
    fn settle(&mut self) {
        self.publish_settings();
        let stop = std::mem::replace(&mut self.stop, Ok(StopReason::EndTurn));
        let stop = if std::mem::take(&mut self.is_cancelled) { Ok(StopReason::Cancelled) } else { stop };
        let stop = stop.map_err(|error| with_reason(Error::internal_error(), error));
        let peer = &self.updates.peer;
        for id in self.settings_requests.drain(..) {
            match &stop {
                Err(error) if self.prompts.is_empty() => peer.refuse(&id, error.clone()),
                _ => peer.respond(&id, Ok(json!({ "configOptions": self.published.1 }))),
            }
        }
        for id in self.prompts.drain(..) {
            peer.respond(&id, stop.clone().map(acp::PromptResponse::new));
        }
    }

    fn publish_settings(&mut self) {
        let state = self.client.state().clone();
        let mode = state.engine.permissions.mode();
        let options = self.modes.options(&state);
        if mode != self.published.0 {
            self.updates.send(SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(mode.to_string())));
        }
        if options != self.published.1 {
            self.updates.send(SessionUpdate::ConfigOptionUpdate(acp::ConfigOptionUpdate::new(options.clone())));
        }
        self.published = (mode, options);
    }

    fn publish_usage(&self) {
        let status = self.client.state().status();
        if let Some(window) = status.window {
            let cost = status.cost.map(|dollars| acp::Cost::new(dollars, "USD"));
            self.updates.send(SessionUpdate::UsageUpdate(acp::UsageUpdate::new(status.window_used, window).cost(cost)));
        }
    }

    fn on_event(&mut self, event: Event) {
        // A change of an option shows in the option itself.
        let is_setting = self.prompts.is_empty() && !self.settings_requests.is_empty();
        match event {
            Event::Opened { conversation, .. } => {
                let store = &self.client.state().engine.host.store;
                follow(store, &self.updates.session, &conversation).or_log("noting a session's conversation");
            }
            Event::Stored { message, .. } => {
                let workspace = self.client.state().workspace.clone();
                self.updates.stored(&message, &workspace);
                if message.usage.is_some() {
                    self.publish_usage();
                }
            }
            Event::TextDelta(text) => self.updates.text_delta(text),
            Event::ThinkingDelta(text) => self.updates.thinking_delta(text),
            Event::ToolStarted { call_id, tool, subject } => self.updates.call_started(&call_id, tool, &subject),
            Event::Subagent(progress) => self.updates.worker(&progress),
            Event::Retrying(retry) => self.updates.paragraph(&shown(&retry)),
            Event::Failover(failover) => self.updates.paragraph(&shown(&failover)),
            Event::Notice(text) | Event::Remark(text) => self.updates.paragraph(&text),
            Event::Output { output, .. } | Event::Shown(output) if !is_setting => self.updates.output(&output),
            Event::Failed { error, .. } if is_setting => self.stop = Err(error),
            Event::Failed { error, .. } => {
                self.updates.output(&crate::conversation::Output::Warning(tr!("Error: {error}")))
            }
            Event::Asked { id, question, asker } => self.ask(id, &question, asker),
            Event::Answered { answer, .. } => {
                self.answer = Fuse::terminated();
                if let Some(call) = self.question_call.take() {
                    let is_agreed = answer.is_some_and(|(answer, _)| !matches!(answer, Answer::No(_)));
                    let status = if is_agreed { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
                    self.updates.update_call(&call, ToolCallUpdateFields::new().status(status));
                }
            }
            Event::TurnEnded { result, .. } => self.stop = stop_reason(result),
            _ => {}
        }
    }

    fn ask(&mut self, id: QuestionId, question: &Question, asker: Option<String>) {
        let known_call = match question {
            Question::Consent(question) if asker.is_none() => self.updates.open_call_of(&question.tool),
            _ => None,
        };
        let is_form = self.has_forms && matches!(question, Question::Inquiry(_));
        let call_id = known_call.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        if known_call.is_none() && !is_form {
            self.updates.send(SessionUpdate::ToolCall(acp::ToolCall::new(call_id.clone(), tr!("A question"))));
            self.question_call = Some(call_id.clone());
        }
        let asking = Asking { peer: &self.updates.peer, session: &self.updates.session, call_id, asker };
        let answer = match question {
            Question::Consent(question) => asking.consent(question, &self.client.state().workspace),
            Question::Inquiry(inquiry) if is_form => asking.inquiry_as_form(inquiry),
            Question::Inquiry(inquiry) => asking.inquiry_as_choice(inquiry),
        };
        self.answer = answer.map(move |answer| Operation::Answer { question: id, answer, phone: None }).boxed().fuse();
    }
}
