//! `/rewind`, `/undo`, `/redo` and `/diff`.

use anyhow::{Context as _, Result, bail};
use clap::Args;

use super::{Choice, Context, Form, Response, Table, View};
use crate::agent::Start;
use crate::conversation::text::{count, shorten};
use crate::conversation::{Block, Role};
use crate::project::checkpoints::{Span, Step};
use crate::store::Summary;
use crate::teams;

const MOST_LISTED: usize = 40;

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
    /// Also take back what commands, or you, changed in those turns or in those files
    #[arg(long)]
    yes: bool,
    /// Take back only the file tools' own edits, without asking
    #[arg(long, conflicts_with = "yes")]
    edits_only: bool,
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

fn points(context: &Context) -> Result<(Summary, Vec<Point>)> {
    let summary = context.conversation(None)?;
    let messages = context.engine.store.messages_of(&summary)?;
    let prompts = messages.iter().enumerate().filter(|(_, message)| message.role == Role::User);
    let words =
        prompts.filter_map(|(position, message)| Some((position, message.blocks.first().and_then(Block::as_text)?)));
    // The user's own commands are not the agent's to take back.
    let points = words
        .filter(|(_, words)| !words.starts_with('!'))
        .map(|(position, words)| Point { position, words: words.into() });
    Ok((summary, points.collect()))
}

impl Rewind {
    pub fn run(self, context: &Context) -> Result<View> {
        let (summary, mut points) = points(context)?;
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
    let (summary, mut points) = points(context)?;
    go_back(context, summary, points.pop().context("there is nothing to undo")?, scope)
}

pub fn redo(context: &Context, consent: Consent) -> Result<View> {
    let (turn, left) = context.engine.checkpoints.latest_rewind()?.context("there is no rewind to take back")?;
    let (steps, from) = (context.engine.checkpoints.plan(&Span::Turn(turn))?, context.conversation(None)?.id);
    restore(context, steps, consent, from, move |context| {
        let Ok(summary) = context.conversation(Some(&left)) else { return Ok(View::nothing()) };
        context.engine.store.make_latest(&summary)?;
        Ok(if context.current.is_some() { View::Open(Start::Id(left)) } else { View::nothing() })
    })
}

/// History is append-only, so the conversation goes back by carrying on in a shorter copy.
fn go_back(context: &Context, summary: Summary, point: Point, scope: Scope) -> Result<View> {
    let steps = if scope.conversation {
        Vec::new()
    } else {
        context.engine.checkpoints.plan(&Span::From(&summary.id, point.position))?
    };
    restore(context, steps, scope.consent, summary.id.clone(), move |context| {
        let mut views = Vec::new();
        if !scope.files {
            let copy = context.engine.fork(&summary, point.position)?;
            let note =
                View::Text(format!("The conversation is back to before \"{}\".", shorten(point.words.trim(), 50)));
            views.extend(
                context
                    .current
                    .map(|_| View::Open(Start::Id(copy)))
                    .into_iter()
                    .chain([note])
                    .chain((!teams::is_title(&point.words)).then_some(View::Draft(point.words))),
            );
        }
        views.push(View::Text("/redo takes this back.".into()));
        Ok(View::Several(views))
    })
}

/// Takes the steps, first asking about any that may be the user's own work.
fn restore(
    context: &Context,
    steps: Vec<Step>,
    consent: Consent,
    left: String,
    then: impl FnOnce(&Context) -> Result<View> + 'static,
) -> Result<View> {
    let doubtful = describe(context, steps.iter().filter(|step| step.doubt.is_some() && step.is_possible()), true);
    let act = move |context: &Context, everything: bool| {
        let (taken, spared): (Vec<_>, Vec<_>) =
            steps.iter().partition(|step| step.is_possible() && (everything || step.doubt.is_none()));
        let failures = context.engine.checkpoints.apply(&taken, &left)?;
        let mut report = vec![if taken.is_empty() {
            "No files were changed.".into()
        } else {
            format!("Done:\n{}", describe(context, taken.into_iter(), false))
        }];
        report.extend(
            (!spared.is_empty()).then(|| format!("Not done:\n{}", describe(context, spared.into_iter(), true))),
        );
        if !failures.is_empty() {
            bail!("{}\nThese of them failed:\n  {}", report.join("\n"), failures.join("\n  "));
        }
        Ok(View::Several(vec![View::Text(report.join("\n")), then(context)?]))
    };
    if doubtful.is_empty() || consent.yes || consent.edits_only {
        return act(context, consent.yes);
    }
    let listing = format!("These may hold your own work:\n{doubtful}");
    if !context.can_ask {
        bail!("{listing}\nNothing was changed. Add --yes to take them back too, or --edits-only to leave them");
    }
    let options = vec![('n', "No, leave these as they are".into()), ('y', "Yes, take them back".into())];
    let form = Form::Options { question: "Take these back too?".into(), options };
    Ok(View::Several(vec![
        View::Text(listing),
        View::dialog(form, move |context, response| act(context, response == Response::Key('y'))),
    ]))
}

fn describe<'a>(context: &Context, steps: impl Iterator<Item = &'a Step>, with_reasons: bool) -> String {
    let (git, files): (Vec<_>, Vec<_>) = steps.partition(|step| step.is_git);
    let line = |step: &&Step| {
        let reason = if step.is_possible() { step.doubt } else { Some("large and ignored, so it was not saved") };
        let reason = reason.filter(|_| with_reasons).map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!("  {} {}{reason}", step.action(), context.engine.project.display(&step.path))
    };
    let more = (files.len() > MOST_LISTED).then(|| format!("  and {}", count(files.len() - MOST_LISTED, "more file")));
    let git = (!git.is_empty()).then(|| "  restore the git repository, which was wiped".to_owned());
    git.into_iter().chain(files.iter().take(MOST_LISTED).map(line)).chain(more).collect::<Vec<_>>().join("\n")
}

pub fn diff(context: &Context) -> Result<View> {
    let diffs = context.engine.checkpoints.diffs(&Span::From(&context.conversation(None)?.id, 0))?;
    if diffs.is_empty() {
        return Ok(View::Text("This conversation has changed no files.".into()));
    }
    let view = |(path, hunks): (std::path::PathBuf, Option<String>)| View::Diff {
        file: context.engine.project.display(&path),
        hunks: hunks.unwrap_or("(binary or large)".into()),
    };
    Ok(View::Several(diffs.into_iter().map(view).collect()))
}
