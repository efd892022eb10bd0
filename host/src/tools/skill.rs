use std::sync::Arc;

use anyhow::{Result, bail};
use context_language::counted;
use serde::Deserialize;

use super::{Action, Builtin, Tool, ToolOutput, Workspace};
use crate::access::Access;
use crate::conversation::text::shorten;
use crate::conversation::{Detail, lock};
use crate::knowledge::Skill;
use crate::window::OutputOrigin;

pub const NAME: &str = crate::conversation::SKILL_TOOL;
const MOST_FOUND: usize = 10;

pub fn tool() -> Arc<dyn Tool> {
    Arc::new(Builtin {
        name: NAME,
        description: "Load a skill's instructions, or one of its files. Or search the skills.",
        schema: r#"{"type":"object","properties":{
            "skill":{"type":"string"},
            "file":{"type":"string","description":"relative to the skill's folder"},
            "query":{"type":"string"}
        }}"#,
        unlisted: "{}",
        prepare,
    })
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(alias = "name", alias = "command")]
    skill: Option<String>,
    file: Option<String>,
    query: Option<String>,
    args: Option<String>,
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let [name, file, query] =
        [arguments.skill, arguments.file, arguments.query].map(|given| given.filter(|given| !given.is_empty()));
    let subject = [&name, &file, &query].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
    let origin = OutputOrigin { tool: NAME, label: subject.clone(), is_verbatim: true, ..OutputOrigin::default() };
    let access = name.clone().map_or(Access::Internal, Access::Skill);
    Ok(Action::new(subject, access, async move |_| {
        let skills = workspace.library.skills();
        let list = |words: &str| -> Vec<_> {
            let line = |skill: &&Skill| format!("{}: {}", skill.name, shorten(&skill.description, 300));
            skills.search(words).iter().take(MOST_FOUND).map(line).collect()
        };
        let Some(name) = name else {
            let found = list(&query.unwrap_or_default());
            let text = if found.is_empty() { "No skill matches.".into() } else { found.join("\n") };
            return Ok(ToolOutput::new(text, Detail::Summary(counted(found.len(), "skill").shown())));
        };
        let Some(skill) = skills.offered().find(|skill| skill.name.eq_ignore_ascii_case(name.trim_start_matches('/')))
        else {
            bail!("There is no skill '{name}' that you may load. The nearest:\n{}", list(&name).join("\n"));
        };
        let text = match &file {
            Some(file) => workspace.library.read_skill_file(skill, file)?,
            None => {
                workspace.take_up_rules(workspace.library.settings_of(skill))?;
                workspace
                    .library
                    .open_skill(skill)
                    .text()
                    .replace("$ARGUMENTS", arguments.args.as_deref().unwrap_or("$ARGUMENTS"))
            }
        };
        lock(&workspace.loaded_skills).insert(skill.name.clone());
        let lines = text.lines().count();
        let detail = match file {
            Some(_) => Detail::Summary(counted(lines, "line").shown()),
            None => Detail::Skill { name: skill.name.clone(), lines },
        };
        Ok(ToolOutput::new(workspace.reducer.reduce_output(text, origin).await?, detail))
    }))
}
