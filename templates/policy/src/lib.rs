//! A policy that spreads work over accounts.

use context_sdk::policy::{Candidate, Decision, Policy, Question, Score};

struct MostQuota;

context_sdk::export_policy!(MostQuota);

impl Policy for MostQuota {
    fn choose(question: Question) -> Decision {
        let score = |Candidate { agent, quota_left, .. }| {
            let value = quota_left.unwrap_or(1.0);
            Score { agent, value, reason: format!("{:.0}% of its quota is left", value * 100.0) }
        };
        let mut scores: Vec<_> = question.candidates.into_iter().map(score).collect();
        scores.sort_by(|a, b| b.value.total_cmp(&a.value));
        Decision { chosen: scores.first().map(|best| best.agent.clone()), scores }
    }
}
