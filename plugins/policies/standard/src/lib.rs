//! A weighted mean of five factors, each from 0 to 1.

use context_sdk::policy::{Candidate, Decision, Occasion, Policy, Question, Score};

/// What a factor counts for when nothing is known of it.
const UNKNOWN: f64 = 0.5;

struct Standard;

context_sdk::export_policy!(Standard);

impl Policy for Standard {
    fn choose(question: Question) -> Decision {
        let mut ranked: Vec<_> =
            question.candidates.iter().map(|candidate| (score(candidate, &question), candidate.is_assigned)).collect();
        // A tie is no reason to move a task.
        ranked.sort_by(|a, b| b.0.value.total_cmp(&a.0.value).then(b.1.cmp(&a.1)));
        let takes_best = match question.occasion {
            Occasion::Assignment => question.mode.starts_with("score"),
            Occasion::Failure => question.mode.contains("fallback"),
            Occasion::Fallback => question.mode != "manual",
        };
        let scores: Vec<_> = ranked.into_iter().map(|(score, _)| score).collect();
        Decision { chosen: scores.first().filter(|_| takes_best).map(|best| best.agent.clone()), scores }
    }
}

fn score(candidate: &Candidate, question: &Question) -> Score {
    let mut sum = 0.0;
    let mut total = 0.0;
    let mut reasons = Vec::new();
    for (name, weight) in question.weights.iter().filter(|(_, weight)| *weight > 0.0) {
        let (value, fact) = factor(name, candidate, question).unwrap_or((UNKNOWN, "unknown".into()));
        sum += value * weight;
        total += weight;
        reasons.push(format!("{name} {value:.2}×{weight} ({fact})"));
    }
    Score {
        agent: candidate.agent.clone(),
        value: if total > 0.0 { sum / total } else { UNKNOWN },
        reason: reasons.join(", "),
    }
}

/// A factor's value, and the fact behind it.
fn factor(name: &str, candidate: &Candidate, question: &Question) -> Option<(f64, String)> {
    // The floor keeps a free or instant candidate from making all the others equally bad.
    let against_least = |measure: fn(&Candidate) -> Option<f64>, floor: f64| {
        Some(
            (question.candidates.iter().filter_map(measure).fold(f64::MAX, f64::min) + floor)
                / (measure(candidate)? + floor),
        )
    };
    let successes = candidate.successes;
    let tasks = candidate.successes + candidate.failures;
    Some(match name {
        "price" => (against_least(|each| each.price, 0.5)?, format!("${:.2} per million tokens", candidate.price?)),
        "latency" => (against_least(|each| each.latency_ms, 100.0)?, format!("{:.0} ms a step", candidate.latency_ms?)),
        "history" => (f64::from(successes + 1) / f64::from(tasks + 2), format!("{successes} of {tasks} tasks done")),
        "quota" => (candidate.quota_left?, format!("{:.0}% left", candidate.quota_left? * 100.0)),
        "capability" => {
            let domain = question.task.domain.to_lowercase();
            let brief = question.task.brief.to_lowercase();
            let is_in_brief =
                |word: &&String| brief.split(|c: char| !c.is_alphanumeric() && c != '-').any(|other| other == *word);
            match (candidate.capabilities.contains(&domain), candidate.capabilities.iter().find(is_in_brief)) {
                (true, _) => (1.0, format!("declares {domain}")),
                (false, Some(word)) => (0.6, format!("declares {word}")),
                (false, None) => (0.0, "declares nothing that fits".into()),
            }
        }
        _ => return None,
    })
}
