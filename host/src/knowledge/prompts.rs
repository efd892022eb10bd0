//! Slash commands that stand for a prompt: the user's Markdown files, and skills.

use std::path::Path;

use super::document::{Document, mentions};
use super::{Found, Library, Place, Skill, TurnSettings};
use crate::config::expand_home;
use crate::conversation::text;
use crate::conversation::{Attachment, AttachmentKind};

pub struct Prompt {
    pub name: String,
    pub description: String,
    /// Its body still has the placeholders for arguments.
    template: Attachment,
    source: PromptSource,
}

enum PromptSource {
    /// The text of a file that is the user's own, or that they have approved.
    Command(String),
    Skill(Skill),
}

/// What a slash command adds to the user's words.
#[derive(Default)]
pub struct Expansion {
    pub prompt: Option<Attachment>,
    pub mentions: Vec<String>,
    /// To be run as the model's own commands are, for their output.
    pub commands: Vec<String>,
    pub settings: TurnSettings,
}

fn prompt(name: String, text: &str) -> Prompt {
    let document = Document::parse(text);
    let hint = document.text("argument-hint").map(|hint| format!("{hint} · ")).unwrap_or_default();
    Prompt {
        description: hint + &document.description(),
        template: Attachment::new(AttachmentKind::Command { name: name.clone() }, document.body),
        name,
        source: PromptSource::Command(text.into()),
    }
}

impl Prompt {
    /// The file's text, unless it is a skill's.
    pub(super) fn command_text(&self) -> Option<&str> {
        if let PromptSource::Command(text) = &self.source { Some(text) } else { None }
    }
}

/// `git/commit.md` is `/git:commit`.
fn name_of(relative: &Path) -> Option<String> {
    let parts = relative.iter().map(|part| part.to_str().filter(|part| !part.starts_with('.')));
    Some(parts.collect::<Option<Vec<_>>>()?.join(":").strip_suffix(".md")?.replace(' ', "-"))
}

impl Library {
    /// A project's own come first, but only as the user trusted them.
    pub fn prompts(&self) -> Found<Prompt> {
        let mut found = Found::default();
        if let Ok(own) = self.permissions.trust() {
            found.items.extend(
                own.commands().filter_map(|(relative, text)| {
                    Some(prompt(name_of(relative.as_ref())?, &text.replace("\r\n", "\n")))
                }),
            );
        }
        let own = [self.config.path().join("commands"), expand_home("~/.claude/commands")];
        for Place { folder, owner, prefix } in self.places(&[], own, "commands") {
            let documents = self.documents_in(&folder, owner);
            found.faults.extend(documents.faults);
            for (path, text) in documents.items {
                let name = path.strip_prefix(&folder).ok().and_then(name_of);
                found.items.extend(name.map(|name| prompt(format!("{prefix}{name}"), &text)));
            }
        }
        found.items.extend(self.skills().items.into_iter().filter(|skill| skill.is_for_user).map(|skill| Prompt {
            template: self.open_skill(&skill),
            name: skill.name.clone(),
            description: skill.description.clone(),
            source: PromptSource::Skill(skill),
        }));
        let mut names = std::collections::HashSet::new();
        found.items.retain(|prompt| names.insert(prompt.name.to_lowercase()));
        found
    }

    /// What `line` stands for, if it is such a command.
    pub fn expand(&self, line: &str) -> Option<Expansion> {
        let line = line.strip_prefix('/')?;
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let prompts =
            if name == "init" { vec![prompt(name.into(), include_str!("init.md"))] } else { self.prompts().items };
        let exact = prompts.iter().find(|prompt| prompt.name.eq_ignore_ascii_case(name));
        let chosen = exact.or_else(|| prompts.iter().find(|prompt| prompt.name.rsplit(':').next() == Some(name)))?;
        let template = &self.with_project_folder(chosen.template.body.as_deref().unwrap_or_default());
        let words = text::words(arguments);
        // Claude Code counted from $1, and later from $0.
        let first = usize::from(!template.contains("$0"));
        let fill = |text: &str, quotes: bool| fill(text, arguments.trim(), &words, first, quotes);
        let starts_word = |&(at, _): &(usize, &str)| at == 0 || template[..at].ends_with(char::is_whitespace);
        let commands = template
            .match_indices("!`")
            .filter(starts_word)
            .filter_map(|(at, _)| Some(template[at + 2..].split_once('`')?.0));
        let text = fill(template, false);
        Some(Expansion {
            settings: match &chosen.source {
                PromptSource::Command(text) => TurnSettings::read(&Document::parse(text), &chosen.name),
                PromptSource::Skill(skill) => self.settings_of(skill),
            },
            mentions: mentions(&text).map(Into::into).collect(),
            commands: commands.map(|command| fill(command, true)).collect(),
            prompt: Some(Attachment { body: Some(text), ..chosen.template.clone() }),
        })
    }
}

/// In one pass, so that an argument is never taken for a placeholder. In a command, each stays one word.
fn fill(template: &str, all: &str, words: &[String], first: usize, quotes: bool) -> String {
    let placeholder = regex::Regex::new(r#"(["']?)\$(?:ARGUMENTS\[([0-9]+)\]|(ARGUMENTS)|([0-9])\b)(["']?)"#);
    let replace = |found: &regex::Captures| {
        let index = |group, first| found.get(group)?.as_str().parse::<usize>().ok()?.checked_sub(first);
        let chosen = match index(2, 0).or(index(4, first)).map(|index| words.get(index..=index)) {
            Some(Some(word)) => word,
            // "$5" may well be money, or awk's.
            Some(None) if found.get(4).is_some() => return found[0].to_owned(),
            Some(None) => &[],
            None => words,
        };
        let open = &found[1];
        let close = &found[5];
        let whole = if found.get(3).is_some() { all.into() } else { chosen.concat() };
        match quotes {
            false => format!("{open}{whole}{close}"),
            true if !open.is_empty() && open == close => shlex::try_quote(&whole).unwrap_or_default().into(),
            true => format!("{open}{}{close}", shlex::try_join(chosen.iter().map(String::as_str)).unwrap_or_default()),
        }
    };
    placeholder.map_or(template.into(), |placeholder| placeholder.replace_all(template, replace).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_argument_stays_one_word_of_a_command() {
        crate::mutation::check_spoiled(&["a'b \"c\" $(d) `e` $1; f"], 100, |text| {
            let word = text.replace('\0', "");
            let command = fill("show $1 \"$ARGUMENTS\"", &word, std::slice::from_ref(&word), 1, true);
            assert_eq!(shlex::split(&command), Some(vec!["show".into(), word.clone(), word]));
        });
    }
}
