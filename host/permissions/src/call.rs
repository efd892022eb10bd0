//! The facts about a call that a verdict rests on.

use std::path::PathBuf;

use serde_json::Value;

use crate::rule::Rule;
use crate::script::Script;

pub struct Call<'a> {
    pub tool: &'a str,
    /// The arguments as the model gave them, for rules such as `Agent(model:opus)`.
    pub arguments: &'a Value,
    pub operation: CallOperation<'a>,
}

/// What a call would do.
pub enum CallOperation<'a> {
    /// It touches only the conversation's own state.
    Internal,
    /// It writes to what later conversations are told.
    Remember,
    /// It starts a subagent, whose own calls are judged in turn.
    Delegate,
    /// It loads the skill of this name.
    Skill(&'a str),
    /// It deletes stored output.
    Purge,
    /// It runs a tool plugin, whose uses of files are judged in turn.
    Plugin,
    /// It calls an MCP server, which nothing confines. The server may claim that the tool only reads.
    Remote {
        only_reads: bool,
    },
    /// It fetches from a host, which is given with its port unless that is the usual one.
    Fetch(&'a str),
    Read(FileFacts),
    Write(FileFacts, Confinement),
    Run(CommandFacts<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileUse {
    Read,
    Write,
}

#[derive(Clone, Debug)]
pub struct FileFacts {
    /// Where the path really leads.
    pub path: PathBuf,
    /// The absolute path before any link is followed. A restriction holds if it covers either.
    pub spelled: PathBuf,
    pub place: Place,
    /// Whether it is a secret file that git cannot show anyway.
    pub is_closed: bool,
    /// Whether other programs run what it says, as with git's hooks and agents' settings.
    pub is_guarded: bool,
    /// Whether the checkpoint lacks it, so that a change could not be undone.
    pub is_unsaved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// The project or an added folder.
    Project,
    /// The conversation's own `/tmp`.
    Scratch,
    /// The system and the toolchains, which the sandbox shows too.
    Readable,
    Outside,
}

pub struct CommandFacts<'a> {
    pub script: &'a Script,
    /// The files that its words name.
    pub files: Vec<(FileUse, FileFacts)>,
    /// The allow rules that the model asks for, each of which opens a path, a host, a port or a variable.
    pub needs: &'a [Rule],
    /// This is `None` for a command that is to run outside the sandbox.
    pub sandbox: Option<SandboxFacts>,
}

/// How much of the sandbox this machine gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Confinement {
    Full,
    /// Commands are kept inside the project, but no path within it can be guarded.
    Partial,
    None,
}

#[derive(Clone, Debug)]
pub struct SandboxFacts {
    pub confinement: Confinement,
    /// Whether the command is to run with the project read-only.
    pub is_read_only: bool,
    /// The closed files that the sandbox cannot hide here.
    pub exposed_secrets: Vec<PathBuf>,
    /// Whether a rule restricts a file that the sandbox cannot guard here.
    pub has_exposed_restriction: bool,
    /// The files that the checkpoint lacks and that the sandbox cannot guard here.
    pub exposed_unsaved: Vec<PathBuf>,
    /// Whether no change at all could be undone.
    pub lacks_checkpoint: bool,
}
