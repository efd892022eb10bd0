//! What a call declares that it will do, before it does it.

use std::path::Path;
use std::sync::Arc;

use context_permissions::{FileUse, GitWork, Rule, Script};

use crate::config::expand_home;
use crate::project::{Project, Target};
use crate::sys;

/// How many of a script's words are looked up on the disk, and how many files one of its globs may stand for.
const MOST_NAMED_FILES: usize = 2000;

#[derive(Clone)]
pub enum Access {
    /// It touches only the conversation's own state.
    Internal,
    /// It writes to what later conversations are told.
    Remember,
    /// It starts a subagent, whose own calls are judged in turn.
    Delegate,
    /// It loads the skill of this name.
    Skill(String),
    /// It deletes stored output.
    Purge,
    /// It runs a tool plugin, whose uses of files are judged in turn.
    Plugin {
        writes: bool,
    },
    /// It calls an MCP server, which nothing confines. The server may claim that the tool only reads.
    Remote {
        only_reads: bool,
    },
    /// It fetches from a host, which is given with its port unless that is the usual one.
    Fetch(String),
    /// It changes several files, each of which is judged as a part of its own.
    InParts,
    Read(Target),
    Write(Target),
    Run(Arc<ShellCommand>),
}

impl Access {
    pub fn may_change(&self) -> bool {
        match self {
            Access::Write(_) | Access::InParts | Access::Delegate => true,
            Access::Plugin { writes } => *writes,
            Access::Remote { only_reads } => !only_reads,
            Access::Run(command) => command.may_change(),
            _ => false,
        }
    }
}

pub struct ShellCommand {
    pub script: Script,
    pub is_confined: bool,
    /// Whether it runs in a sandbox where the project is read-only.
    pub is_read_only: bool,
    pub git_work: GitWork,
    /// The allow rules that the model asks for along with it.
    pub needs: Vec<Rule>,
    /// The model's own words for why it runs this.
    pub purpose: Option<String>,
    /// The files that it names. If it is allowed to run, they are open to it.
    pub files: Vec<(FileUse, Target)>,
}

impl ShellCommand {
    /// The room that git gets in the sandbox lasts only while a call waits for it.
    pub fn needs_foreground(&self) -> bool {
        self.is_confined && self.git_work.moves_tree()
    }

    pub fn may_change(&self) -> bool {
        !self.is_read_only && !self.script.only_reads()
    }

    /// `folder` is where it will start.
    pub fn new(source: &str, is_confined: bool, folder: &Path, project: &Project) -> ShellCommand {
        let mut script = if sys::shell::is_bash() { Script::parse(source) } else { Script::parse_powershell(source) };
        let mut files = Vec::new();
        let mut is_understood = true;
        let mut seen = std::collections::HashSet::new();
        for operand in script.operands.iter().filter(|operand| seen.insert(*operand)) {
            let path = folder.join(expand_home(&operand.path));
            let text = path.to_string_lossy();
            // A word such as `test:unit` or a URL is no file, unless it stands where only a file can.
            let is_special = sys::is_special_name(&path) || sys::network_share(&path).is_some();
            if is_special && project.start_folder().locate_checked(&text).is_err() {
                is_understood &= !operand.is_certain;
                // A stream is judged as the file that has it.
                if operand.is_certain {
                    files.extend(sys::local_file_behind(&path).map(|file| (operand.usage, project.locate(&file))));
                }
                continue;
            }
            if operand.is_certain || path.is_file() {
                files.push((operand.usage, project.locate(&text)));
            }
            // In the sandbox, a glob that takes in a restricted file meets its guard. Outside there is only this check.
            if !is_confined && operand.path.contains(['*', '?', '[']) && files.len() < MOST_NAMED_FILES {
                let matches = expand_glob(&operand.path, folder).filter(|path| path.is_file()).take(MOST_NAMED_FILES);
                files.extend(matches.map(|path| (operand.usage, project.locate(&path.to_string_lossy()))));
            }
        }
        for path in script.visited.iter().map(|word| folder.join(expand_home(word))) {
            is_understood &= sys::network_share(&path).is_none()
                || project.start_folder().locate_checked(&path.to_string_lossy()).is_ok();
        }
        if !is_understood {
            script.distrust();
        }
        let git_work = script.git_work();
        ShellCommand { script, is_confined, is_read_only: false, git_work, needs: Vec::new(), purpose: None, files }
    }
}

fn expand_glob(pattern: &str, folder: &Path) -> impl Iterator<Item = std::path::PathBuf> + use<> {
    // To bash, two stars mean no more than one.
    let pattern =
        Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(expand_home(&pattern.replace("**", "*")));
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    glob::glob_with(&pattern.to_string_lossy(), options).into_iter().flatten().flatten()
}
