//! `/review`.

use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use context_language::{Context as _, tr};

use super::{Context, View};
use crate::agent::{Work, review};
use crate::project::revisions;

#[derive(Args)]
pub struct Review {
    /// A branch or a commit [default: the uncommitted changes]
    #[arg(value_name = "TARGET")]
    target: Option<String>,
    /// The branch to compare with [default: the main one]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// The account that reviews [default: the one in use]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// What the reviewer should attend to
    #[arg(long, value_name = "WORDS")]
    focus: Option<String>,
}

impl Review {
    pub fn run(self, context: &Context) -> Result<View> {
        let Review { target, base, profile, focus } = self;
        let repository = context.engine.project.own_repository().context("this folder is not in a git repository")?;
        let providers = context.engine.host.providers();
        let profile = profile.map(|name| providers.find_profile(&name)).transpose()?;
        let prepare = async move {
            let changes = revisions::changes(&repository.top, target.as_deref(), base.as_deref()).await?;
            let model = match profile {
                Some(profile) => Some(Arc::new(providers.model(profile, None).await?)),
                None => None,
            };
            anyhow::Ok(review::of(changes, focus, model))
        };
        Ok(View::wait(tr!("Finding the changes"), prepare, |_, review| Ok(View::Work(Work::Delegation(review?)))))
    }
}
