//! Z.AI's GLM models.

use context_sdk::http::Api;
use context_sdk::wire::chat;
use context_sdk::{
    Account, Allowance, Error, ErrorKind, ListedModel, ModelInfo, Provider, Renewal, Reply, Request, Value, catalogue,
    json,
};

struct Zai;

context_sdk::export_provider!(Zai);

const MODELS: &str = include_str!("../models.tsv");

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
        let thinks = request.effort.as_deref() != Some("none");
        let options = json!({
            "max_tokens": chat::max_tokens(request),
            "thinking": { "type": if thinks { "enabled" } else { "disabled" }, "clear_thinking": false },
            "reasoning_effort": request.effort.as_ref().filter(|_| thinks),
        });
        let reply = chat::complete(&api(&request.account.base_url), request, options)?;
        Ok(catalogue::priced(MODELS, &request.model, reply))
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
