//! `/help`.

use anyhow::Result;
use clap::{Args, CommandFactory};
use context_language::{Context as _, Message, Phrase, message, phrase, tr};

use super::{Context, Slash, TextTable, View, translated, with_translated_help};
use crate::conversation::text::shorten;

/// For the names of the user's commands and skills. Completion has them all.
const OWN_CHARACTERS: usize = 130;

const GROUPS: [(Phrase, &str); 8] = [
    (phrase!("Conversation"), "clear resume conversations fork compact handoff export detach exit"),
    (phrase!("Changes"), "plan diff review undo rewind redo jobs"),
    (phrase!("Accounts"), "provider profile model login logout status limits usage cost"),
    (phrase!("Knowledge"), "init skills memory notes context ctx"),
    (phrase!("Teams"), "orchestrate run team team-auto agent workspace policy"),
    (phrase!("Extensions"), "mcp plugin import telegram whatsapp bridge"),
    (phrase!("Settings"), "config permissions trust"),
    (phrase!("Trouble"), "help doctor bug"),
];

const INPUT: [(Phrase, Phrase); 2] = [
    (phrase!("@path"), phrase!("Attach a file, image or folder listing")),
    (phrase!("!command"), phrase!("Run a command yourself; the model sees its output")),
];

const KEYS: [(&str, Phrase); 14] = [
    ("Enter", phrase!("Send. While the agent works, steer it at its next step")),
    ("Tab", phrase!("Complete. While the agent works, queue a follow-up")),
    ("Shift-Enter", phrase!("New line (also Alt-Enter, Ctrl-J, or \\ then Enter)")),
    ("Ctrl-V", phrase!("Paste a picture. You can also drag its file here")),
    ("Esc", phrase!("Interrupt, keeping what was done")),
    ("Ctrl-C", phrase!("Clear the draft, then interrupt, then exit")),
    ("Shift-Tab", phrase!("Change the permission mode: default, ask, plan")),
    ("Up", phrase!("Take back what is queued, or recall an earlier prompt")),
    ("Ctrl-B", phrase!("Send the running command to the background; /jobs lists those")),
    ("Ctrl-R", phrase!("Search earlier prompts")),
    ("Ctrl-G", phrase!("Edit the draft in $EDITOR")),
    ("Ctrl-O", phrase!("Show the last tool result in full; again for the one before")),
    ("Ctrl-_", phrase!("Undo in the draft")),
    ("Ctrl-Z", phrase!("Suspend")),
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

fn input_rows() -> [[String; 2]; INPUT.len()] {
    INPUT.map(|(form, effect)| [form.shown(), effect.shown()])
}

impl Help {
    pub fn run(self, context: &Context) -> Result<View> {
        match self.command.as_deref().map(|name| name.trim_start_matches('/')) {
            None => Ok(overview(context)),
            Some("keys") => {
                Ok(list(input_rows().into_iter().chain(KEYS.map(|(key, effect)| [key.into(), effect.shown()]))))
            }
            Some("all") => Ok(every_command(context)),
            Some(name) => {
                let all = Slash::command();
                let command = all
                    .find_subcommand(name)
                    .with_context(|| message!("there is no command /{name}. /help lists them all"))?;
                Ok(View::text(
                    with_translated_help(command.clone().bin_name(format!("/{name}")).disable_help_flag(true))
                        .render_help()
                        .to_string(),
                ))
            }
        }
    }
}

fn overview(context: &Context) -> View {
    let with_slashes =
        |names: &mut dyn Iterator<Item = &str>| names.map(|name| format!("/{name}")).collect::<Vec<_>>().join(" ");
    let mut rows = Vec::from(GROUPS.map(|(group, names)| [group.shown(), with_slashes(&mut names.split(' '))]));
    let prompts = context.engine.library().prompts();
    if !prompts.items.is_empty() {
        let names = with_slashes(&mut prompts.items.iter().map(|prompt| prompt.name.as_str()));
        rows.push([tr!("Your own"), shorten(&names, OWN_CHARACTERS).into()]);
    }
    rows.push(Default::default());
    rows.extend(input_rows());
    rows.push([tr!("/help NAME"), tr!("Explain one command. /help all says what each does")]);
    rows.push(["/help keys".into(), tr!("Show the keys. Esc interrupts, and Shift-Tab changes the mode")]);
    list(rows).and(View::warnings(prompts.faults.iter().map(Message::shown).collect()))
}

fn every_command(context: &Context) -> View {
    let all = Slash::command();
    let about = |command: &clap::Command| translated(command.get_about());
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
