//! Which commands a phone may give. Those that widen rights, take a key or need a screen stay in the terminal.

use anyhow::Result;
use clap::CommandFactory;
use context_language::{Context as _, ensure, phrase, tr};

use super::{Command, Context, Slash, View};
use crate::conversation::text;

/// How much of a command is open to phones.
enum Reach {
    Whole,
    /// The command alone, and these actions.
    Only(&'static str),
}

const ON_PHONES: [(&str, Reach); 29] = [
    ("status", Reach::Whole),
    ("clear", Reach::Whole),
    ("resume", Reach::Whole),
    ("conversations", Reach::Only("")),
    ("fork", Reach::Whole),
    ("compact", Reach::Whole),
    ("handoff", Reach::Whole),
    ("diff", Reach::Whole),
    ("review", Reach::Whole),
    ("undo", Reach::Whole),
    ("rewind", Reach::Whole),
    ("redo", Reach::Whole),
    ("jobs", Reach::Whole),
    ("provider", Reach::Whole),
    ("profile", Reach::Only("list current use")),
    ("model", Reach::Whole),
    ("limits", Reach::Whole),
    ("usage", Reach::Whole),
    ("cost", Reach::Whole),
    ("init", Reach::Whole),
    ("skills", Reach::Only("list search")),
    ("memory", Reach::Only("list search show")),
    ("notes", Reach::Whole),
    ("context", Reach::Whole),
    ("orchestrate", Reach::Whole),
    (
        "run",
        Reach::Only(
            "list show messages tasks task domain diff tell resume retry apply cancel cancel-task reassign optimize \
             assign fallback explain",
        ),
    ),
    ("team", Reach::Only("list show")),
    ("agent", Reach::Only("list show")),
    ("policy", Reach::Only("list show")),
];

fn reach_of(name: &str) -> Option<&'static Reach> {
    let all = Slash::command();
    let command = all.find_subcommand(name.trim_start_matches('/').to_lowercase())?;
    ON_PHONES.iter().find(|(name, _)| *name == command.get_name()).map(|(_, reach)| reach)
}

impl Slash {
    pub fn run_for_phone(line: &str, context: &Context) -> Result<View> {
        match Slash::read_from_phone(line)? {
            Slash::Help(help) if help.command.as_deref().and_then(reach_of).is_none() => Ok(overview()),
            slash => slash.run(context),
        }
    }

    fn read_from_phone(line: &str) -> Result<Slash> {
        let refusal = phrase!("that is for the terminal only. /help lists what a phone can do");
        // These are found just as `read` finds them, or the check would be of other words than those that run.
        let bare = line.trim().trim_start_matches('/');
        let name = bare.split_whitespace().next().unwrap_or_default();
        let action = text::words(bare).into_iter().nth(1);
        if name.is_empty() || ["help", "ayuda"].contains(&name.to_lowercase().as_str()) {
            return Slash::read(line);
        }
        if let Reach::Only(actions) = reach_of(name).with_context(|| refusal)? {
            ensure!(action.is_none_or(|action| actions.split(' ').any(|open| open == action)), refusal);
        }
        let slash = Slash::read(line)?;
        // The profile's key would go to that address.
        ensure!(!matches!(&slash, Slash::Shared(Command::Provider(provider)) if provider.may_set_address()), refusal);
        Ok(slash)
    }
}

fn overview() -> View {
    let names: Vec<_> = ON_PHONES.iter().map(|(name, _)| format!("/{name}")).collect();
    View::text(tr!(
        "Write a prompt, or send a photo or a document. /stop interrupts the work.\n\n{}\n\n/help NAME explains one. The other \
         commands are for the terminal only.",
        names.join(" ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_open_command_and_action_exists() {
        let mut all = Slash::command();
        all.build();
        for (name, reach) in &ON_PHONES {
            let command = all.find_subcommand(name).unwrap();
            if let Reach::Only(actions) = reach {
                assert!(actions.split_whitespace().all(|action| command.find_subcommand(action).is_some()), "{name}");
            }
        }
    }

    #[test]
    fn no_fuzzed_line_widens_rights() {
        let samples = [
            "/provider a profile b",
            "/provider a https://b.example",
            "/permissions allow Bash",
            "/profile header a b c d",
            "/team test t make",
            "/trust --yes",
            "//login",
            "/plan --go",
            "/ exit",
            "/profile\u{a0}list header a b c d",
        ];
        crate::mutation::check_spoiled(&samples, 500, |line| match Slash::read_from_phone(&line) {
            Ok(Slash::Shared(Command::Provider(_))) => assert!(!line.contains(" a https"), "{line:?}"),
            Ok(Slash::Shared(Command::Profile(_) | Command::Team(_))) => {
                assert!(!line.contains(" header a") && !line.contains(" test t"), "{line:?}")
            }
            Ok(Slash::Help(_)) | Err(_) => {}
            Ok(_) => panic!("{line:?} would run"),
        });
    }
}
