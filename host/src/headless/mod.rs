//! `context -p`: one task, with nobody to ask.

mod json;
mod stdin;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use context_language::{Context, shown, tr};
pub use stdin::task;

use crate::agent::{Engine, Start, Work};
use crate::conversation::text::{printable, quoted_rule};
use crate::conversation::{Answer, ConsentQuestion, Question};
use crate::session::{Client, Dialogs, Event, Operation, Output, Session, TurnEnding, TurnResult};
use crate::sys::signals::{EndSignals, INTERRUPTED_STATUS};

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
    refused: Vec<ConsentQuestion>,
}

pub async fn run(engine: &Engine, start: &Start, work: Work, format: Format) -> Result<ExitCode> {
    let started = Instant::now();
    let mut session = Session::new(engine.clone(), start).await?;
    let mut client = session.attach(Dialogs::NotShown);
    let id = client.state().conversation.clone();
    if format == Format::StreamJson {
        print(&json::start(&id, &client.state().model.route()))?;
    }
    let ending = EndSignals::watch()?;
    for warning in engine.new_warnings() {
        warn(&warning);
    }
    let mut reporter = Reporter { format, refused: Vec::new() };
    session.begin(work, &client);
    let mut result = session.run_until(reporter.follow(&mut client, ending)).await?;
    if let Some(output) = &engine.options.structured_output {
        // A script parses what is printed, so that is valid or else nothing.
        result.result = result.result.filter(|_| result.ending == TurnEnding::Done).map(|result| output.answer(result));
        result.answer = result.result.as_ref().map(ToString::to_string).unwrap_or_default();
    }
    reporter.finish(&result, Some(&id), started)
}

/// Reports a failure that came before any turn, in the format that the caller expects.
pub fn report_failure(error: &anyhow::Error, format: Format) -> ExitCode {
    let result = TurnResult { ending: TurnEnding::Failed(shown(error)), ..TurnResult::default() };
    Reporter { format, refused: Vec::new() }.finish(&result, None, Instant::now()).unwrap_or(ExitCode::FAILURE)
}

impl Reporter {
    /// Reports the turn's events, and refuses its questions, until it ends.
    async fn follow(&mut self, client: &mut Client, mut ending: EndSignals) -> Result<TurnResult> {
        loop {
            let event = tokio::select! {
                biased;
                _ = ending.next() => None,
                event = client.next() => Some(event?),
            };
            let operation = match event {
                Some(Event::TurnEnded { result, .. }) => return Ok(result),
                Some(Event::Asked { id, question, .. }) => {
                    if let Question::Consent(question) = &*question {
                        self.refuse(question.clone());
                    }
                    Operation::Answer { question: id, answer: Answer::Unattended, phone: None }
                }
                Some(event) if self.report(&event).is_ok() => continue,
                // A signal has come, or nobody reads on.
                _ => Operation::Interrupt,
            };
            client.send(operation).await?;
        }
    }

    fn report(&self, event: &Event) -> io::Result<()> {
        if self.format == Format::StreamJson
            && let Some(object) = json::event(event)
        {
            print(&object)?;
        }
        match event {
            Event::Retrying(retry) => warn(&shown(retry)),
            Event::Failover(failover) => warn(&shown(failover)),
            Event::Notice(notice) | Event::Shown(Output::Warning(notice)) => warn(notice),
            Event::Shown(output) if self.format == Format::Text => print(&printable(&output.plain_text()))?,
            _ => {}
        }
        Ok(())
    }

    fn refuse(&mut self, question: ConsentQuestion) {
        let mut warning = tr!("refused {}, which {}", question.tool, question.reason);
        if let Some(rule) = &question.rule {
            warning += &tr!(". To allow it, pass --allowedTools with {}", quoted_rule(rule));
        }
        warn(&warning);
        self.refused.push(question);
    }

    fn finish(&self, result: &TurnResult, id: Option<&str>, started: Instant) -> Result<ExitCode> {
        let printed = match self.format {
            Format::Text if result.answer.is_empty() => Ok(()),
            Format::Text if result.result.is_some() => print(&result.answer),
            Format::Text => print(&printable(result.answer.trim_end_matches('\n'))),
            _ => print(&json::result(result, id, started.elapsed(), &self.refused)),
        };
        // A reader that has gone, such as `head`, has had all it wanted.
        if !printed.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            printed.context("cannot print the answer")?;
        }
        let (problem, status) = match &result.ending {
            TurnEnding::Done => return Ok(ExitCode::SUCCESS),
            TurnEnding::HandedOff(id) => (tr!("--continue, or --resume {id}, starts from the handoff"), 0),
            TurnEnding::Interrupted => {
                (tr!("interrupted. --continue takes the conversation up again"), INTERRUPTED_STATUS)
            }
            TurnEnding::OutOfSteps => (tr!("stopped at --max-turns. --continue takes the conversation up again"), 1),
            TurnEnding::Failed(error) => (error.clone(), 1),
        };
        warn(&problem);
        Ok(status.into())
    }
}

pub fn print(line: &impl std::fmt::Display) -> io::Result<()> {
    io::stdout().write_all(format!("{line}\n").as_bytes())
}

pub fn warn(message: &str) {
    writeln!(io::stderr(), "context: {}", printable(message)).ok();
}
