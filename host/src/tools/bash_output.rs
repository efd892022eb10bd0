use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;

use super::bash::{MAX_TIMEOUT_MS, ending_of};
use super::{Action, Builtin, Output, Workspace};
use crate::access::Access;
use crate::window::Origin;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "BashOutput",
    description: "Get a background job's new output, first waiting up to timeout ms for it to end.",
    schema: r#"{"type":"object","properties":{
        "bash_id":{"type":"string"},
        "timeout":{"type":"integer"}
    },"required":["bash_id"]}"#,
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(alias = "shell_id", alias = "id")]
    bash_id: serde_json::Value,
    timeout: Option<u64>,
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let (command, job) = workspace.job(&arguments.bash_id)?;
    let patience = Duration::from_millis(arguments.timeout.unwrap_or(0).min(MAX_TIMEOUT_MS));
    let origin = Origin { tool: "BashOutput", label: command.clone(), ..Origin::default() };
    Ok(Action::new(command, Access::Internal, async move |cancel| {
        cancel.run_until_cancelled(tokio::time::timeout(patience, job.ended())).await;
        let state = job
            .status()
            .filter(|_| job.is_over())
            .map_or("[still running]".into(), |status| ending_of(status).to_string());
        let output = workspace.reducer.reduce_output(job.take_output(), origin).await?;
        Ok(Output::plain(format!("{output}\n{state}").trim_start_matches('\n').into()))
    }))
}
