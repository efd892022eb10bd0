//! `AskUserQuestion`: the model asks, and the turn goes on with the answer.

use std::sync::Arc;

use anyhow::{Result, ensure};
use context_language::tr;
use serde::Deserialize;

use super::{Action, Builtin, ToolOutput, Workspace};
use crate::access::Access;
use crate::conversation::text::shorten;
use crate::conversation::{Answer, Detail, Inquiry, InquiryOption, Question};

const MOST_QUESTIONS: usize = 4;
const MOST_OPTIONS: usize = 9;
/// Of a question with its options. More would not fit a screen or a phone's message.
const MOST_BYTES: usize = 3000;
const UNATTENDED: &str =
    "Nobody can answer now. Choose what is most sensible and easiest to undo, and say what you chose.";

pub const TOOL: Builtin<Arguments> = Builtin {
    name: "AskUserQuestion",
    description: "Ask the user, who picks an option or writes an answer.",
    schema: r#"{"type":"object","properties":{"questions":{"type":"array","items":{"type":"object","properties":{
        "question":{"type":"string"},
        "options":{"type":"array","items":{"type":"object","properties":{"label":{"type":"string"},"description":{"type":"string"}}}},
        "multiSelect":{"type":"boolean"}
    }}}},"required":["questions"]}"#,
    unlisted: "{}",
    prepare,
};

/// A single question may also come without the list around it.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Arguments {
    List { questions: Vec<Asked> },
    Single(Asked),
}

#[derive(Deserialize)]
pub struct Asked {
    question: String,
    #[serde(default, alias = "choices")]
    options: Vec<Offered>,
    #[serde(default, rename = "multiSelect")]
    takes_several: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Offered {
    Label(String),
    Described {
        label: String,
        #[serde(default)]
        description: String,
    },
}

fn inquiry(Asked { question, options, takes_several }: Asked) -> Result<Inquiry> {
    let option = |offered| match offered {
        Offered::Label(label) => InquiryOption { label, description: String::new() },
        Offered::Described { label, description } => InquiryOption { label, description },
    };
    let inquiry = Inquiry { text: question, options: options.into_iter().map(option).collect(), takes_several };
    ensure!(!inquiry.text.trim().is_empty(), "A question is empty.");
    ensure!(inquiry.options.len() <= MOST_OPTIONS, "Offer at most {MOST_OPTIONS} options.");
    ensure!(inquiry.in_lines().len() <= MOST_BYTES, "Keep a question and its options within {MOST_BYTES} bytes.");
    Ok(inquiry)
}

fn prepare(arguments: Arguments, workspace: Arc<Workspace>) -> Result<Action> {
    let questions = match arguments {
        Arguments::List { questions } => questions,
        Arguments::Single(question) => vec![question],
    };
    ensure!((1..=MOST_QUESTIONS).contains(&questions.len()), "Ask 1 to {MOST_QUESTIONS} questions.");
    let inquiries = questions.into_iter().map(inquiry).collect::<Result<Vec<_>>>()?;
    let subject = shorten(&inquiries[0].text, 100).into_owned();
    Ok(Action::new(subject, Access::Internal, async move |cancel| {
        let mut lines = Vec::new();
        let mut replies = Vec::new();
        for inquiry in inquiries {
            let asking = workspace.events.ask(Question::Inquiry(inquiry.clone()));
            match cancel.run_until_cancelled(asking).await {
                Some(Answer::Reply(words)) if !words.trim().is_empty() => {
                    let reply = inquiry.meaning_of(&words);
                    lines.push(format!("{}\nThe user answered: {reply}", inquiry.text));
                    replies.push(reply);
                }
                unanswered => {
                    let is_unattended = unanswered == Some(Answer::Unattended);
                    lines.push(if is_unattended { UNATTENDED.into() } else { "The user did not answer.".into() });
                    replies.push(tr!("no answer"));
                    break;
                }
            }
        }
        Ok(ToolOutput::new(lines.join("\n\n"), Detail::Summary(replies.join("; "))))
    }))
}
