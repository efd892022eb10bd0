//! OpenAI's models, at OpenAI or Azure.

use crate::search::{Findings, Query};
use crate::wire::responses::{self, Reasoning};
use crate::{Account, Error, ModelInfo, Reply, Request, catalogue, json};

/// Past this a plan may refuse a prompt, and with a key its price doubles. A setting can raise it.
const USUAL_WINDOW: u32 = 272_000;
/// In dollars.
const SEARCH_FEE: f64 = 0.01;

/// The `o` series reasons, and so do GPT-5 and later except in their chat editions.
fn reasons(model: &str) -> bool {
    let version = |prefix| model.strip_prefix(prefix)?.split(['-', '.']).next()?.parse::<u8>().ok();
    version("o").is_some() || version("gpt-").is_some_and(|major| major >= 5) && !model.contains("-chat")
}

pub fn describe(catalogue: &str, model: &str) -> ModelInfo {
    let (context_window, max_output) = if reasons(model) { (200_000, 64_000) } else { (128_000, 16_384) };
    let info =
        catalogue::limits(catalogue, model).unwrap_or(ModelInfo { context_window, max_output, accepts_images: true });
    ModelInfo {
        context_window: if reasons(model) { info.context_window.min(USUAL_WINDOW) } else { info.context_window },
        ..info
    }
}

/// `account` says where the service's routes are.
pub fn complete(account: &Account, request: &Request, catalogue: &str) -> Result<Reply, Error> {
    let chosen = request.effort.as_deref();
    // Left to themselves, some models do not reason at all.
    let effort = chosen.or(Some("medium"));
    let mut reasoning =
        (reasons(&request.model) || chosen.is_some()).then_some(Reasoning { effort, summary: Some("auto") });
    let reply = loop {
        match (responses::send(account, request, reasoning, None), &mut reasoning) {
            // Only verified organisations may ask for summaries.
            (Err(error), Some(Reasoning { summary: summary @ Some(_), .. })) if error.rejects("summar") => {
                *summary = None
            }
            (Err(error), Some(Reasoning { effort: effort @ Some(_), .. }))
                if chosen.is_none() && error.rejects("medium") =>
            {
                *effort = None;
            }
            (result, _) => break result?.reply,
        }
    };
    // A plan does not charge by the token.
    Ok(if account.signed_in {
        Reply { cost: Some(0.0), ..reply }
    } else {
        catalogue::priced(catalogue, &request.model, reply)
    })
}

pub fn search(query: &Query, catalogue: &str) -> Result<Findings, Error> {
    let mut tool = json!({ "type": "web_search" });
    if !query.allowed_domains.is_empty() {
        tool["filters"] = json!({ "allowed_domains": query.allowed_domains });
    }
    let reasoning = reasons(&query.model).then_some(Reasoning { effort: None, summary: None });
    let draft = responses::send(&query.account, &query.as_request(), reasoning, Some(tool))?;
    let fees = f64::from(draft.searches) * SEARCH_FEE;
    let findings = Findings::priced(draft, catalogue, &query.model, fees);
    Ok(if query.account.signed_in { Findings { cost: Some(0.0), ..findings } } else { findings })
}
