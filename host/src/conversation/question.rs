//! What the user can be asked during a turn, and what they can answer.

use context_language::{Phrase, phrase, tr};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Consent(ConsentQuestion),
    Inquiry(Inquiry),
}

/// The model's own question. Its answer grants nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inquiry {
    pub text: String,
    /// The user can always write something else.
    pub options: Vec<InquiryOption>,
    pub takes_several: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InquiryOption {
    pub label: String,
    pub description: String,
}

impl Inquiry {
    pub fn with_options(text: impl Into<String>, labels: impl IntoIterator<Item = impl Into<String>>) -> Inquiry {
        let option = |label| InquiryOption { label, description: String::new() };
        Inquiry {
            text: text.into(),
            options: labels.into_iter().map(Into::into).map(option).collect(),
            takes_several: false,
        }
    }

    /// The index of the option that some words choose, if they choose one.
    pub fn choice(&self, words: &str) -> Option<usize> {
        let meaning = self.meaning_of(words);
        self.options.iter().position(|option| option.label.to_lowercase() == meaning.to_lowercase())
    }

    /// The question, and under it the options with their numbers.
    pub fn in_lines(&self) -> String {
        let mut lines = vec![self.text.clone()];
        for (number, InquiryOption { label, description }) in (1..).zip(&self.options) {
            lines.push(format!("{number}. {label}{}{description}", if description.is_empty() { "" } else { ": " }));
        }
        lines.join("\n")
    }

    pub fn how_to_answer(&self) -> Phrase {
        match (self.options.is_empty(), self.takes_several) {
            (true, _) => phrase!("Write your answer"),
            (false, false) => phrase!("Give a number, or write your own answer"),
            (false, true) => phrase!("Give one or more numbers, or write your own answer"),
        }
    }

    /// The numbers of options stand for their labels, unless the words are a label themselves. Other words stay as they are.
    pub fn meaning_of(&self, words: &str) -> String {
        let words = words.trim();
        let label = |number: &str| {
            let index = number.parse::<usize>().ok()?.checked_sub(1)?;
            Some(self.options.get(index)?.label.as_str())
        };
        let numbers = words.split([',', ' ']).filter(|number| !number.is_empty());
        let is_label = self.options.iter().any(|option| option.label == words);
        match numbers.map(label).collect::<Option<Vec<_>>>() {
            Some(labels) if !is_label && !labels.is_empty() => labels.join(", "),
            _ => words.into(),
        }
    }
}

/// A call that needs the user's consent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConsentQuestion {
    pub tool: String,
    /// The exact command, or the resolved path.
    pub subject: String,
    /// Why it is being asked, such as "runs a command".
    pub reason: String,
    /// The model's own words for why it wants this.
    pub purpose: Option<String>,
    pub diff: Option<String>,
    /// The `--allowedTools` rules that would have spared the question, if any would.
    pub rule: Option<String>,
    /// Whether the rule can also be adopted for every project.
    pub can_hold_everywhere: bool,
}

impl ConsentQuestion {
    /// A line that tells the user the model's reason, which nobody has checked.
    pub fn stated_purpose(&self) -> Option<String> {
        self.purpose.as_ref().map(|purpose| tr!("The model's reason: {purpose}"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Once,
    /// Adopts the question's rule for this project.
    Always,
    /// Adopts it for every project, if the question offers that. Otherwise it is the same as `Always`.
    Everywhere,
    /// The user refuses, perhaps with a reason for the model.
    No(Option<String>),
    /// The words that answer an inquiry. To a question of consent they are a no.
    Reply(String),
    /// Nobody can be asked.
    Unattended,
}

impl Answer {
    /// Anything but a plain yes is a no, and its words are the reason.
    pub fn from_words(words: &str) -> Answer {
        // A phone's keyboard adds a capital and a full stop, and some keyboards write an accent as a character of its own.
        let plain: String = words.trim().trim_matches(['.', '!', '¡']).to_lowercase().nfc().collect();
        match plain.as_str() {
            "y" | "yes" | "s" | "sí" | "si" => Answer::Once,
            "always" | "siempre" => Answer::Always,
            "everywhere" => Answer::Everywhere,
            "" | "n" | "no" => Answer::No(None),
            _ => Answer::No(Some(words.trim().into())),
        }
    }

    pub fn allows(&self) -> bool {
        matches!(self, Answer::Once | Answer::Always | Answer::Everywhere)
    }

    /// What the user has done, in a word.
    pub fn verdict(&self) -> Phrase {
        match self {
            Answer::Once | Answer::Always | Answer::Everywhere => phrase!("Approved"),
            Answer::No(_) | Answer::Unattended => phrase!("Refused"),
            Answer::Reply(_) => phrase!("Answered"),
        }
    }
}
