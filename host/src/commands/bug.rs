//! `/bug`. The report holds the shape of a conversation but none of its words, and goes nowhere.

use std::env;
use std::path::Path;

use anyhow::Result;
use clap::Args;
use context_language::{Context as _, message, tr};
use serde_json::json;

use super::export::fenced;
use super::{Context, View};
use crate::config::variable;
use crate::conversation::{Block, Message};
use crate::log;
use crate::project::files;

const LATEST_MESSAGES: usize = 40;
const LATEST_LOG_LINES: usize = 200;

#[derive(Args)]
pub struct Bug {
    /// What went wrong
    #[arg(trailing_var_arg = true)]
    description: Vec<String>,
}

impl Bug {
    pub fn run(self, context: &Context) -> Result<View> {
        let engine = context.engine;
        let terminal = ["TERM", "TERM_PROGRAM", "LANG"].into_iter().filter_map(variable).collect::<Vec<_>>().join(", ");
        let mut sections = vec![
            format!("# Bug report\n\n{}", self.description.join(" ")),
            format!(
                "Context Code {} on {} {}; {terminal}",
                env!("CARGO_PKG_VERSION"),
                crate::sys::NAME,
                env::consts::ARCH
            ),
            format!("## Settings\n\n{}", fenced("json", &format!("{:#}", json!(engine.host.settings())))),
            format!("## Errors shown\n\n{}", fenced("text", &context.errors.join("\n"))),
        ];
        if let Ok(summary) = context.conversation(None) {
            let messages = engine.host.store.messages_of(&summary)?;
            let latest = messages.iter().enumerate().skip(messages.len().saturating_sub(LATEST_MESSAGES));
            let shapes: Vec<_> = latest.map(|(position, message)| format!("{position} {}", shape(message))).collect();
            sections.push(format!(
                "## Conversation with {} {}\n\n{}",
                summary.route.provider,
                summary.route.model,
                fenced("text", &shapes.join("\n"))
            ));
        }
        sections.push(end_of_log(&engine.host.config.logs()));
        let name = format!("bug-reports/{}.md", jiff::Timestamp::now().strftime("%F-%H%M%S%.3f"));
        let path = engine.host.config.path().join(name);
        engine.permissions.survey();
        let report = redact(
            engine.permissions.masker().mask(&(sections.join("\n\n") + "\n")).into(),
            &engine.project.root().to_string_lossy(),
        );
        files::write(&path, report.as_bytes()).with_context(|| message!("cannot write {}", path.display()))?;
        Ok(View::text(tr!("Wrote {}\nNothing was sent. Read it before you share it.", path.display())))
    }
}

fn end_of_log(folder: &Path) -> String {
    log::flush();
    let Some(path) = log::logs_in(folder).pop() else {
        return "## Log\n\nThere is none. To get one, start with --debug and make the problem happen again.".into();
    };
    let text = String::from_utf8_lossy(&files::read(&path).unwrap_or_default()).into_owned();
    let lines: Vec<_> = text.lines().collect();
    let latest = &lines[lines.len().saturating_sub(LATEST_LOG_LINES)..];
    format!("## The end of the latest log\n\n{}", fenced("text", &latest.join("\n")))
}

fn shape(message: &Message) -> String {
    let blocks = message.blocks.iter().map(|block| match block {
        Block::Text { text, .. } => format!("text of {} bytes", text.len()),
        Block::Attachment(attachment) => format!("attachment of {} bytes", attachment.bytes()),
        Block::Thinking { text, .. } => format!("thinking of {} bytes", text.len()),
        Block::Image(image) => image.media_type.clone(),
        Block::ToolCall(call) => format!("call to {}", call.name),
        Block::ToolResult(result) => {
            format!("{} of {} bytes", if result.is_error() { "error" } else { "result" }, result.text.len())
        }
    });
    format!("{:?}: {}", message.role, blocks.collect::<Vec<_>>().join(", "))
}

/// Removes the paths that name the user and their project.
fn redact(report: String, project: &str) -> String {
    let home = env::home_dir().unwrap_or_default().to_string_lossy().into_owned();
    let paths = [(project.to_owned(), "[project]"), (home, "~")].into_iter().filter(|(path, _)| path.len() > 1);
    paths.fold(report, |report, (private, mask)| report.replace(&private, mask))
}
