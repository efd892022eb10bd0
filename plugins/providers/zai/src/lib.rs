//! Z.AI's GLM models.

use context_sdk::http::{Api, read_json};
use context_sdk::search::{Findings, Query, Searcher};
use context_sdk::wire::chat;
use context_sdk::{
    Account, Allowance, Error, ErrorKind, ListedModel, ModelInfo, Provider, Renewal, Reply, Request, Value, catalogue,
    json,
};

struct Zai;

context_sdk::export_provider!(Zai);
context_sdk::export_searcher!(Zai);

const MODELS: &str = include_str!("../models.tsv");
/// In dollars.
const SEARCH_FEE: f64 = 0.01;

impl Provider for Zai {
    fn list_models(account: &Account) -> Result<Vec<ListedModel>, Error> {
        catalogue::or_shipped(chat::list_models(&api(&account.base_url)), MODELS)
    }

    fn describe_model(_: &Account, model: &str) -> Result<ModelInfo, Error> {
        Ok(catalogue::describe(MODELS, model))
    }

    fn quota(account: &Account) -> Result<Vec<Allowance>, Error> {
        let answer: Value = api(account.origin()).get("/api/monitor/usage/quota/limit")?;
        if answer["success"] != true {
            return Err(Error::new(ErrorKind::BadRequest, answer["msg"].as_str().unwrap_or("no quota was reported")));
        }
        Ok(answer["data"]["limits"].as_array().into_iter().flatten().map(allowance).collect())
    }

    fn complete(request: &Request) -> Result<Reply, Error> {
        // From GLM-5.3 on, thinking cannot be switched off.
        let can_stop_thinking = request.model.as_str() < "glm-5.3";
        let effort =
            request.effort.as_deref().map(|effort| if effort == "none" && !can_stop_thinking { "low" } else { effort });
        let thinks = effort != Some("none");
        let options = json!({
            "max_tokens": chat::max_tokens(request),
            "thinking": { "type": if thinks { "enabled" } else { "disabled" }, "clear_thinking": false },
            "reasoning_effort": effort.filter(|_| thinks),
            // Without it, a call's arguments come in one piece after a long silence.
            "tool_stream": (!request.tools.is_empty()).then_some(true),
        });
        let reply = chat::complete(&api(&request.account.base_url), request, options)?;
        Ok(catalogue::priced(MODELS, &request.model, reply))
    }
}

impl Searcher for Zai {
    fn search(query: &Query) -> Result<Findings, Error> {
        let body = json!({ "search_engine": "search-prime", "search_query": query.text, "count": 10 });
        let answer: Value = read_json(&api(&query.account.base_url).post("/web_search", &body)?)?;
        Ok(Findings::listed(&answer["search_result"], Some(SEARCH_FEE)))
    }
}

fn api(base_url: &str) -> Api<'_> {
    Api { base_url, headers: &[], classify }
}

fn allowance(limit: &Value) -> Allowance {
    let unit =
        [(1, "day"), (3, "hour"), (5, "minute"), (6, "week")].into_iter().find(|(code, _)| limit["unit"] == *code);
    let kind = limit["type"]
        .as_str()
        .unwrap_or_default()
        .trim_end_matches("_LIMIT")
        .replace("TIME", "MCP calls")
        .to_lowercase();
    let name = unit.map_or(kind.clone(), |(_, unit)| format!("{}-{unit} {kind}", limit["number"]));
    // `usage` is the cap.
    let counts = limit["currentValue"].as_u64().zip(limit["usage"].as_u64());
    Allowance {
        name,
        used: limit["percentage"].as_f64().map(|percent| percent / 100.0),
        detail: counts.map(|(used, cap)| format!("{used} of {cap}")).unwrap_or_default(),
        renewal: limit["nextResetTime"].as_u64().map(Renewal::UnixMs),
    }
}

/// The status is 429 for an empty balance too, so the business code decides.
fn classify(body: &Value) -> Option<ErrorKind> {
    let code = &body["error"]["code"];
    match code.as_u64().or_else(|| code.as_str()?.parse().ok()) {
        Some(1000..=1004) => Some(ErrorKind::Auth),
        Some(1113 | 1304 | 1308..=1311 | 1313) => Some(ErrorKind::QuotaSpent),
        Some(1302 | 1303 | 1305 | 1312) => Some(ErrorKind::RateLimit),
        Some(1261) => Some(ErrorKind::ContextOverflow),
        Some(1210 | 1211 | 1214 | 1301) => Some(ErrorKind::BadRequest),
        _ => chat::classify(body),
    }
}
