//! Calls into a policy component.

use std::sync::Arc;

use anyhow::Result;
use context_language::ensure;
use wasmtime::component::HasSelf;

use super::bindings::policy::{Policy, PolicyPre};
use super::call::{Linked, PluginCall};
use super::selection::{Decision, Question};
use super::{Plugin, Plugins, PolicySpec};
use crate::conversation::text::shorten;

impl Plugins {
    pub(super) async fn link_policy<Spec>(
        &self,
        plugin: &Plugin<Spec>,
    ) -> Result<Arc<Linked<PolicyPre<PluginCall<()>>>>> {
        self.linked(plugin, |linker| Policy::add_to_linker::<_, HasSelf<_>>(linker, |call| call), PolicyPre::new).await
    }

    /// The decision names candidates only.
    pub async fn choose(&self, plugin: &Plugin<PolicySpec>, question: &Question) -> Result<Decision> {
        let linked = self.link_policy(plugin).await?;
        let run = linked.run((), (Vec::new(), 0), async |world, store| {
            world.instantiate_async(&mut *store).await?.context_plugin_selection().call_choose(store, question).await
        });
        let mut decision = run.await?;
        let is_candidate = |agent: &String| question.candidates.iter().any(|candidate| candidate.agent == *agent);
        ensure!(
            decision.chosen.iter().all(is_candidate),
            "the {} plugin chose an agent that it was not offered",
            plugin.manifest.name
        );
        decision.scores.retain(|score| is_candidate(&score.agent));
        decision.scores.truncate(question.candidates.len());
        for score in &mut decision.scores {
            score.reason = shorten(&score.reason, 500).into();
        }
        Ok(decision)
    }
}
