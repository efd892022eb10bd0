//! What a command gives its front end to show or do.

use anyhow::Result;

use super::Context;
use crate::agent::Start;

pub enum View {
    Text(String),
    Table(Table),
    /// The hunks of one file's unified diff.
    Diff {
        file: String,
        hunks: String,
    },
    /// Send this to the model.
    Prompt(String),
    /// Offer this as the next prompt, for the user to edit.
    Draft(String),
    Several(Vec<View>),
    Dialog(Dialog),
    /// Switch to another conversation.
    Open(Start),
    /// The settings file has changed.
    Reconfigure {
        /// Whether the change names the model to use from here on.
        chooses_model: bool,
    },
    Exit,
}

pub struct Table {
    /// Empty for a plain list.
    pub headings: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

/// A question, and what follows from its answer. A wizard is a chain of these.
pub struct Dialog {
    pub form: Form,
    /// Not called if the user backs out.
    pub then: Continuation,
}

pub type Continuation = Box<dyn FnOnce(&Context, Response) -> Result<View>>;

pub enum Form {
    Pick {
        title: String,
        choices: Vec<Choice>,
        can_delete: bool,
    },
    Confirm {
        question: String,
    },
    /// Each option has a key, and the first is the default.
    Options {
        question: String,
        options: Vec<(char, &'static str)>,
    },
    Text {
        question: String,
        initial: String,
        hidden: bool,
    },
}

#[derive(Clone)]
pub struct Choice {
    pub label: String,
    pub note: String,
}

#[derive(Debug, PartialEq)]
pub enum Response {
    Chosen(usize),
    Delete(usize),
    Text(String),
    /// The key of an option. A confirmation gives `y` or `n`.
    Key(char),
}

impl View {
    pub fn dialog(form: Form, then: impl FnOnce(&Context, Response) -> Result<View> + 'static) -> View {
        View::Dialog(Dialog { form, then: Box::new(then) })
    }

    /// The views to show in turn, none of which is `Several`.
    pub fn into_parts(self) -> Vec<View> {
        match self {
            View::Several(views) => views.into_iter().flat_map(View::into_parts).collect(),
            single => vec![single],
        }
    }

    pub fn nothing() -> View {
        View::Several(Vec::new())
    }
}
