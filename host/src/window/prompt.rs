//! The system prompt. It is written once, when a conversation starts.

use crate::project::Project;

pub fn system_prompt(project: &Project) -> String {
    let root = project.root();
    let git = if root.ancestors().any(|folder| folder.join(".git").exists()) { "git" } else { "no git" };
    format!(
        "{}\nProject root: {} ({git}). File tools take paths relative to it.\nSystem: {}. Started: {}.",
        include_str!("system_prompt.md"),
        root.display(),
        std::env::consts::OS,
        jiff::Timestamp::now().strftime("%F"),
    )
}
