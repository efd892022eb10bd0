//! The shell that runs commands: Git Bash if it is there, or else PowerShell.

use std::env;
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use context_language::message;

/// The second is Claude Code's name for the same setting.
const BASH_VARIABLES: [&str; 2] = ["CONTEXT_GIT_BASH", "CLAUDE_CODE_GIT_BASH_PATH"];
/// Each shell has its own way to split a command line. A variable reaches either one unchanged.
const SCRIPT_VARIABLE: &str = "CONTEXT_SCRIPT";

static BASH: LazyLock<Option<PathBuf>> = LazyLock::new(find_git_bash);

/// The `bash` on `PATH` is most often the one that starts WSL, so it is looked for beside git.
fn find_git_bash() -> Option<PathBuf> {
    if let Some(chosen) = BASH_VARIABLES.into_iter().filter_map(env::var_os).find(|path| !path.is_empty()) {
        return Some(chosen.into());
    }
    let git = which::which("git").unwrap_or_default();
    // It is `cmd\git.exe` or `mingw64\bin\git.exe` in Git's folder.
    let beside_git = git.ancestors().skip(2).take(2).map(PathBuf::from);
    let usual = env::var_os("ProgramFiles").map(|programs| PathBuf::from(programs).join("Git"));
    beside_git.chain(usual).map(|folder| folder.join(r"bin\bash.exe")).find(|bash| bash.is_absolute() && bash.is_file())
}

pub fn is_bash() -> bool {
    BASH.is_some()
}

pub fn description() -> Option<&'static str> {
    Some(if is_bash() {
        "The Bash tool runs Git Bash. Write paths as C:/folder/file."
    } else {
        "The Bash tool runs PowerShell here, so write its commands in PowerShell."
    })
}

pub fn command(script: &str) -> io::Result<Command> {
    let mut command = match &*BASH {
        Some(bash) => {
            let mut bash = Command::new(bash);
            bash.args(["-c", &format!("eval \"${SCRIPT_VARIABLE}\"")]).env(SCRIPT_VARIABLE, script);
            bash
        }
        None => powershell(script)?,
    };
    if super::launcher::has_detached() {
        super::processes::start_apart(&mut command);
    }
    command.env("NoDefaultCurrentDirectoryInExePath", "1");
    Ok(command)
}

fn powershell(script: &str) -> io::Result<Command> {
    let Some(program) = ["pwsh", "powershell"].into_iter().find_map(|name| which::which(name).ok()) else {
        return Err(io::Error::other(message!("neither Git Bash nor PowerShell was found. Install Git for Windows")));
    };
    let mut powershell = Command::new(program);
    // Without the policy, Windows PowerShell would refuse the scripts by which npm and others are started.
    powershell.args(["-NoProfile", "-NonInteractive", "-ExecutionPolicy", "RemoteSigned", "-Command"]);
    // By itself, it would turn every failure's exit code into 1. A script that cannot run ends as it would in bash.
    powershell.arg(format!(
        "try {{ Invoke-Expression $env:{SCRIPT_VARIABLE} }} catch {{ [Console]::Error.WriteLine($_); exit 127 }}; \
         exit $LASTEXITCODE"
    ));
    powershell.env(SCRIPT_VARIABLE, script);
    Ok(powershell)
}
