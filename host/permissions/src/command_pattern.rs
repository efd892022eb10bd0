//! The commands that a `Bash(…)` or `Outside(…)` rule names.

use crate::rule::Rule;
use crate::script::{Script, SimpleCommand, from_git_subcommand, program_name};
use crate::wildcard;

/// Stands for a space inside a quoted word, so that `git "log x"` is not taken for `git log x`.
const INNER_SPACE: &str = "\0";

pub struct CommandPattern {
    /// The specifier as it was written.
    text: String,
    /// Its words without their quotes.
    words: Vec<String>,
    has_wildcard: bool,
}

fn join_exactly(words: &[String]) -> String {
    words.iter().map(|word| word.replace(' ', INNER_SPACE)).collect::<Vec<_>>().join(" ")
}

impl CommandPattern {
    pub fn new(rule: &Rule) -> Option<CommandPattern> {
        let text = rule.specifier.as_deref()?.trim();
        let has_wildcard = !rule.is_literal && text.contains('*');
        let spaced = match text.strip_suffix(":*") {
            Some(start) if has_wildcard => format!("{start} *"),
            _ => text.into(),
        };
        let words = shlex::split(&spaced).filter(|words| !words.is_empty());
        let words = words.unwrap_or_else(|| spaced.split_whitespace().map(Into::into).collect());
        Some(CommandPattern { text: text.into(), words, has_wildcard })
    }

    pub fn is_whole_script(&self, script: &Script) -> bool {
        self.text == script.source
    }

    /// Whether the rule itself spells out a command that throws work away.
    pub fn discards(&self) -> bool {
        SimpleCommand::of_words(self.words.clone()).discards()
    }

    /// An allow rule is read narrowly. It sees through nothing but the wrappers that change no meaning.
    pub fn allows(&self, command: &SimpleCommand) -> bool {
        let fits = |words: &[String]| {
            if self.has_wildcard {
                wildcard::matches_words(&join_exactly(&self.words), &join_exactly(words))
            } else {
                command.is_literal && words == self.words
            }
        };
        fits(&command.words) || fits(command.without_harmless_wrappers())
    }

    /// A restriction is read broadly. It also holds behind a wrapper, a program's folder or git's own options.
    pub fn catches(&self, script: &Script) -> bool {
        let spans_commands = self.text.contains(['|', '>', '<', ';', '&']);
        let is_substring = self.text.starts_with('*') && self.text.ends_with('*') && !self.text.ends_with(":*");
        let mut texts = vec![script.source.as_str()];
        if spans_commands {
            texts.extend(script.compounds());
        }
        let reads_whole_text = spans_commands || is_substring || !script.is_parsed;
        self.is_whole_script(script)
            || reads_whole_text && texts.iter().any(|text| self.fits(&self.text, text))
            || script.commands.iter().any(|command| self.catches_command(command))
    }

    fn catches_command(&self, command: &SimpleCommand) -> bool {
        let pattern = self.words.join(" ");
        let mut plain_words = self.words.clone();
        if let Some(program) = plain_words.first_mut().filter(|program| !program.contains('*')) {
            *program = program_name(program).into();
        }
        let plain_pattern = plain_words.join(" ");
        let fits_reading = |program: &str, arguments: &[String]| {
            let words: Vec<_> = [program].into_iter().chain(arguments.iter().map(String::as_str)).collect();
            self.fits(&plain_pattern, &words.join(" "))
        };
        self.fits(&pattern, &command.words.join(" "))
            || command.readings().any(|(program, arguments)| {
                fits_reading(program, arguments)
                    || program == "git" && fits_reading(program, from_git_subcommand(arguments))
            })
    }

    fn fits(&self, pattern: &str, text: &str) -> bool {
        let matches = |pattern: &str, text: &str| {
            if self.has_wildcard { wildcard::matches_words(pattern, text) } else { pattern == text }
        };
        // Windows finds a program by its name in any letter case.
        matches(pattern, text) || cfg!(windows) && matches(&pattern.to_lowercase(), &text.to_lowercase())
    }
}
