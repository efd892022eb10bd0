//! The names by which rules refer to tools.

use crate::wildcard;

pub const BASH: &str = "Bash";
pub const READ: &str = "Read";
pub const EDIT: &str = "Edit";
pub const WEB_FETCH: &str = "WebFetch";
pub const AGENT: &str = "Agent";
pub const SKILL: &str = "Skill";
/// The last four name openings in the sandbox, and not tools.
pub const OUTSIDE: &str = "Outside";
pub const ENV: &str = "Env";
pub const PORT: &str = "Port";
pub const NETWORK: &str = "Network";

pub const MCP_PREFIX: &str = "mcp__";

/// Each family, and the further tools that a rule for it covers.
const FAMILIES: [(&str, &[&str]); 5] = [
    (READ, &["Grep", "Glob", "LS", "NotebookRead", "ctx_index", "ctx_execute_file"]),
    (EDIT, &["Write", "MultiEdit", "NotebookEdit"]),
    (BASH, &["ctx_execute", "ctx_execute_file", "ctx_batch_execute"]),
    (WEB_FETCH, &["ctx_fetch_and_index"]),
    (AGENT, &["Task"]),
];

/// Claude Code's names for tools that we have under another.
const SYNONYMS: [(&str, &str); 7] = [
    ("Task", AGENT),
    ("MultiEdit", "Edit"),
    ("TaskOutput", "BashOutput"),
    ("TaskStop", "KillShell"),
    ("KillBash", "KillShell"),
    ("ReadMcpResourceTool", "ReadMcpResource"),
    ("ListMcpResourcesTool", "ListMcpResources"),
];

/// Claude Code's tools that we lack. A rule against one holds, as nothing can call it.
const ABSENT: &str = "Artifact Cd CronCreate CronDelete CronList EndConversation EnterPlanMode \
    EnterWorktree ExitPlanMode ExitWorktree LSP ListAgents Monitor PowerShell PushNotification RemoteTrigger \
    ScheduleWakeup SendMessage SendUserFile SlashCommand TaskCreate TaskGet TaskList TaskUpdate TeamCreate TeamDelete \
    TodoRead ToolSearch Workflow";

/// The families that a tool belongs to, as their head or as a member.
pub fn families_of(tool: &str) -> impl Iterator<Item = &'static str> {
    let is_tool = move |name: &&str| name.eq_ignore_ascii_case(tool);
    FAMILIES.iter().filter(move |(head, members)| is_tool(head) || members.iter().any(is_tool)).map(|(head, _)| *head)
}

pub fn is_absent(name: &str) -> bool {
    ABSENT.split_ascii_whitespace().any(|absent| absent.eq_ignore_ascii_case(name))
}

/// Whether a rule can have this name whichever tools are installed.
pub fn is_standard(name: &str) -> bool {
    let mut names = [SKILL, OUTSIDE, ENV, PORT, NETWORK].into_iter().chain(SYNONYMS.map(|(synonym, _)| synonym));
    families_of(name).next().is_some() || is_absent(name) || names.any(|known| known.eq_ignore_ascii_case(name))
}

/// Whether the name in a rule stands for `tool`. `mcp__db` stands for all of that server's tools.
pub fn stands_for(name: &str, tool: &str) -> bool {
    if name.eq_ignore_ascii_case(tool) {
        return true;
    }
    if let Some((server, tool)) = name.strip_prefix(MCP_PREFIX).zip(tool.strip_prefix(MCP_PREFIX)) {
        // A server's tools are offered under names without dots or other signs.
        let pattern = server.replace(|c: char| !c.is_ascii_alphanumeric() && !"-*".contains(c), "_");
        return wildcard::matches(&pattern, tool) || wildcard::matches(&format!("{pattern}__*"), tool);
    }
    SYNONYMS.iter().any(|(synonym, own)| synonym.eq_ignore_ascii_case(name) && *own == tool)
        || name.contains('*') && wildcard::matches(&name.to_ascii_lowercase(), &tool.to_ascii_lowercase())
}
