use crate::agent::{Engine, Start};
pub async fn run(_: Engine, _: Start, _: Option<String>) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("give a task with -p")
}
