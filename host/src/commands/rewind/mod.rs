//! `/rewind`, `/undo` and `/redo`.

mod report;
mod steps;

use anyhow::Result;
use clap::Args;
use context_language::{Context as _, Phrase, bail, counted, message, phrase, tr};
use steps::{Purpose, carry_out};

use super::{Choice, Context, Form, Response, TextTable, View};
use crate::conversation::Source;
use crate::conversation::text::shorten;
use crate::project::checkpoints::{self, Intent, Reach};
use crate::store::Summary;

const LABEL_LENGTH: usize = 100;
const LOOKING: Phrase = phrase!("Reading the checkpoints");

#[derive(Args, Clone, Copy, Default)]
pub struct UndoArgs {
    /// Only the files
    #[arg(long, conflicts_with = "conversation")]
    files: bool,
    /// Only the conversation
    #[arg(long)]
    conversation: bool,
    #[command(flatten)]
    consent: ConsentFlags,
}

#[derive(Args, Clone, Copy, Default)]
pub struct ConsentFlags {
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

impl ConsentFlags {
    /// This is `None` if the user has not said.
    fn reach(self) -> Option<Reach> {
        let flags = [(self.yes, Reach::Everything), (self.spare, Reach::Agent), (self.edits_only, Reach::Edits)];
        flags.into_iter().find_map(|(is_given, reach)| is_given.then_some(reach))
    }
}

#[derive(Args)]
pub struct RewindArgs {
    /// Go back to before this prompt, counting from 1 [default: choose from a list]
    #[arg(value_name = "N")]
    prompt: Option<usize>,
    #[command(flatten)]
    scope: UndoArgs,
}

/// One of the user's prompts.
struct Point {
    position: usize,
    words: String,
    source: Source,
}

impl Point {
    fn label(&self) -> String {
        shorten(self.words.trim(), LABEL_LENGTH).into_owned()
    }
}

fn points(context: &Context, summary: &Summary) -> Result<Vec<Point>> {
    let mut points = Vec::new();
    for (position, message) in context.engine.host.store.messages_of(summary)?.iter().enumerate() {
        // The user's own commands are not the agent's to take back, and a team's run is one step.
        if !matches!(message.source, Source::OwnCommand | Source::ToTeam)
            && let Some(words) = message.typed_words()
        {
            points.push(Point { position, words: words.into(), source: message.source });
        }
    }
    Ok(points)
}

impl RewindArgs {
    pub fn run(self, context: &Context) -> Result<View> {
        let summary = context.conversation(None)?;
        let points = points(context, &summary)?;
        if points.is_empty() {
            bail!("this conversation has no prompts yet");
        }
        if let Some(number) = self.prompt {
            let point = number.checked_sub(1).and_then(|index| points.get(index));
            let point =
                point.with_context(|| message!("this conversation's prompts run from 1 to {}", points.len()))?;
            return Ok(go_back(context, summary.id, point.position, self.scope));
        }
        if !context.can_ask {
            let rows = (1..).zip(&points).map(|(number, point): (usize, _)| vec![number.to_string(), point.label()]);
            let table = TextTable { headings: vec![tr!("N"), tr!("Prompt")], rows: rows.collect() };
            return Ok(View::table(table).and(View::text(tr!("Give one of these numbers."))));
        }
        let latest_first = points.iter().enumerate().rev();
        let choices = latest_first.map(|(index, point)| Choice { label: point.label(), note: (index + 1).to_string() });
        Ok(View::pick(tr!("Go back to before"), choices.collect(), move |context, from_end| {
            let point = points.iter().nth_back(from_end).context("there is no such prompt")?;
            Ok(ask_for_scope(context, summary.id, point.position, self.scope))
        }))
    }
}

fn ask_for_scope(context: &Context, conversation: String, position: usize, scope: UndoArgs) -> View {
    if scope.files || scope.conversation {
        return go_back(context, conversation, position, scope);
    }
    let options = vec![('b', tr!("Files and conversation")), ('f', tr!("Files only")), ('c', tr!("Conversation only"))];
    View::dialog(Form::Options { question: tr!("What should go back?"), options }, move |context, response| {
        let chosen =
            UndoArgs { files: response == Response::Key('f'), conversation: response == Response::Key('c'), ..scope };
        Ok(go_back(context, conversation, position, chosen))
    })
}

fn go_back(context: &Context, conversation: String, position: usize, scope: UndoArgs) -> View {
    let purpose =
        Purpose::Undo { conversation, position, takes_files: !scope.conversation, takes_conversation: !scope.files };
    carry_out(context, purpose, scope.consent.reach())
}

pub fn undo(context: &Context, scope: UndoArgs) -> View {
    let checkpoints = context.engine.checkpoints.clone();
    View::blocking(
        LOOKING.shown(),
        move || checkpoints.unfinished_rewind(),
        move |context, unfinished| {
            if let Some(rewind) = unfinished
                && !scope.conversation
            {
                return Ok(take_up(context, rewind, Direction::Undo, scope.consent));
            }
            let summary = context.conversation(None)?;
            let point = points(context, &summary)?.pop().context("there is nothing to undo")?;
            Ok(go_back(context, summary.id, point.position, scope))
        },
    )
}

pub fn redo(context: &Context, consent: ConsentFlags) -> View {
    let checkpoints = context.engine.checkpoints.clone();
    View::blocking(
        LOOKING.shown(),
        move || checkpoints.unfinished_rewind(),
        move |context, unfinished| match unfinished {
            Some(rewind) => Ok(take_up(context, rewind, Direction::Redo, consent)),
            None => redo_latest(context, consent),
        },
    )
}

/// Prompts that came after the undo would be left behind, so that is a question.
fn redo_latest(context: &Context, consent: ConsentFlags) -> Result<View> {
    let summary = context.conversation(None)?;
    let reversed =
        context.engine.checkpoints.rewind_to_redo(&summary.id)?.context("there is no rewind to take back")?;
    let newer = prompts_since(context, &summary, &reversed)?;
    let warning = message!(
        "You have sent {} since that undo. A redo leaves those in conversation {}, and mixes the earlier changes with theirs",
        counted(newer, "prompt"),
        summary.id
    );
    let purpose = Purpose::Redo { conversation: summary.id, reversed };
    if newer == 0 || consent.reach().is_some() {
        return Ok(carry_out(context, purpose, consent.reach()));
    }
    if !context.can_ask {
        bail!("{warning}.\nNothing was changed. Add --spare to redo all the same");
    }
    let question = Form::Confirm { question: tr!("Redo all the same?") };
    Ok(View::warning(tr!("{warning}.")).and(View::dialog(question, move |context, response| {
        Ok(if response == Response::Key('y') { carry_out(context, purpose, None) } else { View::nothing() })
    })))
}

/// How many prompts the conversation has had since a rewind that a redo would lead out of it.
fn prompts_since(context: &Context, summary: &Summary, rewind: &checkpoints::Rewind) -> Result<usize> {
    let length = context.engine.checkpoints.length_after(rewind)?;
    let Some(length) = length.filter(|_| rewind.conversation != summary.id) else { return Ok(0) };
    Ok(points(context, summary)?.iter().filter(|point| point.position >= length).count())
}

#[derive(PartialEq)]
enum Direction {
    Undo,
    Redo,
}

/// The command that was cut short finishes its work when it is given again, and the other one reverses that.
fn take_up(context: &Context, rewind: checkpoints::Rewind, wanted: Direction, consent: ConsentFlags) -> View {
    let was_undo = matches!(rewind.unfinished, Some(Intent::Undo { .. }));
    let finishes = was_undo == (wanted == Direction::Undo);
    let words = match (was_undo, finishes) {
        (true, true) => tr!("An undo was cut short, and this finishes it."),
        (true, false) => tr!("An undo was cut short, and this reverses it."),
        (false, true) => tr!("A redo was cut short, and this finishes it."),
        (false, false) => tr!("A redo was cut short, and this reverses it."),
    };
    let purpose = if finishes {
        Purpose::Finish(rewind)
    } else {
        Purpose::Redo { conversation: rewind.conversation.clone(), reversed: rewind }
    };
    View::text(words).and(carry_out(context, purpose, consent.reach()))
}
