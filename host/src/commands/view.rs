//! What a command gives its front end to show or do.

use std::sync::Arc;

use anyhow::Result;
use context_language::{anyhow, tr};
use futures_util::future::{BoxFuture, FutureExt};

use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};
use serde::{Deserialize, Serialize};

use super::Context;
use crate::agent::{Start, Work};
use crate::conversation::{Input, Output};
use crate::providers::Model;

/// What a command gives back: output, a question, work to wait for, or an effect on the session.
pub enum View {
    Show(Output),
    /// Have the agent do this.
    Work(Work),
    /// A step of a wizard has saved this, which stays if the user backs out later.
    Saved(String),
    /// Offer this as the next prompt, for the user to edit.
    Draft(String),
    Several(Vec<View>),
    /// This and `Wait` come last, as what follows them is their own to say.
    Dialog(Dialog),
    Wait(Wait),
    /// Carry on with this model.
    Use(Arc<Model>),
    /// Switch to another conversation.
    Open(Start),
    /// The settings file has changed.
    Reconfigure,
    /// The terminal leaves, and the conversation goes on.
    Detach,
    Exit,
}

/// What the user is told on backing out of a wizard, if its steps have saved anything.
pub fn words_on_leaving(saved: &[String]) -> Option<String> {
    let distinct: indexmap::IndexSet<_> = saved.iter().map(String::as_str).collect();
    (!saved.is_empty()).then(|| tr!("Stopped. This was kept: {}.", Vec::from_iter(distinct).join("; ")))
}

pub struct TextTable {
    /// Empty for a plain list.
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// A question, and what follows from its answer. A wizard is a chain of these.
pub struct Dialog {
    pub form: Form,
    /// Not called if the user backs out.
    pub then: Continuation,
}

pub type Continuation = Box<dyn FnOnce(&Context, Response) -> Result<View> + Send>;

/// Work that takes a while. The user can cancel it, which drops it.
pub struct Wait {
    pub label: String,
    pub work: BoxFuture<'static, NextStep>,
    /// A question whose answer makes the work needless.
    pub shortcut: Option<Dialog>,
}

pub type NextStep = Box<dyn FnOnce(&Context) -> Result<View> + Send>;

impl Wait {
    pub fn new<T: Send + 'static>(
        label: impl Into<String>,
        work: impl Future<Output = T> + Send + 'static,
        then: impl FnOnce(&Context, T) -> Result<View> + Send + 'static,
    ) -> Wait {
        let work = work.map(|result| Box::new(move |context: &Context| then(context, result)) as NextStep);
        Wait { label: label.into(), work: work.boxed(), shortcut: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    Pick {
        title: String,
        choices: Vec<Choice>,
        can_delete: bool,
    },
    Confirm {
        question: String,
    },
    /// Enter goes on. `keys` says what that does, and what Esc does.
    Proceed {
        keys: String,
    },
    /// Each option has a key, and the first is the default.
    Options {
        question: String,
        options: Vec<(char, String)>,
    },
    Text {
        question: String,
        initial: String,
        hidden: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Choice {
    pub label: String,
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Chosen(usize),
    Delete(usize),
    Text(String),
    /// The key of an option. A confirmation gives `y` or `n`.
    Key(char),
}

impl Dialog {
    /// Asks for a line of text, and gives it trimmed.
    pub fn text(
        question: impl Into<String>,
        initial: &str,
        hidden: bool,
        then: impl FnOnce(&Context, String) -> Result<View> + Send + 'static,
    ) -> Dialog {
        let then: Continuation = Box::new(|context, response| match response {
            Response::Text(typed) => then(context, typed.trim().into()),
            _ => Ok(View::nothing()),
        });
        Dialog { form: Form::Text { question: question.into(), initial: initial.into(), hidden }, then }
    }
}

impl Form {
    /// Whether a response is one that this form can give.
    pub fn accepts(&self, response: &Response) -> bool {
        match (self, response) {
            (Form::Pick { choices, .. }, Response::Chosen(index)) => *index < choices.len(),
            (Form::Pick { choices, can_delete, .. }, Response::Delete(index)) => *can_delete && *index < choices.len(),
            (Form::Confirm { .. }, Response::Key(key)) => matches!(key, 'y' | 'n'),
            (Form::Proceed { .. }, Response::Key(key)) => *key == 'y',
            (Form::Options { options, .. }, Response::Key(key)) => options.iter().any(|(offered, _)| offered == key),
            (Form::Text { .. }, Response::Text(_)) => true,
            _ => false,
        }
    }
}

impl View {
    pub fn text(text: impl Into<String>) -> View {
        View::Show(Output::Text(text.into()))
    }

    pub fn warning(text: impl Into<String>) -> View {
        View::Show(Output::Warning(text.into()))
    }

    pub fn link(address: impl Into<String>) -> View {
        View::Show(Output::Link(address.into()))
    }

    pub fn table(TextTable { headings, rows }: TextTable) -> View {
        View::Show(Output::Table { headings, rows })
    }

    pub fn dialog(form: Form, then: impl FnOnce(&Context, Response) -> Result<View> + Send + 'static) -> View {
        View::Dialog(Dialog { form, then: Box::new(then) })
    }

    pub fn wait<T: Send + 'static>(
        label: impl Into<String>,
        work: impl Future<Output = T> + Send + 'static,
        then: impl FnOnce(&Context, T) -> Result<View> + Send + 'static,
    ) -> View {
        View::Wait(Wait::new(label, work, then))
    }

    /// Work that would hold up the keyboard. It runs to its end on another thread, even if the user stops waiting.
    pub fn blocking<T: Send + 'static>(
        label: impl Into<String>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
        then: impl FnOnce(&Context, T) -> Result<View> + Send + 'static,
    ) -> View {
        View::wait(label, async { tokio::task::spawn_blocking(work).await? }, |context, done| then(context, done?))
    }

    /// A picker, and what follows from the index that is chosen.
    pub fn pick(
        title: impl Into<String>,
        choices: Vec<Choice>,
        then: impl FnOnce(&Context, usize) -> Result<View> + Send + 'static,
    ) -> View {
        View::dialog(Form::Pick { title: title.into(), choices, can_delete: false }, |context, response| match response
        {
            Response::Chosen(index) => then(context, index),
            _ => Ok(View::nothing()),
        })
    }

    pub fn qr(text: &str) -> Result<View> {
        let code = QrCode::with_error_correction_level(text, EcLevel::L)
            .map_err(|error| anyhow!("cannot draw the QR code: {error}"))?;
        Ok(View::Show(Output::Qr(code.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build())))
    }

    pub fn prompt(input: impl Into<Input>) -> View {
        View::Work(Work::Prompt(input.into()))
    }

    pub fn outputs(outputs: Vec<Output>) -> View {
        View::Several(outputs.into_iter().map(View::Show).collect())
    }

    pub fn warnings(texts: Vec<String>) -> View {
        View::Several(texts.into_iter().map(View::warning).collect())
    }

    pub fn json(value: impl serde::Serialize) -> View {
        View::text(format!("{:#}", serde_json::json!(value)))
    }

    pub fn and(self, next: View) -> View {
        View::Several(vec![self, next])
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
