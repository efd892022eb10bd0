//! The system prompt. It is written once, when a conversation starts.

use crate::conversation::text::shorten;
use crate::knowledge::Library;
use crate::store::Profile;

const RECALLED_TITLES: u32 = 8;
const SUBAGENT: &str = "You are a subagent. Do only the task that you are given; you cannot ask questions. \
    Your last message is all that the agent who sent you will see, so make it a short, complete conclusion.";

pub struct SystemPrompt {
    pub text: String,
    pub has_skills: bool,
    /// The files that could not be read.
    pub faults: Vec<String>,
}

/// `profiles` are those that a subagent could use, or `None` for a subagent's own prompt.
pub fn system_prompt(library: &Library, profiles: Option<&[Profile]>) -> SystemPrompt {
    let (root, instructions, skills) = (library.project.root(), library.instructions(), library.skills());
    let git = if library.project.repository().is_some() { "git" } else { "no git" };
    let mut sections = vec![format!(
        "{}\nProject root: {} ({git}). File tools take paths relative to it.\nSystem: {}. Started: {}.",
        include_str!("system_prompt.md"),
        root.display(),
        std::env::consts::OS,
        jiff::Timestamp::now().strftime("%F"),
    )];
    sections.extend(instructions.items.iter().map(ToString::to_string));
    let has_skills = skills.offered().next().is_some();
    if let Some(profiles) = profiles {
        sections.extend(has_skills.then(|| {
            format!("[Skills. Before a task that one covers, load it with Skill]\n{}", skills.catalogue().trim_end())
        }));
        let titles: String = library
            .recall("", RECALLED_TITLES)
            .iter()
            .flatten()
            .map(|memory| format!("\n- {}", shorten(&memory.title, 100)))
            .collect();
        sections.extend(
            (!titles.is_empty()).then(|| format!("[Latest memories. mem_search gives these and others]{titles}")),
        );
        let names: Vec<_> = profiles.iter().map(|profile| profile.agent_name.as_str()).collect();
        sections.extend(
            (names.len() > 1).then(|| format!("[Agent names, for when the user asks for one]\n{}", names.join(", "))),
        );
    } else {
        sections.push(SUBAGENT.into());
    }
    SystemPrompt { text: sections.join("\n\n"), has_skills, faults: [instructions.faults, skills.faults].concat() }
}
