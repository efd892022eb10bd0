//! A limit on what some work may cost. It is checked before each request, so those that are under way can pass it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use context_language::message;

use crate::conversation::lock;
use crate::conversation::text::dollars;
use crate::store::{Conversation, Spending, Store};

#[derive(Clone)]
pub enum SpendingCap {
    /// On a team's run, in all the conversations that it ran in.
    Run { id: String, dollars: f64 },
    /// On what this process spends, in every conversation that it opens and with all of their workers.
    Process { opened: OpenedConversations, dollars: f64 },
}

/// For each lineage, the id of one of its conversations and what it had cost before it was opened.
#[derive(Clone, Default)]
pub struct OpenedConversations(Arc<Mutex<HashMap<String, (String, f64)>>>);

#[derive(Debug, thiserror::Error)]
#[error("{}", message!("it has cost {}, and its budget is {}", dollars(Some(*spent)), dollars(Some(*budget))))]
pub struct OverBudget {
    spent: f64,
    budget: f64,
}

/// What is known of the cost.
pub fn known_cost(parts: &[Spending]) -> f64 {
    parts.iter().filter_map(|part| part.usage.cost).sum()
}

impl OpenedConversations {
    pub fn add(&self, Conversation { id, lineage, .. }: &Conversation, store: &Store) -> Result<()> {
        let earlier = known_cost(&store.spending(Some(id))?);
        lock(&self.0).entry(lineage.clone()).or_insert((id.clone(), earlier));
        Ok(())
    }
}

impl SpendingCap {
    /// Gives what has been spent, if more may be.
    pub fn check(&self, store: &Store) -> Result<Vec<Spending>> {
        let mut parts = Vec::new();
        let mut earlier = 0.0;
        let budget = match self {
            SpendingCap::Run { id, dollars } => {
                parts = store.spending_of_run(id)?;
                *dollars
            }
            SpendingCap::Process { opened, dollars } => {
                for (id, cost) in lock(&opened.0).values() {
                    parts.extend(store.spending(Some(id))?);
                    earlier += cost;
                }
                *dollars
            }
        };
        let spent = known_cost(&parts) - earlier;
        ensure!(spent < budget, OverBudget { spent, budget });
        Ok(parts)
    }
}
