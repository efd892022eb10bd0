use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::{Action, Builtin, Output, Workspace};
use crate::access::Access;
use crate::window::Origin;

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "KillShell",
    description: "End a background job.",
    schema: r#"{"type":"object","properties":{"shell_id":{"type":"string"}},"required":["shell_id"]}"#,
    prepare,
};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(alias = "bash_id", alias = "id")]
    shell_id: serde_json::Value,
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let (command, job) = workspace.job(&arguments.shell_id)?;
    let origin = Origin { tool: "KillShell", label: command.clone(), ..Origin::default() };
    Ok(Action::new(command, Access::Internal, async move |_| {
        let state = if job.is_over() { "[it had already ended]" } else { "[killed]" };
        job.kill().await;
        let output = workspace.reducer.reduce_output(job.take_output(), origin).await?;
        Ok(Output::plain(format!("{output}\n{state}").trim_start_matches('\n').into()))
    }))
}
