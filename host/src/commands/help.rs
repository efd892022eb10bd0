//! `/help`.

use anyhow::{Context as _, Result};
use clap::{Args, CommandFactory};

use super::{Context, Slash, TextTable, View};
use crate::conversation::text::shorten;

/// Of the user's commands and skills. Completion has them all.
const MOST_OWN: usize = 30;

const INPUT: [(&str, &str); 2] = [
    ("@path", "Attach a file, image or folder listing"),
    ("!command", "Run a command yourself; the model sees its output"),
];

const KEYS: [(&str, &str); 13] = [
    ("Enter", "Send. While the agent works, steer it at its next step"),
    ("Tab", "Complete. While the agent works, queue a follow-up"),
    ("Alt-Enter", "New line (also Ctrl-J, or \\ then Enter)"),
    ("Esc", "Interrupt, keeping what was done"),
    ("Ctrl-C", "Clear the draft, then interrupt, then exit"),
    ("Shift-Tab", "Change the permission mode: default, ask, plan"),
    ("Up", "Take back what is queued, or recall an earlier prompt"),
    ("Ctrl-B", "Send the running command to the background; /jobs lists those"),
    ("Ctrl-R", "Search earlier prompts"),
    ("Ctrl-G", "Edit the draft in $EDITOR"),
    ("Ctrl-O", "Show the last tool result in full; again for the one before"),
    ("Ctrl-_", "Undo in the draft"),
    ("Ctrl-Z", "Suspend"),
];

#[derive(Args)]
pub struct Help {
    /// The command to explain
    #[arg(value_name = "COMMAND")]
    pub command: Option<String>,
}

impl Help {
    pub fn run(self, context: &Context) -> Result<View> {
        let all = Slash::command();
        if let Some(name) = self.command.as_deref().map(|name| name.trim_start_matches('/')) {
            let command = all
                .find_subcommand(name)
                .with_context(|| format!("there is no command /{name}. /help lists them all"))?;
            return Ok(View::text(
                command.clone().bin_name(format!("/{name}")).disable_help_flag(true).render_help().to_string(),
            ));
        }
        let about = |command: &clap::Command| command.get_about().map(ToString::to_string).unwrap_or_default();
        let commands = all.get_subcommands().map(|command| vec![format!("/{}", command.get_name()), about(command)]);
        let prompts = context.engine.library().prompts();
        let own = prompts
            .items
            .iter()
            .take(MOST_OWN)
            .map(|prompt| vec![format!("/{}", prompt.name), shorten(&prompt.description, 100).into()]);
        let keys = if context.can_ask { &KEYS[..] } else { &[] };
        let rows = commands
            .chain(own)
            .chain([Vec::new()])
            .chain(INPUT.iter().chain(keys).map(|&(key, effect)| vec![key.into(), effect.into()]));
        Ok(View::table(TextTable { headings: Vec::new(), rows: rows.collect() }).and(View::warnings(prompts.faults)))
    }
}
