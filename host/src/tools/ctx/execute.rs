//! `ctx_execute`, `ctx_execute_file` and `ctx_batch_execute`. Each is a shell command, and is judged and confined as one.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::search::{self, DEFAULT_LIMIT};
use crate::access::{Access, ShellCommand};
use crate::conversation::text::count;
use crate::sandbox::Tier;
use crate::store::outputs::{Matching, StoredOutput};
use crate::sys;
use crate::tools::stored::Handle;
use crate::tools::{self, Action, Builtin, Workspace, bash};
use crate::window::OutputOrigin;

const MOST_COMMANDS: usize = 20;

pub struct Language {
    pub names: &'static [&'static str],
    program: &'static str,
    /// What follows the program, before the code.
    flag: &'static str,
    /// Sets `FILE_CONTENT` from the file named in `FILE_PATH`.
    prelude: &'static str,
}

impl Language {
    pub fn is_installed(&self) -> bool {
        self.flag.is_empty() || which::which(self.program).is_ok()
    }
}

const NODE_PRELUDE: &str = "const FILE_CONTENT = require('fs').readFileSync(process.env.FILE_PATH, 'utf8');";
pub const LANGUAGES: [Language; 9] = [
    Language {
        names: &["shell", "bash", "sh"],
        program: "bash",
        flag: "",
        prelude: "FILE_CONTENT=$(<\"$FILE_PATH\")\n",
    },
    Language {
        names: &["python", "python3", "py"],
        program: "python3",
        flag: "-c",
        prelude: "import os; FILE_CONTENT = open(os.environ['FILE_PATH'], errors='replace').read()\n",
    },
    Language { names: &["javascript", "js", "node"], program: "node", flag: "-e", prelude: NODE_PRELUDE },
    Language { names: &["typescript", "ts"], program: "bun", flag: "-e", prelude: NODE_PRELUDE },
    Language { names: &["ruby"], program: "ruby", flag: "-e", prelude: "FILE_CONTENT = File.read(ENV['FILE_PATH']);" },
    Language {
        names: &["perl"],
        program: "perl",
        flag: "-e",
        prelude: "my $FILE_CONTENT = do { local (@ARGV, $/) = $ENV{FILE_PATH}; <> };",
    },
    Language {
        names: &["php"],
        program: "php",
        flag: "-r",
        prelude: "$FILE_CONTENT = file_get_contents(getenv('FILE_PATH'));",
    },
    Language {
        names: &["lua"],
        program: "lua",
        flag: "-e",
        prelude: "FILE_CONTENT = io.open(os.getenv('FILE_PATH')):read('a');",
    },
    Language {
        names: &["r"],
        program: "Rscript",
        flag: "-e",
        prelude: "FILE_CONTENT <- paste(readLines(Sys.getenv('FILE_PATH')), collapse='\\n');",
    },
];

pub const SCRIPT: Builtin<ScriptArguments> = Builtin {
    name: "ctx_execute",
    description: "Run a script in Bash's sandbox, to compute an answer from much data. Only its stdout returns.",
    schema: r#"{"type":"object","properties":{
        "language":{"enum":["shell","python","javascript","typescript","ruby","perl","php","lua","r"]},
        "code":{"type":"string"},
        "intent":{"type":"string","description":"words to look for if the output is long"},
        "timeout":{"type":"integer"}
    },"required":["language","code"]}"#,
    unlisted: "{}",
    prepare: script,
};

pub const OVER_FILE: Builtin<ScriptArguments> = Builtin {
    name: "ctx_execute_file",
    description: "As ctx_execute, with the text of a file in the variable FILE_CONTENT.",
    schema: r#"{"type":"object","properties":{"path":{"type":"string"},"language":{"type":"string"},"code":{"type":"string"}},"required":["path","language","code"]}"#,
    unlisted: "{}",
    prepare: script,
};

pub const BATCH: Builtin<Batch> = Builtin {
    name: "ctx_batch_execute",
    description: "Run several commands in turn, store their output, and answer queries from it, in one step.",
    schema: r#"{"type":"object","properties":{
        "commands":{"type":"array","items":{"type":"object","properties":{"label":{"type":"string"},"command":{"type":"string"}}}},
        "queries":{"type":"array","items":{"type":"string"}},
        "timeout":{"type":"integer"}
    },"required":["commands"]}"#,
    unlisted: "{}",
    prepare: batch,
};

#[derive(Deserialize)]
pub struct ScriptArguments {
    language: String,
    code: String,
    path: Option<String>,
    intent: Option<String>,
    timeout: Option<u64>,
}

#[derive(Deserialize)]
pub struct Batch {
    commands: Vec<Labelled>,
    #[serde(default)]
    queries: Vec<String>,
    timeout: Option<u64>,
}

#[derive(Deserialize)]
struct Labelled {
    label: Option<String>,
    command: String,
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r#"'"'"'"#))
}

fn script(
    ScriptArguments { language, code, path, intent, timeout }: ScriptArguments,
    workspace: Arc<Workspace>,
) -> Result<Action> {
    let known = LANGUAGES.iter().find(|known| known.names.contains(&language.to_lowercase().as_str()));
    let known = known.with_context(|| {
        format!("The languages are: {}. For another, use Bash.", LANGUAGES.map(|known| known.names[0]).join(", "))
    })?;
    // Without Node, or with nothing to confine it, the plugin serves. It alone can read stored output.
    let needs_plugin = || {
        !known.is_installed()
            || workspace.shell.protection().tier == Tier::Off
            || path.as_deref().and_then(Handle::parse).is_some()
    };
    if known.program == "node" && needs_plugin() {
        let plugin = tools::find("javascript", &workspace.services).context("Node is not installed.")?;
        return plugin.prepare(&serde_json::json!({ "code": code, "path": path }).to_string(), workspace);
    }
    let path = path.map(|path| workspace.folder().locate_checked(&path)).transpose()?.map(|target| target.path);
    ensure!(
        path.iter().all(|path| workspace.permissions.may_read(path) && path.is_file()),
        "path must be a file of the project that holds no secrets, and that no rule restricts."
    );
    let code = if path.is_some() { format!("{}{code}", known.prelude) } else { code };
    let command =
        if known.flag.is_empty() { code } else { format!("{} {} {}", known.program, known.flag, quoted(&code)) };
    let command =
        path.iter().map(|path| format!("export FILE_PATH={}\n", quoted(&path.to_string_lossy()))).collect::<String>()
            + &command;
    let judged = judged(&command, &workspace)?;
    // Standard error is wanted only when it explains a failure.
    let quiet = format!(
        "{{ said=$( (eval {}) 2>&1 >&3 | tail -c 4000; exit ${{PIPESTATUS[0]}}); }} 3>&1 || {{ status=$?; echo \"$said\"; exit $status; }}",
        quoted(&command)
    );
    let origin = OutputOrigin {
        tool: "ctx_execute",
        label: command.clone(),
        intent: intent.unwrap_or_default(),
        ..OutputOrigin::default()
    };
    let arguments = bash::Arguments { command: quiet, timeout, ..Default::default() };
    Ok(Action::new(command, Access::Run(judged.clone()), async move |cancel| {
        bash::run(arguments, &judged, &workspace, cancel).await?.admitted(&workspace, origin).await
    }))
}

fn judged(script: &str, workspace: &Workspace) -> Result<Arc<ShellCommand>> {
    ensure!(sys::shell::is_bash(), "This tool needs Git Bash, which is not installed. Use the Bash tool.");
    Ok(Arc::new(bash::judged(script, false, workspace)))
}

/// They run as one script, which is exactly what rules have judged.
fn batch(Batch { commands, queries, timeout }: Batch, workspace: Arc<Workspace>) -> Result<Action> {
    ensure!((1..=MOST_COMMANDS).contains(&commands.len()), "Give 1 to {MOST_COMMANDS} commands.");
    let part = |Labelled { label, command }: &Labelled| {
        let label = label.as_ref().unwrap_or(command).replace('\n', " ");
        format!(
            "echo {}\n({command}\n) || echo {} $?",
            quoted(&format!("## {label}")),
            quoted(&format!("## {label} failed with exit code"))
        )
    };
    let command = commands.iter().map(part).collect::<Vec<_>>().join("\n");
    let judged = judged(&command, &workspace)?;
    let label = commands.iter().map(|each| each.command.as_str()).collect::<Vec<_>>().join("; ");
    let arguments = bash::Arguments { command: command.clone(), timeout, ..Default::default() };
    Ok(Action::new(command, Access::Run(judged.clone()), async move |cancel| {
        let mut ran = bash::run(arguments, &judged, &workspace, cancel).await?;
        if queries.is_empty() {
            return ran
                .admitted(&workspace, OutputOrigin { tool: "ctx_batch_execute", label, ..OutputOrigin::default() })
                .await;
        }
        let output = std::mem::take(&mut ran.output);
        let answer = move || {
            let about = StoredOutput { kind: "ctx_batch_execute".into(), label, ..StoredOutput::default() };
            let source = workspace.reducer.index(about, output)?;
            let output = workspace.reducer.outputs.text_from(source.id, 1, usize::MAX)?.1;
            let marks = (1..).zip(output.lines()).filter(|(_, line)| line.starts_with("## ")).take(MOST_COMMANDS * 2);
            let marks: String = marks.map(|(number, line): (u32, _)| format!("{number}:{line}\n")).collect();
            let heading = format!("[{} in {}]\n{marks}", count(source.lines as usize, "line"), source.handle());
            drop(output);
            search::answer(&queries, &[source], Matching::Words, DEFAULT_LIMIT, &workspace)
                .map(|found| heading + &found)
        };
        Ok(ran.showing(tokio::task::spawn_blocking(answer).await??))
    }))
}
