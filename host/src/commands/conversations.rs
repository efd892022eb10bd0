//! `/resume`, `/conversations` and `/fork`.

use anyhow::Result;
use clap::Args;
use context_language::{ensure, tr};
use serde_json::{Value, json};

use super::{Choice, Context, Form, Response, TextTable, View};
use crate::agent::Start;
use crate::conversation::text::{age, shorten};
use crate::store::Summary;

#[derive(Args)]
pub struct Resume {
    /// Its id, or the start of it [default: choose from a list]
    #[arg(value_name = "ID")]
    id: Option<String>,
}

#[derive(Args)]
pub struct ConversationsArgs {
    /// Delete this conversation
    #[arg(long, value_name = "ID")]
    delete: Option<String>,
    /// Do not ask before deleting
    #[arg(long, requires = "delete")]
    yes: bool,
    /// List as JSON
    #[arg(long, conflicts_with = "delete")]
    json: bool,
}

#[derive(Args)]
pub struct Fork {
    /// The conversation to copy [default: the current or latest one]
    #[arg(value_name = "ID")]
    id: Option<String>,
}

pub fn all(context: &Context) -> Result<Vec<Summary>> {
    context.engine.host.store.conversations_in(context.engine.project.root(), u32::MAX)
}

impl Resume {
    pub fn run(self, context: &Context) -> Result<View> {
        match self.id {
            Some(id) => Ok(View::Open(Start::Id(id))),
            None if context.can_ask => picker(context),
            None => Ok(View::Several(vec![table(&all(context)?), View::text(tr!("Give one of these ids."))])),
        }
    }
}

fn picker(context: &Context) -> Result<View> {
    let mut others = all(context)?;
    others.retain(|summary| Some(summary.id.as_str()) != context.current);
    if others.is_empty() {
        return Ok(View::text(tr!("This folder has no other conversations.")));
    }
    let choice = |summary: &Summary| Choice {
        label: summary.title.clone(),
        note: tr!("{} · {}", age(summary.updated), summary.short_id()),
    };
    let form = Form::Pick {
        title: tr!("Resume a conversation"),
        choices: others.iter().map(choice).collect(),
        can_delete: true,
    };
    Ok(View::dialog(form, move |context, response| match response {
        Response::Chosen(index) => Ok(View::Open(Start::Id(others.swap_remove(index).id))),
        Response::Delete(index) => delete(context, others.swap_remove(index), false, picker),
        _ => Ok(View::nothing()),
    }))
}

fn delete(context: &Context, summary: Summary, yes: bool, afterwards: fn(&Context) -> Result<View>) -> Result<View> {
    ensure!(
        Some(summary.id.as_str()) != context.current,
        "that is the current conversation. Leave it with /clear first"
    );
    context.confirm(yes, tr!("Delete \"{}\" for good?", shorten(&summary.title, 50)), move |context| {
        context.engine.delete(&summary)?;
        Ok(View::Several(vec![View::text(tr!("Deleted conversation {}.", summary.short_id())), afterwards(context)?]))
    })
}

impl ConversationsArgs {
    pub fn run(self, context: &Context) -> Result<View> {
        if let Some(id) = &self.delete {
            return delete(context, context.conversation(Some(id))?, self.yes, |_| Ok(View::nothing()));
        }
        let summaries = all(context)?;
        let entry = |Summary { id, title, route, updated, .. }: &Summary| json!({ "id": id, "title": title, "provider": route.provider, "profile": route.profile, "model": route.model, "updated": updated.to_string() });
        Ok(if self.json { View::json(summaries.iter().map(entry).collect::<Value>()) } else { table(&summaries) })
    }
}

fn table(summaries: &[Summary]) -> View {
    if summaries.is_empty() {
        return View::text(tr!("This folder has no conversations yet."));
    }
    let row = |summary: &Summary| {
        vec![
            summary.short_id().into(),
            age(summary.updated).shown(),
            summary.route.model.clone(),
            summary.title.clone(),
        ]
    };
    View::table(TextTable {
        headings: vec![tr!("Id"), tr!("Used"), tr!("Model"), tr!("Title")],
        rows: summaries.iter().map(row).collect(),
    })
}

impl Fork {
    pub fn run(self, context: &Context) -> Result<View> {
        let original = context.conversation(self.id.as_deref())?;
        let copy = context.engine.fork(&original, usize::MAX)?;
        if context.current.is_none() {
            return Ok(View::text(copy));
        }
        let note = tr!("This is a copy. /resume {} returns to the original.", original.short_id());
        Ok(View::Several(vec![View::Open(Start::Id(copy)), View::text(note)]))
    }
}
