//! A limit on what some work may cost. It is checked before each request, so those that are under way can pass it.

use anyhow::{Result, ensure};

use crate::conversation::text::dollars;
use crate::store::{Spending, Store};

#[derive(Clone)]
pub enum SpendingCap {
    /// On a team's run, in all the conversations that it ran in.
    Run { id: String, dollars: f64 },
    /// On what a conversation spends beyond `earlier`, with all of its workers.
    Conversation { id: String, earlier: f64, dollars: f64 },
}

#[derive(Debug, thiserror::Error)]
#[error("it has cost {}, and its budget is {}", dollars(Some(*spent)), dollars(Some(*budget)))]
pub struct OverBudget {
    spent: f64,
    budget: f64,
}

/// What is known of the cost.
pub fn known_cost(parts: &[Spending]) -> f64 {
    parts.iter().filter_map(|part| part.usage.cost).sum()
}

impl SpendingCap {
    /// A cap on what a conversation spends from now on.
    pub fn from_now(id: &str, dollars: f64, store: &Store) -> Result<SpendingCap> {
        Ok(SpendingCap::Conversation { id: id.into(), earlier: known_cost(&store.spending(Some(id))?), dollars })
    }

    /// Gives what has been spent, if more may be.
    pub fn check(&self, store: &Store) -> Result<Vec<Spending>> {
        let (parts, earlier, budget) = match self {
            SpendingCap::Run { id, dollars } => (store.spending_of_run(id)?, 0.0, *dollars),
            SpendingCap::Conversation { id, earlier, dollars } => (store.spending(Some(id))?, *earlier, *dollars),
        };
        let spent = known_cost(&parts) - earlier;
        ensure!(spent < budget, OverBudget { spent, budget });
        Ok(parts)
    }
}
