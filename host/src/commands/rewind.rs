//! `/rewind`, `/undo` and `/redo`.

use anyhow::{Context as _, Result, bail};
use clap::Args;

use super::rewind_report::Report;
use super::{Choice, Context, Form, Response, Table, View};
use crate::agent::Start;
use crate::conversation::text::shorten;
use crate::conversation::{Block, Role};
use crate::project::checkpoints::{self, Intent, Plan, Reach, Span};
use crate::store::Summary;
use crate::teams;

#[derive(Args, Clone, Copy, Default)]
pub struct Scope {
    /// Only the files
    #[arg(long, conflicts_with = "conversation")]
    files: bool,
    /// Only the conversation
    #[arg(long)]
    conversation: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args, Clone, Copy, Default)]
pub struct Consent {
    /// Also take back what may be your own work in the same files
    #[arg(long)]
    yes: bool,
    /// Leave what may be your own work, without asking
    #[arg(long, conflicts_with = "yes")]
    spare: bool,
    /// Take back only the file tools' own edits, without asking
    #[arg(long, conflicts_with_all = ["yes", "spare"])]
    edits_only: bool,
}

impl Consent {
    /// This is `None` if the user has not said.
    fn reach(self) -> Option<Reach> {
        let flags = [(self.yes, Reach::Everything), (self.spare, Reach::Agent), (self.edits_only, Reach::Edits)];
        flags.into_iter().find_map(|(is_given, reach)| is_given.then_some(reach))
    }
}

#[derive(Args)]
pub struct Rewind {
    /// Go back to before this prompt, counting from 1 [default: choose from a list]
    #[arg(value_name = "N")]
    prompt: Option<usize>,
    #[command(flatten)]
    scope: Scope,
}

/// One of the user's prompts.
struct Point {
    position: usize,
    words: String,
}

/// What a plan's steps are taken for.
enum Purpose {
    /// It goes back in this conversation, and cuts that to a length if one is given.
    Undo {
        conversation: String,
        length: Option<usize>,
    },
    Redo {
        conversation: String,
        reversed: checkpoints::Rewind,
    },
    /// It completes a rewind that was cut short.
    Finish(checkpoints::Rewind),
}

fn points(context: &Context, summary: &Summary) -> Result<Vec<Point>> {
    let mut points = Vec::new();
    for (position, message) in context.engine.store.messages_of(summary)?.iter().enumerate() {
        // The user's own commands are not the agent's to take back.
        if message.role == Role::User
            && !message.is_own_command
            && let Some(words) = message.blocks.first().and_then(Block::as_text)
        {
            points.push(Point { position, words: words.into() });
        }
    }
    Ok(points)
}

impl Rewind {
    pub fn run(self, context: &Context) -> Result<View> {
        let summary = context.conversation(None)?;
        let mut points = points(context, &summary)?;
        let label = |point: &Point| shorten(point.words.trim(), 100).into_owned();
        match self.prompt {
            _ if points.is_empty() => bail!("this conversation has no prompts yet"),
            Some(number) if (1..=points.len()).contains(&number) => {
                go_back(context, summary, points.swap_remove(number - 1), self.scope)
            }
            Some(_) => bail!("this conversation's prompts run from 1 to {}", points.len()),
            None if !context.can_ask => {
                let rows = (1..)
                    .zip(&points)
                    .map(|(number, point): (usize, _)| vec![number.to_string(), label(point)])
                    .collect();
                Ok(View::Several(vec![
                    View::Table(Table { headings: vec!["N", "Prompt"], rows }),
                    View::Text("Give one of these numbers.".into()),
                ]))
            }
            None => {
                let choices = points
                    .iter()
                    .enumerate()
                    .rev()
                    .map(|(index, point)| Choice { label: label(point), note: (index + 1).to_string() });
                let form =
                    Form::Pick { title: "Go back to before".into(), choices: choices.collect(), can_delete: false };
                Ok(View::dialog(form, move |context, response| {
                    let Response::Chosen(from_end) = response else { return Ok(View::nothing()) };
                    let point = points.swap_remove(points.len() - 1 - from_end);
                    if self.scope.files || self.scope.conversation {
                        return go_back(context, summary, point, self.scope);
                    }
                    let options = vec![
                        ('b', "Files and conversation".into()),
                        ('f', "Files only".into()),
                        ('c', "Conversation only".into()),
                    ];
                    Ok(View::dialog(
                        Form::Options { question: "What should go back?".into(), options },
                        move |context, response| {
                            let [files, conversation] = ['f', 'c'].map(|key| response == Response::Key(key));
                            go_back(context, summary, point, Scope { files, conversation, ..self.scope })
                        },
                    ))
                }))
            }
        }
    }
}

pub fn undo(context: &Context, scope: Scope) -> Result<View> {
    if let Some(rewind) = context.engine.checkpoints.unfinished_rewind()?.filter(|_| !scope.conversation) {
        return take_up(context, rewind, Wish::Undo, scope.consent);
    }
    let summary = context.conversation(None)?;
    let point = points(context, &summary)?.pop().context("there is nothing to undo")?;
    go_back(context, summary, point, scope)
}

pub fn redo(context: &Context, consent: Consent) -> Result<View> {
    let checkpoints = &context.engine.checkpoints;
    if let Some(rewind) = checkpoints.unfinished_rewind()? {
        return take_up(context, rewind, Wish::Redo, consent);
    }
    let conversation = context.conversation(None)?.id;
    let reversed = checkpoints.rewind_to_redo(&conversation)?.context("there is no rewind to take back")?;
    ask_and_apply(context, checkpoints.plan_to_reverse(&reversed)?, consent, Purpose::Redo { conversation, reversed })
}

#[derive(PartialEq)]
enum Wish {
    Undo,
    Redo,
}

/// The command that was cut short finishes its work when it is given again, and the other one reverses that.
fn take_up(context: &Context, rewind: checkpoints::Rewind, wish: Wish, consent: Consent) -> Result<View> {
    let checkpoints = &context.engine.checkpoints;
    let was_undo = matches!(rewind.unfinished, Some(Intent::Undo { .. }));
    let cut_short = if was_undo { "An undo was cut short" } else { "A redo was cut short" };
    let (verb, plan, purpose) = if was_undo == (wish == Wish::Undo) {
        ("finishes", checkpoints.plan_to_finish(&rewind)?, Purpose::Finish(rewind))
    } else {
        let conversation = rewind.conversation.clone();
        ("reverses", checkpoints.plan_to_reverse(&rewind)?, Purpose::Redo { conversation, reversed: rewind })
    };
    Ok(View::Text(format!("{cut_short}, and this {verb} it.")).and(ask_and_apply(context, plan, consent, purpose)?))
}

fn go_back(context: &Context, summary: Summary, point: Point, scope: Scope) -> Result<View> {
    let span = Span::From(&summary.id, point.position);
    let plan = if scope.conversation { Plan::default() } else { context.engine.checkpoints.plan(span)? };
    let length = (!scope.files).then_some(point.position);
    ask_and_apply(context, plan, scope.consent, Purpose::Undo { conversation: summary.id, length })
}

/// Asks first about any steps that may take back the user's own work.
fn ask_and_apply(context: &Context, plan: Plan, consent: Consent, purpose: Purpose) -> Result<View> {
    if let Some(reach) = consent.reach() {
        return apply(context, &plan, reach, purpose);
    }
    let decision = plan.decide(Reach::Agent);
    if let Some(database) = decision.databases_in_use().first() {
        bail!(
            "a running program has {} open, and would corrupt it if it went back now. Nothing was changed. Stop that \
             program, or add --spare to take back only the rest",
            context.engine.project.start_folder().display(database)
        );
    }
    let Some(listing) = Report::new(context).doubts(&decision) else {
        return apply(context, &plan, Reach::Agent, purpose);
    };
    if !context.can_ask {
        bail!("{listing}\nNothing was changed. Add --yes to take them back too, or --spare to leave them");
    }
    let options = vec![('n', "No, leave these as they are".into()), ('y', "Yes, take them back".into())];
    let form = Form::Options { question: "Take these back too?".into(), options };
    Ok(View::Text(listing).and(View::dialog(form, move |context, response| {
        apply(context, &plan, if response == Response::Key('y') { Reach::Everything } else { Reach::Agent }, purpose)
    })))
}

fn apply(context: &Context, plan: &Plan, reach: Reach, purpose: Purpose) -> Result<View> {
    let checkpoints = &context.engine.checkpoints;
    let decision = plan.decide(reach);
    let (rewind, failures) = match purpose {
        Purpose::Undo { conversation, length } => {
            checkpoints.apply(&decision.taken, &conversation, Intent::Undo { length })?
        }
        Purpose::Redo { conversation, reversed } => {
            let intent = reversed.intent_to_reverse(decision.overrules_doubt());
            checkpoints.apply(&decision.taken, &conversation, intent)?
        }
        Purpose::Finish(rewind) => (rewind, checkpoints.resume(&decision.taken)?),
    };
    let report = Report::new(context).outcome(&decision, &failures, &plan.remarks);
    if !failures.is_empty() {
        checkpoints.give_up_rewind(&rewind)?;
        bail!("{report}\nMend that and try again. /redo takes back what was done");
    }
    let (arrived, view) = move_conversation(context, &rewind)?;
    checkpoints.finish_rewind(&rewind, &arrived)?;
    Ok(View::Text(report).and(view))
}

/// Gives the id of the conversation that the user goes on in.
fn move_conversation(context: &Context, rewind: &checkpoints::Rewind) -> Result<(String, View)> {
    let open = |id: &str| if context.current.is_some() { View::Open(Start::Id(id.into())) } else { View::nothing() };
    let hint = View::Text("/redo takes this back.".into());
    match &rewind.unfinished {
        // History is append-only, so the conversation goes back by carrying on in a shorter copy.
        Some(Intent::Undo { length: Some(length) }) => {
            let summary = context.conversation(Some(&rewind.conversation))?;
            let point = points(context, &summary)?.into_iter().find(|point| point.position == *length);
            let words = point.map(|point| point.words).unwrap_or_default();
            let copy = context.engine.fork(&summary, *length)?;
            let note = View::Text(format!("The conversation is back to before \"{}\".", shorten(words.trim(), 50)));
            let draft = if teams::is_title(&words) { View::nothing() } else { View::Draft(words) };
            let view = View::Several(vec![open(&copy), note, draft, hint]);
            Ok((copy, view))
        }
        Some(Intent::Redo { conversation, .. }) => match context.conversation(Some(conversation)) {
            Ok(summary) => {
                context.engine.store.make_latest(&summary)?;
                Ok((conversation.clone(), open(conversation)))
            }
            // The user has deleted it.
            Err(_) => Ok((rewind.conversation.clone(), View::nothing())),
        },
        _ => Ok((rewind.conversation.clone(), hint)),
    }
}
