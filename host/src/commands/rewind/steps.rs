//! Carries out an undo or a redo: it makes the plan, asks about what is in doubt, changes the files, and then moves the
//! conversation. The work on files runs on other threads, as it can take a while in a large project.

use std::path::PathBuf;

use anyhow::Result;
use context_language::{Context as _, bail, message, tr};

use super::report::Report;
use super::{Point, points};
use crate::agent::Start;
use crate::commands::{Context, Form, Response, View};
use crate::conversation::text::shorten;
use crate::log::OrLog;
use crate::project::checkpoints::{Checkpoints, Intent, Reach, Rewind, TurnSpan, UndoPlan};

const QUOTED_PROMPT_LENGTH: usize = 50;

pub enum Purpose {
    /// It goes back to before the prompt at this position.
    Undo {
        conversation: String,
        position: usize,
        takes_files: bool,
        takes_conversation: bool,
    },
    Redo {
        conversation: String,
        reversed: Rewind,
    },
    /// It completes a rewind that was cut short.
    Finish(Rewind),
}

/// A plan, and what the user must hear before it is applied.
struct Proposal {
    purpose: Purpose,
    plan: UndoPlan,
    database_in_use: Option<PathBuf>,
    doubts: Option<String>,
}

struct Applied {
    rewind: Rewind,
    report: String,
    changed_files: Vec<PathBuf>,
}

impl Purpose {
    fn plan(&self, checkpoints: &Checkpoints) -> Result<UndoPlan> {
        match self {
            Purpose::Undo { takes_files: false, .. } => Ok(UndoPlan::default()),
            Purpose::Undo { conversation, position, .. } => checkpoints.plan(TurnSpan::From(conversation, *position)),
            Purpose::Redo { reversed, .. } => checkpoints.plan_to_reverse(reversed),
            Purpose::Finish(rewind) => checkpoints.plan_to_finish(rewind),
        }
    }
}

/// `reach` is `None` if the user has not said how much to take back.
pub fn carry_out(context: &Context, purpose: Purpose, reach: Option<Reach>) -> View {
    let checkpoints = context.engine.checkpoints.clone();
    let report = Report::new(context);
    let propose = move || {
        let plan = purpose.plan(&checkpoints)?;
        let decision = plan.decide(Reach::Agent);
        let database_in_use = decision.databases_in_use().first().map(PathBuf::from);
        let doubts = report.doubts(&decision);
        Ok(Proposal { purpose, plan, database_in_use, doubts })
    };
    View::blocking(tr!("Working out what to take back"), propose, move |context, proposal| match reach {
        Some(reach) => Ok(apply(context, proposal, reach)),
        None => ask(context, proposal),
    })
}

fn ask(context: &Context, proposal: Proposal) -> Result<View> {
    if let Some(database) = &proposal.database_in_use {
        let shown = context.engine.project.start_folder().display(database);
        return offer_to_stop_jobs(context, proposal.purpose, &shown);
    }
    let Some(listing) = proposal.doubts.clone() else { return Ok(apply(context, proposal, Reach::Agent)) };
    if !context.can_ask {
        bail!("{listing}\nNothing was changed. Add --yes to take them back too, or --spare to leave them");
    }
    let options = vec![('n', tr!("No, leave these as they are")), ('y', tr!("Yes, take them back"))];
    let form = Form::Options { question: tr!("Take these back too?"), options };
    Ok(View::text(listing).and(View::dialog(form, move |context, response| {
        let reach = if response == Response::Key('y') { Reach::Everything } else { Reach::Agent };
        Ok(apply(context, proposal, reach))
    })))
}

/// The program that has a database open is most often a server that the agent started.
fn offer_to_stop_jobs(context: &Context, purpose: Purpose, database: &str) -> Result<View> {
    let problem = message!("a running program has {database} open, and would corrupt it if it went back now");
    let workspace = context.workspace.filter(|workspace| context.can_ask && workspace.shell.has_processes()).cloned();
    let Some(workspace) = workspace else {
        bail!("{problem}. Nothing was changed. Stop that program, or add --spare to take back only the rest");
    };
    let question = tr!("First, {problem}. Stop the agent's background jobs and go on?");
    Ok(View::dialog(Form::Confirm { question }, move |_, response| {
        if response != Response::Key('y') {
            return Ok(View::text(tr!("Nothing was changed.")));
        }
        let stop = async move { workspace.shell.end_all_processes().await };
        Ok(View::wait(tr!("Stopping the jobs"), stop, move |context, ()| Ok(carry_out(context, purpose, None))))
    }))
}

fn apply(context: &Context, proposal: Proposal, reach: Reach) -> View {
    let checkpoints = context.engine.checkpoints.clone();
    let report = Report::new(context);
    let change_files = move || {
        let Proposal { purpose, plan, .. } = proposal;
        let decision = plan.decide(reach);
        let (rewind, failures) = match purpose {
            Purpose::Undo { conversation, position, takes_conversation, .. } => {
                let length = takes_conversation.then_some(position);
                checkpoints.apply(&decision.taken, &conversation, Intent::Undo { length })?
            }
            Purpose::Redo { conversation, reversed } => {
                let intent = reversed.intent_to_reverse(decision.overrules_doubt());
                checkpoints.apply(&decision.taken, &conversation, intent)?
            }
            Purpose::Finish(rewind) => (rewind, checkpoints.resume(&decision.taken)?),
        };
        let report = report.outcome(&decision, &failures, &plan.remarks);
        if !failures.is_empty() {
            checkpoints.give_up_rewind(&rewind)?;
            bail!("{report}\nMend that and try again. /redo takes back what was done");
        }
        let places = decision.taken.iter().map(|step| step.git_folder.as_ref().unwrap_or(&step.path));
        Ok(Applied { rewind, report, changed_files: places.cloned().collect() })
    };
    View::blocking(tr!("Taking the changes back"), change_files, |context, applied| {
        let (arrived, view) = move_conversation(context, &applied.rewind)?;
        // A conversation that stays where it is still tells of the changes that are gone.
        if arrived == applied.rewind.conversation {
            context.engine.note_rewound_files(&arrived, &applied.changed_files)?;
        }
        let length = context.engine.host.store.length_of(&arrived)?;
        context.engine.checkpoints.finish_rewind(&applied.rewind, &arrived, length)?;
        Ok(View::text(applied.report).and(view))
    })
}

/// Gives the id of the conversation that the user goes on in.
fn move_conversation(context: &Context, rewind: &Rewind) -> Result<(String, View)> {
    let hint = View::text(tr!("/redo takes this back."));
    match &rewind.unfinished {
        // History is append-only, so the conversation goes back by carrying on in a shorter copy.
        Some(Intent::Undo { length: Some(length) }) => {
            let summary = context.conversation(Some(&rewind.conversation))?;
            let point = points(context, &summary)?.into_iter().find(|point| point.position == *length);
            let Point { words, source, .. } = point.context("the conversation has changed. Undo again")?;
            let copy = context.engine.fork(&summary, *length)?;
            let quoted = shorten(words.trim(), QUOTED_PROMPT_LENGTH);
            let note = View::text(tr!("The conversation is back to before \"{quoted}\"."));
            let draft = if source.is_prompt() { View::Draft(words) } else { View::nothing() };
            let view = View::Several(vec![open(context, &copy), note, draft, hint]);
            Ok((copy, view))
        }
        Some(Intent::Redo { conversation, .. }) => match context.conversation(Some(conversation)) {
            Ok(summary) => {
                context.engine.host.store.make_latest(&summary)?;
                Ok((conversation.clone(), open(context, conversation)))
            }
            // The user has deleted it.
            Err(_) => Ok((rewind.conversation.clone(), View::nothing())),
        },
        _ => Ok((rewind.conversation.clone(), hint)),
    }
}

/// Only the REPL has a conversation open. Leaving it ends its jobs.
fn open(context: &Context, id: &str) -> View {
    if context.current.is_none_or(|current| current == id) {
        return View::nothing();
    }
    let opened = View::Open(Start::Id(id.into()));
    if context.workspace.is_some_and(|workspace| workspace.shell.has_processes()) {
        context.engine.note_stopped_jobs(id).or_log("noting that jobs were stopped");
        return opened.and(View::text(tr!("The agent's background jobs were stopped.")));
    }
    opened
}
