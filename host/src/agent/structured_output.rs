//! The result tool for a caller who wants the answer as JSON of a given schema.

use anyhow::{Result, ensure};
use context_language::anyhow;
use serde_json::{Value, json};

use super::ResultTool;

const NAME: &str = "StructuredOutput";
const DESCRIPTION: &str = "Give your final answer. Call it once, when the work is done.";
/// A tool's arguments must be an object, so any other value goes under this key.
const WRAPPER: &str = "answer";
const MOST_COMPLAINTS: usize = 10;

#[derive(Clone)]
pub struct StructuredOutput {
    pub(super) tool: ResultTool,
    is_wrapped: bool,
}

impl StructuredOutput {
    pub fn new(schema: &Value) -> Result<StructuredOutput> {
        let validator =
            jsonschema::validator_for(schema).map_err(|error| anyhow!("it is not a JSON Schema: {error}"))?;
        // Services refuse these keywords at the top of a tool's schema.
        let has_branches = ["anyOf", "oneOf", "allOf"].iter().any(|keyword| schema.get(keyword).is_some());
        let is_wrapped = schema["type"] != "object" || has_branches;
        let mut offered = schema.clone();
        if is_wrapped {
            offered = json!({ "type": "object", "properties": { WRAPPER: schema }, "required": [WRAPPER] });
            // References start from the top.
            for keyword in ["$defs", "definitions"] {
                if let Some(definitions) = schema.get(keyword) {
                    offered[keyword] = definitions.clone();
                }
            }
        }
        let validate = move |arguments: &Value| {
            ensure!(!is_wrapped || arguments.get(WRAPPER).is_some(), "Give the answer under `{WRAPPER}`.");
            let answer = if is_wrapped { &arguments[WRAPPER] } else { arguments };
            let errors = validator.iter_errors(answer).take(MOST_COMPLAINTS);
            let complaints: Vec<_> = errors.map(|error| format!("#{}: {error}", error.instance_path())).collect();
            ensure!(complaints.is_empty(), "It does not fit the schema.\n{}", complaints.join("\n"));
            Ok(())
        };
        Ok(StructuredOutput { tool: ResultTool::new(NAME, DESCRIPTION, &offered, validate), is_wrapped })
    }

    /// The answer in the arguments of a valid call.
    pub fn answer(&self, mut arguments: Value) -> Value {
        if self.is_wrapped { arguments[WRAPPER].take() } else { arguments }
    }
}
