//! `context -p`: one task, with nobody to ask.

mod json;
mod stdin;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
pub use stdin::task;

use crate::agent::{Control, End, Engine, Outcome, Start, Work};
use crate::conversation::Answer;
use crate::conversation::text::{printable, shorten};
use crate::conversation::{Approval, Event, Events};
use crate::signals::Ending;

const INTERRUPTED: u8 = 130;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// The answer alone
    #[default]
    Text,
    /// One object with the answer, the conversation's id and usage
    Json,
    /// One object a line for each event, then the same result
    StreamJson,
}

struct Reporter {
    format: Format,
    refused: Vec<Approval>,
}

pub async fn run(engine: &Engine, start: &Start, work: Work, format: Format) -> Result<ExitCode> {
    let started = Instant::now();
    let (events, mut inbox) = Events::channel();
    let mut agent = engine.agent(start, None, events).await?;
    let id = agent.conversation.id.clone();
    if format == Format::StreamJson {
        print(&json::start(&id, &agent.model.route()))?;
    }
    let mut ending = Ending::watch()?;
    let (control, mut reporter) = (Control::default(), Reporter { format, refused: Vec::new() });
    for warning in engine.new_warnings() {
        warn(&warning);
    }
    let mut turn = Box::pin(agent.run(work, &control));
    let outcome = loop {
        let go_on = tokio::select! {
            biased;
            _ = ending.next() => false,
            Some(event) = inbox.recv() => reporter.report(event).is_ok(),
            outcome = &mut turn => break outcome,
        };
        if !go_on {
            control.cancel.cancel();
        }
    };
    while let Ok(event) = inbox.try_recv() {
        reporter.report(event).ok();
    }
    drop(turn);
    agent.settle().await;
    reporter.finish(&outcome, Some(&id), started)
}

/// Reports a failure that came before any turn, in the format that the caller expects.
pub fn report_failure(error: &anyhow::Error, format: Format) -> ExitCode {
    let outcome = Outcome { end: End::Failed(anyhow::anyhow!("{error:#}")), ..Outcome::default() };
    Reporter { format, refused: Vec::new() }.finish(&outcome, None, Instant::now()).unwrap_or(ExitCode::FAILURE)
}

impl Reporter {
    fn report(&mut self, event: Event) -> io::Result<()> {
        if self.format == Format::StreamJson {
            json::event(&event).iter().try_for_each(print)?;
        }
        match event {
            Event::Retrying(retry) => warn(&retry.to_string()),
            Event::Failover(failover) => warn(&failover.to_string()),
            Event::Notice(notice) => warn(&notice),
            Event::Approval(approval) => {
                let question = &approval.question;
                let advice = question
                    .rule
                    .as_ref()
                    .map(|rule| format!(". To allow it, pass --allowedTools with {}", shorten(rule, 200)));
                warn(&format!("refused {}, which {}{}", question.tool, question.reason, advice.unwrap_or_default()));
                approval.answer(Answer::Unattended);
                self.refused.push(approval);
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&self, outcome: &Outcome, id: Option<&str>, started: Instant) -> Result<ExitCode> {
        let printed = match self.format {
            Format::Text if outcome.answer.is_empty() => Ok(()),
            Format::Text => print(&printable(outcome.answer.trim_end_matches('\n'))),
            _ => print(&json::result(outcome, id, started.elapsed(), &self.refused)),
        };
        // A reader that has gone, such as `head`, has had all it wanted.
        if !printed.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            printed.context("cannot print the answer")?;
        }
        let (problem, status) = match &outcome.end {
            End::Done => return Ok(ExitCode::SUCCESS),
            End::HandedOff(id) => (format!("--continue, or --resume {id}, starts from the handoff"), 0),
            End::Interrupted => ("interrupted. --continue takes the conversation up again".into(), INTERRUPTED),
            End::OutOfSteps => ("stopped at --max-turns. --continue takes the conversation up again".into(), 1),
            End::Failed(error) => (format!("{error:#}"), 1),
        };
        warn(&problem);
        Ok(status.into())
    }
}

fn print(line: &impl std::fmt::Display) -> io::Result<()> {
    io::stdout().write_all(format!("{line}\n").as_bytes())
}

pub fn warn(message: &str) {
    writeln!(io::stderr(), "context: {}", printable(message)).ok();
}
