//! The `Agent` tool: a task done in a fresh window, under the same permissions.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use context_language::{counted, tr};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{CurrentModel, End, Engine, Work, WorkerSpec};
use crate::access::Access;
use crate::conversation::text::{dollars, shorten, tokens};
use crate::conversation::{Attachment, Failure};
use crate::conversation::{Detail, Input, ToolDefinition, lock};
use crate::knowledge::AgentRole;
use crate::providers::Model;
use crate::store::short_id;
use crate::tools::{Action, ToolOutput, Workspace};
use crate::window::OutputOrigin;

/// Models also know it by its older name.
pub const NAMES: [&str; 2] = ["Agent", "Task"];
const MOST_BRIEFED_SKILLS: usize = 5;

#[derive(Deserialize)]
struct Arguments {
    prompt: String,
    description: Option<String>,
    #[serde(alias = "profile")]
    agent: Option<String>,
    model: Option<String>,
    skills: Option<Vec<String>>,
    subagent_type: Option<String>,
}

/// `has_roles` is whether there are subagent files to choose from.
pub fn definition(has_roles: bool) -> ToolDefinition {
    let role = if has_roles { r#""subagent_type":{"type":"string"},"# } else { "" };
    let schema = format!(
        r#"{{"type":"object","properties":{{"description":{{"type":"string"}},"prompt":{{"type":"string"}},{role}"agent":{{"type":"string"}},"model":{{"type":"string"}}}},"required":["prompt"]}}"#
    );
    let description = "Give a wide search or a separate task to a subagent, which sees only the prompt. Set agent or model only if asked.";
    ToolDefinition { name: NAMES[0].into(), description: description.into(), schema }
}

/// The tool. It is not among the others, as it needs the layer above them.
pub struct Subagent {
    pub engine: Engine,
    pub model: CurrentModel,
}

/// What a subagent inherits.
struct ParentAgent {
    engine: Engine,
    model: Arc<Model>,
    workspace: Arc<Workspace>,
}

impl Subagent {
    pub fn prepare(&self, arguments: &str, workspace: Arc<Workspace>) -> Result<Action> {
        let arguments: Arguments =
            serde_json::from_str(arguments).with_context(|| format!("Agent takes {}", definition(true).schema))?;
        ensure!(!arguments.prompt.trim().is_empty(), "The prompt is empty.");
        let task =
            arguments.description.as_deref().filter(|words| !words.trim().is_empty()).unwrap_or(&arguments.prompt);
        let task: String = shorten(task.trim().lines().next().unwrap_or_default(), 60).into();
        let parent = ParentAgent { engine: self.engine.clone(), model: self.model.get(), workspace };
        // As a task of its own, it keeps working while its neighbours' results are stored.
        Ok(Action::new(task.clone(), Access::Delegate, async |cancel| {
            tokio::spawn(parent.run(arguments, task, cancel)).await?
        }))
    }
}

impl ParentAgent {
    async fn run(self, arguments: Arguments, task: String, cancel: CancellationToken) -> Result<ToolOutput> {
        let origin = OutputOrigin { tool: "Agent", label: task.clone(), is_verbatim: true, ..OutputOrigin::default() };
        let conversation = uuid::Uuid::new_v4().to_string();
        let role = self.role_for(&arguments)?;
        let permissions = &self.workspace.permissions;
        let attachments = self.briefing(&arguments, &role);
        let spec = WorkerSpec {
            conversation: conversation.clone(),
            parent: self.workspace.conversation.clone(),
            model: self.model_for(&arguments, &role).await?,
            permissions: match role.only_reads {
                true => Arc::new(permissions.for_member(permissions.project.clone(), true)?),
                false => permissions.clone(),
            },
            label: task,
            role,
            membership: None,
        };
        let mut worker = self.engine.worker(spec, &self.workspace)?;
        let input = Input { attachments, text: arguments.prompt, ..Input::default() };
        let outcome = worker.run(Work::Prompt(input), cancel).await;
        let usage = outcome.usage;
        let id = short_id(&conversation);
        let failure = match outcome.end {
            End::Failed(error) => Some(format!("failed: {error:#}")),
            End::Interrupted => Some("was interrupted".into()),
            End::OutOfSteps => Some("ran out of steps".into()),
            _ => None,
        };
        let summary = tr!(
            "{} · {} tokens · {} · {id}",
            counted(outcome.steps as usize, "step"),
            tokens(usage.total()),
            dollars(usage.cost)
        );
        let answer = self.workspace.reducer.reduce_output(outcome.answer, origin).await?;
        Ok(ToolOutput {
            failure: failure.is_some().then_some(Failure::Error),
            detail: failure.is_none().then_some(Detail::Summary(summary)),
            text: failure.map_or(answer.clone(), |failure| {
                format!("The subagent {failure}. It may have made changes.\n{answer}")
            }),
            usage: Some(usage),
            images: Vec::new(),
        })
    }

    fn role_for(&self, arguments: &Arguments) -> Result<AgentRole> {
        let name = arguments.subagent_type.as_deref().filter(|name| !name.is_empty()).unwrap_or("general-purpose");
        let roles = self.workspace.library.agent_roles();
        let own = roles.items.iter().find(|role| role.name.eq_ignore_ascii_case(name)).cloned();
        own.or_else(|| AgentRole::built_in(name)).with_context(|| {
            format!("There is no subagent_type '{name}'. Leave it out, or choose one of: {}", roles.names())
        })
    }

    async fn model_for(&self, arguments: &Arguments, role: &AgentRole) -> Result<Arc<Model>> {
        let providers = self.engine.host.providers();
        let [agent, model] = [&arguments.agent, &arguments.model]
            .map(|given| given.clone().filter(|given| !given.is_empty() && given != "inherit"));
        let profile = match agent {
            None => {
                let Some(name) = model.as_ref().or(role.model.as_ref()) else { return Ok(self.model.clone()) };
                return self.engine.model_asked_for(name, &self.model, &self.workspace.events).await;
            }
            Some(name) => providers.find_profile(&name).ok().with_context(|| {
                let names: Vec<_> =
                    providers.profiles().into_iter().flatten().map(|profile| profile.agent_name).collect();
                format!("There is no agent '{name}'. Leave it out, or choose one of: {}", names.join(", "))
            })?,
        };
        providers.model(profile, model).await.map(Arc::new)
    }

    /// Its role's skills whole, and the compact rules of those that were named, that the parent has loaded, or that suit
    /// the task.
    fn briefing(&self, arguments: &Arguments, role: &AgentRole) -> Vec<Attachment> {
        let library = &self.workspace.library;
        let loaded = lock(&self.workspace.loaded_skills).clone();
        let skills = library.skills();
        let named = arguments
            .skills
            .iter()
            .flatten()
            .chain(&loaded)
            .filter_map(|name| skills.offered().find(|skill| skill.name == *name));
        let own = skills.offered().filter(|skill| role.skills.contains(&skill.name));
        let mut attachments: Vec<_> = own.map(|skill| library.open_skill(skill)).collect();
        let mut names: std::collections::HashSet<_> = role.skills.iter().collect();
        let chosen = named.chain(skills.search(&arguments.prompt)).filter(|skill| names.insert(&skill.name));
        let blocks: Vec<_> = chosen.take(MOST_BRIEFED_SKILLS).map(|skill| library.compact_rules(skill)).collect();
        if !blocks.is_empty() {
            attachments.push(Attachment::titled("Rules from skills that may apply", blocks.join("\n\n")));
        }
        attachments
    }
}
