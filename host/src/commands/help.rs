//! `/help`.

use anyhow::{Context as _, Result};
use clap::{Args, CommandFactory};

use super::{Context, Slash, TextTable, View};
use crate::conversation::text::shorten;

/// For the names of the user's commands and skills. Completion has them all.
const OWN_CHARACTERS: usize = 130;

const GROUPS: [(&str, &str); 8] = [
    ("Conversation", "clear resume conversations fork compact handoff export detach exit"),
    ("Changes", "plan diff review undo rewind redo jobs"),
    ("Accounts", "provider profile model login logout status limits usage cost"),
    ("Knowledge", "init skills memory notes context ctx"),
    ("Teams", "orchestrate run team team-auto agent workspace policy"),
    ("Extensions", "mcp plugin import telegram whatsapp bridge"),
    ("Settings", "config permissions trust"),
    ("Trouble", "help doctor bug"),
];

const INPUT: [(&str, &str); 2] = [
    ("@path", "Attach a file, image or folder listing"),
    ("!command", "Run a command yourself; the model sees its output"),
];

const KEYS: [(&str, &str); 14] = [
    ("Enter", "Send. While the agent works, steer it at its next step"),
    ("Tab", "Complete. While the agent works, queue a follow-up"),
    ("Shift-Enter", "New line (also Alt-Enter, Ctrl-J, or \\ then Enter)"),
    ("Ctrl-V", "Paste a picture. You can also drag its file here"),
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
    /// The command to explain, or keys, or all
    #[arg(value_name = "COMMAND")]
    pub command: Option<String>,
}

fn list(rows: impl IntoIterator<Item = [String; 2]>) -> View {
    View::table(TextTable { headings: Vec::new(), rows: rows.into_iter().map(Into::into).collect() })
}

impl Help {
    pub fn run(self, context: &Context) -> Result<View> {
        match self.command.as_deref().map(|name| name.trim_start_matches('/')) {
            None => Ok(overview(context)),
            Some("keys") => {
                Ok(list(INPUT.iter().chain(&KEYS).map(|(key, effect)| [key, effect].map(ToString::to_string))))
            }
            Some("all") => Ok(every_command(context)),
            Some(name) => {
                let all = Slash::command();
                let command = all
                    .find_subcommand(name)
                    .with_context(|| format!("there is no command /{name}. /help lists them all"))?;
                Ok(View::text(
                    command.clone().bin_name(format!("/{name}")).disable_help_flag(true).render_help().to_string(),
                ))
            }
        }
    }
}

fn overview(context: &Context) -> View {
    let with_slashes =
        |names: &mut dyn Iterator<Item = &str>| names.map(|name| format!("/{name}")).collect::<Vec<_>>().join(" ");
    let mut rows = Vec::from(GROUPS.map(|(group, names)| [group.into(), with_slashes(&mut names.split(' '))]));
    let prompts = context.engine.library().prompts();
    if !prompts.items.is_empty() {
        let names = with_slashes(&mut prompts.items.iter().map(|prompt| prompt.name.as_str()));
        rows.push(["Your own".into(), shorten(&names, OWN_CHARACTERS).into()]);
    }
    rows.push(Default::default());
    rows.extend(INPUT.map(|(key, effect)| [key.into(), effect.into()]));
    rows.push(["/help NAME".into(), "Explain one command. /help all says what each does".into()]);
    rows.push(["/help keys".into(), "Show the keys. Esc interrupts, and Shift-Tab changes the mode".into()]);
    list(rows).and(View::warnings(prompts.faults))
}

fn every_command(context: &Context) -> View {
    let all = Slash::command();
    let about = |command: &clap::Command| command.get_about().map(ToString::to_string).unwrap_or_default();
    let commands = all.get_subcommands().map(|command| [format!("/{}", command.get_name()), about(command)]);
    let prompts = context.engine.library().prompts().items;
    list(
        commands.chain(
            prompts.iter().map(|prompt| [format!("/{}", prompt.name), shorten(&prompt.description, 100).into()]),
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_one_group() {
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.split(' ')).collect();
        let all = Slash::command();
        let mut names: Vec<_> = all.get_subcommands().map(|command| command.get_name()).collect();
        grouped.sort_unstable();
        names.sort_unstable();
        assert_eq!(grouped, names);
    }
}
