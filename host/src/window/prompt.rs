//! The system prompt. It is written once, when a conversation starts.

use context_language::shown;

use crate::conversation::text::shorten;
use crate::knowledge::Library;
use crate::project::Project;
use crate::project::status::Head;
use crate::store::Profile;

const RECALLED_TITLES: u32 = 8;
const LONGEST_BRANCH: usize = 100;
const SUBAGENT: &str = "You are a subagent. Do only the task that you are given. Unless it names a tool to end with, you \
    cannot ask questions, and your last message is all that the agent who sent you will see, so make it a short, complete conclusion.";

pub struct SystemPrompt {
    pub text: String,
    pub has_skills: bool,
    pub has_agent_roles: bool,
    /// The files that could not be read.
    pub faults: Vec<String>,
}

/// `profiles` are those that a subagent could use, or `None` for a subagent's own prompt. A `replacement` stands in
/// for our own instructions, and the project's stay.
pub fn system_prompt(library: &Library, profiles: Option<&[Profile]>, replacement: Option<&str>) -> SystemPrompt {
    let instructions = library.instructions();
    let skills = library.skills();
    let mut sections = vec![format!(
        "{}\n{}\nSystem: {}. Started: {}.",
        replacement.unwrap_or(include_str!("system_prompt.md")),
        describe_place(&library.project),
        crate::sys::NAME,
        jiff::Timestamp::now().strftime("%F"),
    )];
    sections.extend(crate::sys::shell::description().map(Into::into));
    sections.extend(instructions.items.iter().map(|instruction| instruction.to_attachment().text()));
    let has_skills = skills.offered().next().is_some();
    let roles = if profiles.is_some() { library.agent_roles() } else { Default::default() };
    let has_agent_roles = !roles.items.is_empty();
    if let Some(profiles) = profiles {
        sections
            .extend(has_agent_roles.then(|| format!("[Subagents, for Agent's subagent_type]\n{}", roles.catalogue())));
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
    SystemPrompt {
        text: sections.join("\n\n"),
        has_skills,
        has_agent_roles,
        faults: [instructions.faults, skills.faults, roles.faults].iter().flatten().map(shown).collect(),
    }
}

fn describe_place(project: &Project) -> String {
    let root = project.root().display();
    let Some(repository) = project.own_repository() else { return format!("Project: {root} (no git).") };
    let mut facts = vec![match repository.head() {
        Some(Head::Branch(name)) => format!("git branch {}", shorten(&name, LONGEST_BRANCH)),
        Some(Head::Detached(commit)) => format!("git, detached at {}", commit.to_hex_with_len(7)),
        None => "git".into(),
    }];
    if repository.is_small() {
        facts.extend(project.tree_check.wait(&repository).map(|is_dirty| describe_tree(is_dirty).into()));
    }
    let mut place = format!("Project: {} ({}).", project.top().display(), facts.join(", "));
    if project.top() != project.root() {
        place += &format!(" You start in {root}, and so do relative paths.");
    }
    place
}

pub fn describe_tree(is_dirty: bool) -> &'static str {
    if is_dirty { "dirty tree" } else { "clean tree" }
}
