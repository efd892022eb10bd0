//! Claude and other makers' models, on Amazon Bedrock.

use context_sdk::models::claude;
use context_sdk::wire::converse;
use context_sdk::wire::messages::Route;
use context_sdk::{Account, Error, ErrorKind, ListedModel, ModelInfo, Provider, Reply, Request, catalogue};

struct Bedrock;

context_sdk::export_provider!(Bedrock);

const CLAUDE_MODELS: &str = include_str!("../../claude/models.tsv");
const MODELS: &str = include_str!("../models.tsv");

impl Provider for Bedrock {
    /// The service lists its models at another origin, so these are the ones that any region can reach.
    fn list_models(_: &Account) -> Result<Vec<ListedModel>, Error> {
        Ok(catalogue::ids(MODELS).filter(|id| id.starts_with("global.")).map(ListedModel::named).collect())
    }

    fn describe_model(_: &Account, model: &str) -> Result<ModelInfo, Error> {
        if claude::own_name(model).is_some() {
            return Ok(claude::describe(CLAUDE_MODELS, model));
        }
        let unknown = ModelInfo { context_window: 128_000, max_output: 0, accepts_images: true };
        Ok(catalogue::find(MODELS, model).and_then(|_| catalogue::limits(MODELS, model)).unwrap_or(unknown))
    }

    fn verify(_: &Account) -> Result<(), Error> {
        Err(Error::new(ErrorKind::BadRequest, "Bedrock has no free request to try it with"))
    }

    /// Claude gets its own format, which alone has its thinking and its caching.
    fn complete(request: &Request) -> Result<Reply, Error> {
        let reply = match claude::own_name(&request.model) {
            Some(_) => {
                claude::complete(&Route::bedrock(&request.account.base_url, &request.model), request, CLAUDE_MODELS)?
            }
            None => converse::complete(request)?,
        };
        // A region can have prices of its own.
        let regional = catalogue::find(MODELS, &request.model).and_then(|entry| entry.cost(&reply.usage));
        Ok(Reply { cost: regional.or(reply.cost), ..reply })
    }
}
