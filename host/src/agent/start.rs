//! How an agent is started, on a new conversation or a stored one.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use context_language::{Context, ensure};
use futures_util::FutureExt;

use super::hooks::Hooks;
use super::subagent::{self, Subagent};
use super::{Agent, Announcer, CurrentModel, Engine, History, ModelClient, SpendingCap, ToolRunner};
use crate::conversation::Events;
use crate::knowledge::AgentRole;
use crate::providers::{Model, ModelSelector};
use crate::store::{Conversation, Heading, Spender, Summary};
use crate::tools::{self, Workspace};
use crate::window;

/// Nobody steers a worker, so it cannot go on for ever.
const MAX_WORKER_STEPS: u32 = 200;

/// Which conversation to take up.
#[derive(Clone)]
pub enum Start {
    New,
    /// The latest one in this folder.
    Latest,
    Id(String),
}

impl Engine {
    /// The stored conversation that `start` means, if it means one.
    pub fn find(&self, start: &Start) -> Result<Option<Summary>> {
        match start {
            Start::New => Ok(None),
            Start::Id(id) => self.host.store.find_conversation(id).map(Some),
            Start::Latest => {
                let latest = self.host.store.conversations_in(self.project.root(), 1)?.pop();
                latest
                    .map(Some)
                    .context("this folder has no conversation to continue. Leave out --continue to start one")
            }
        }
    }

    /// `previous_model` is that of the conversation which the session is leaving. A new conversation keeps it.
    pub async fn agent(
        &self,
        start: &Start,
        selector: &ModelSelector,
        previous_model: Option<Arc<Model>>,
        events: Events,
    ) -> Result<Agent> {
        self.context_profile.load()?;
        // After `/clear`, the list of tools and the servers follow the rules as they are by then.
        if previous_model.is_some() {
            self.permissions.reload()?;
        }
        events.notify_all(self.host.plugins.usable().faults.clone());
        events.notify_all(self.services.mcp.start());
        let earlier = self.find(start)?;
        if let Some(Summary { id, directory, .. }) = &earlier {
            // Its prompt and history speak of that folder's files.
            let is_elsewhere = *directory != self.project.root().to_string_lossy() && Path::new(directory).is_dir();
            ensure!(!is_elsewhere, "conversation {id} belongs to {directory}. Resume it from there");
        }
        let opening = match (&earlier, &previous_model) {
            (Some(_), _) => "resume",
            (None, Some(_)) => "clear",
            (None, None) => "startup",
        };
        let model = match previous_model {
            Some(ref model) if earlier.is_none() => model.clone(),
            _ => {
                let route = earlier.as_ref().map(|summary| &summary.route);
                Arc::new(self.host.providers().choose(selector, route).await?)
            }
        };
        let conversation = match &earlier {
            Some(summary) => self.host.store.open_conversation(summary)?,
            None => self.new_conversation(None, &events)?,
        };
        if previous_model.is_none() {
            self.check_system_prompt(&conversation)?;
        }
        if self.options.budget.is_some() {
            self.opened.add(&conversation, &self.host.store)?;
        }
        let workspace = self.workspace(&conversation.id, &conversation.lineage, events);
        let spender = Spender { conversation: conversation.id.clone(), agent: "main".into(), run: None };
        let mut agent = self.assemble(conversation, model, workspace, spender, &AgentRole::default());
        agent.runner.hooks.note_opening(opening);
        agent.runner.result_tool = self.options.structured_output.as_ref().map(|output| output.tool.clone());
        Ok(agent)
    }

    /// A conversation keeps the system prompt that it began with, so a flag that asks for another must not pass in silence.
    fn check_system_prompt(&self, conversation: &Conversation) -> Result<()> {
        for text in [&self.options.system_prompt, &self.options.appended_prompt].into_iter().flatten() {
            ensure!(
                conversation.heading.system_prompt.contains(&*self.permissions.masker().mask(text)),
                "a conversation keeps the system prompt that it began with. Leave out the flag that changes it, or start a new one"
            );
        }
        Ok(())
    }

    pub fn new_conversation(&self, parent: Option<String>, events: &Events) -> Result<Conversation> {
        let is_worker = parent.is_some();
        let profiles = self.host.providers().profiles()?;
        let replacement = self.options.system_prompt.as_deref().filter(|_| !is_worker);
        let mut prompt = window::system_prompt(&self.library(), (!is_worker).then_some(&profiles[..]), replacement);
        let mut tools = tools::listed(&self.services, prompt.has_skills, !is_worker);
        if !is_worker {
            events.notify_all(prompt.faults);
            tools.push(subagent::definition(prompt.has_agent_roles));
            tools.extend(self.options.structured_output.iter().map(|output| output.tool.definition.clone()));
            prompt.text.extend(self.options.appended_prompt.iter().flat_map(|text| ["\n\n", text]));
        }
        tools.retain(|tool| !self.permissions.forbids(&tool.name));
        let system_prompt = self.permissions.masker().mask(&prompt.text).into();
        let mut conversation = self.host.store.new_conversation(self.project.root(), Heading { system_prompt, tools });
        conversation.parent = parent;
        Ok(conversation)
    }

    pub(super) fn assemble(
        &self,
        conversation: Conversation,
        model: Arc<Model>,
        workspace: Workspace,
        spender: Spender,
        role: &AgentRole,
    ) -> Agent {
        let workspace = Arc::new(workspace);
        let model = CurrentModel::new(model);
        let searcher = {
            let model = model.clone();
            let spender = spender.clone();
            move |request| model.get().search(request, spender.clone()).boxed()
        };
        workspace.searcher.get_or_init(|| Box::new(searcher));
        let is_worker = conversation.parent.is_some();
        let subagent = (!is_worker).then(|| Subagent { engine: self.clone(), model: model.clone() });
        let mut runner = ToolRunner::new(workspace.clone(), is_worker).offering(&conversation.heading.tools, subagent);
        runner.filter = role.tools.clone();
        runner.hooks.agent_type.clone_from(&role.name);
        Hooks::answer_questions_of(&workspace, is_worker);
        let mut client = ModelClient::new(self.host.clone(), model.clone(), spender, workspace.events.clone());
        client
            .caps
            .extend(self.options.budget.map(|dollars| SpendingCap::Process { opened: self.opened.clone(), dollars }));
        Agent {
            runner,
            client,
            history: History::new(conversation, model, workspace.clone()),
            announcer: Announcer::new(workspace.clone()),
            max_steps: role.max_steps.or(self.options.max_steps).or(is_worker.then_some(MAX_WORKER_STEPS)),
            engine: self.clone(),
            lent_model: None,
            workspace,
        }
    }
}
