//! An imaginary project at `/home/dev/app`, and a short notation for rules and calls.

use std::path::{Component, Path, PathBuf};

use context_permissions::*;
use serde_json::{Value, json};

const HOME: &str = "/home/dev";
pub const PROJECT: &str = "/home/dev/app";
/// Each link, and where it leads.
const LINKS: [(&str, &str); 2] =
    [("/home/dev/app/link.key", "/home/dev/app/blob"), ("/home/dev/app/vault", "/mnt/vault")];
const FOLDERS: [&str; 3] = ["build", "secrets", "src"];

#[derive(Clone)]
pub struct Setting {
    pub mode: PermissionMode,
    pub confinement: Confinement,
    pub has_exposed_secret: bool,
    pub has_exposed_restriction: bool,
    pub has_exposed_unsaved: bool,
    pub lacks_checkpoint: bool,
    pub needs: Vec<Rule>,
    pub lists: Vec<RuleList>,
}

pub fn list(effect: Effect, rules: Vec<Rule>) -> RuleList {
    let anchors = Anchors { relative: vec![PROJECT.into()], rooted: vec![PROJECT.into()], home: HOME.into() };
    RuleList { source: "a test".to_owned().into(), effect, rules, anchors }
}

impl Setting {
    /// Reads parts such as `bypass; deny Edit Bash(rm:*); landlock`. Each list of rules is from a source of its own.
    pub fn parse(text: &str) -> Setting {
        let mut setting = Setting {
            mode: PermissionMode::Default,
            confinement: Confinement::Full,
            has_exposed_secret: false,
            has_exposed_restriction: false,
            has_exposed_unsaved: false,
            lacks_checkpoint: false,
            needs: Vec::new(),
            lists: Vec::new(),
        };
        for part in text.split("; ").filter(|part| !part.is_empty()) {
            match part.split_once(' ') {
                Some(("needs", rule)) => setting.needs.push(Rule::parse_opening(rule).unwrap()),
                Some((effect, rules)) => {
                    setting.lists.push(list(Effect::from_name(effect).unwrap(), Rule::parse_list(rules).unwrap()));
                }
                None => match part {
                    "landlock" => setting.confinement = Confinement::Partial,
                    "unconfined" => setting.confinement = Confinement::None,
                    "exposed-secret" => setting.has_exposed_secret = true,
                    "exposed-restriction" => setting.has_exposed_restriction = true,
                    "exposed-unsaved" => setting.has_exposed_unsaved = true,
                    "no-checkpoint" => setting.lacks_checkpoint = true,
                    mode => setting.mode = PermissionMode::from_setting(mode).unwrap(),
                },
            }
        }
        setting
    }

    pub fn policy(&self) -> Policy {
        Policy::new(&self.lists, &resolve)
    }

    /// Judges a call such as `Read a.txt`, `Bash ls`, `Outside git push` or `Agent {"model":"opus"}`.
    pub fn judge(&self, call: &str) -> Verdict {
        let (tool, subject) = call.split_once(' ').unwrap_or((call, ""));
        let script = Script::parse(subject);
        let is_outside = tool == "Outside" || self.mode == PermissionMode::Bypass;
        let mut arguments: Value = serde_json::from_str(subject).unwrap_or_default();
        let operation = match tool {
            "Read" | "Grep" | "Glob" | "ctx_index" => CallOperation::Read(file(subject)),
            "Edit" | "Write" => CallOperation::Write(file(subject), self.confinement),
            "Bash" | "Outside" | "ctx_execute" => CallOperation::Run(self.command(&script, is_outside)),
            "ctx_fetch_and_index" => CallOperation::Fetch(subject),
            "Skill" => CallOperation::Skill(subject),
            "Agent" | "Task" => CallOperation::Delegate,
            "mem_save" => CallOperation::Remember,
            "ctx_purge" => CallOperation::Purge,
            "jq" => CallOperation::Plugin,
            "ReadMcpResource" => CallOperation::Remote { only_reads: true },
            name if name.starts_with("mcp__") => CallOperation::Remote { only_reads: name.contains("get") },
            _ => CallOperation::Internal,
        };
        if tool == "Outside" {
            arguments = json!({ "command": subject, "outside_sandbox": true });
        }
        let tool = if tool == "Outside" { "Bash" } else { tool };
        self.policy().judge(self.mode, &Call { tool, arguments: &arguments, operation })
    }

    fn command<'a>(&'a self, script: &'a Script, is_outside: bool) -> CommandFacts<'a> {
        let is_file = |path: &str| path.contains('.') && !FOLDERS.contains(&path);
        let operands = script.operands.iter().filter(|operand| operand.is_certain || is_file(&operand.path));
        let sandbox = SandboxFacts {
            confinement: self.confinement,
            is_read_only: self.mode == PermissionMode::Plan && self.confinement != Confinement::None,
            exposed_secrets: if self.has_exposed_secret { vec![file(".env").path] } else { Vec::new() },
            has_exposed_restriction: self.has_exposed_restriction,
            exposed_unsaved: if self.has_exposed_unsaved { vec![file("huge.db").path] } else { Vec::new() },
            lacks_checkpoint: self.lacks_checkpoint,
        };
        CommandFacts {
            script,
            files: operands.map(|operand| (operand.usage, file(&operand.path))).collect(),
            needs: &self.needs,
            sandbox: (!is_outside).then_some(sandbox),
        }
    }
}

fn resolve(path: &Path) -> PathBuf {
    let through = |(link, target): &(&str, &str)| Some(Path::new(target).join(path.strip_prefix(link).ok()?));
    LINKS.iter().find_map(through).unwrap_or(path.into()).components().collect()
}

pub fn file(text: &str) -> FileFacts {
    let mut spelled = PathBuf::from(PROJECT);
    for component in Path::new(&text.replacen('~', HOME, 1)).components() {
        match component {
            Component::ParentDir => _ = spelled.pop(),
            Component::CurDir => {}
            other => spelled.push(other),
        }
    }
    let path = resolve(&spelled);
    let place = match &path {
        path if path.starts_with(PROJECT) => Place::Project,
        path if path.starts_with("/usr") => Place::Readable,
        _ => Place::Outside,
    };
    FileFacts {
        is_closed: [".env", ".env.local", "id_rsa", "credentials.json"].iter().any(|name| path.ends_with(name)),
        is_guarded: path.iter().any(|part| part == ".git" || part == ".claude"),
        is_unsaved: path.ends_with("huge.db"),
        place,
        path,
        spelled,
    }
}
