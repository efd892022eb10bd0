//! Plain lines, for pipes, dumb terminals and subcommands.

use std::io::{self, BufRead, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use tokio::sync::mpsc;

use super::entry::{Entry, Meaning};
use super::render::attachment;
use super::render::style::{PLAIN, QR};
use super::render::table::Table;
use super::render::{Line, tool};
use super::session::{Happening, Session};
use super::{answer_in_words, describe_opened, screen, tty};
use crate::agent::{End, Start, Work};
use crate::commands::{Slash, View};
use crate::config::text_file::TextFile;
use crate::conversation::AttachmentKind;
use crate::conversation::text::printable;
use crate::conversation::{Answer, Approval, Event, Role};
use crate::signals::{self, Ending};

const WIDTH: usize = 120;

struct Plain {
    session: Session,
    lines: mpsc::Receiver<io::Result<String>>,
    /// Whether a person is typing. A script's next line must never answer a question.
    is_attended: bool,
    is_mid_line: bool,
    failed: bool,
}

/// Each line of input is one prompt or command. The status says whether all of them succeeded.
pub async fn run(session: Session, prompt: Option<String>) -> Result<ExitCode> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        let decode = |bytes: Vec<u8>| TextFile::decode(&bytes).text.trim_end_matches('\r').to_owned();
        io::stdin().lock().split(b'\n').try_for_each(|line| sender.blocking_send(line.map(decode)))
    });
    let mut plain = Plain { session, lines, is_attended: io::stdin().is_terminal(), is_mid_line: false, failed: false };
    let mut ending = Ending::watch()?;
    let mut status = tokio::select! {
        status = plain.converse(prompt) => status,
        signal = ending.next() => Ok(signals::exit_status(signal)),
    };
    plain.session.close().await?;
    if status.as_ref().is_err_and(is_closed_pipe) {
        status = Ok(ExitCode::SUCCESS);
    }
    status
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Prints a view that needs nothing from a REPL.
pub fn print_view(view: &View) -> Result<()> {
    let text = match view {
        View::Text(text) if io::stdout().is_terminal() && !text.contains('\n') && !text.starts_with(['{', '[']) => {
            Line::new(PLAIN, text)
                .wrapped(screen::size().0, &Line::default())
                .iter()
                .map(Line::text)
                .collect::<Vec<_>>()
                .join("\n")
        }
        View::Text(text) | View::Link(text) => printable(text.trim_end()).into_owned(),
        View::Qr(rows) if io::stdout().is_terminal() && screen::wants_colour() => {
            rows.lines().map(|row| format!("{QR}{row}{QR:#}")).collect::<Vec<_>>().join("\n")
        }
        View::Qr(rows) => rows.clone(),
        View::Warning(text) => return Ok(writeln!(io::stderr(), "{}", printable(text))?),
        View::Table(table) => {
            let width = if io::stdout().is_terminal() { screen::size().0 } else { usize::MAX };
            Table::from(table).lines(width).iter().map(Line::text).collect::<Vec<_>>().join("\n")
        }
        View::Diff { file, hunks } => {
            printable(&format!("--- a/{file}\n+++ b/{file}\n{}", hunks.trim_end_matches('\n'))).into_owned()
        }
        _ => return Ok(()),
    };
    tty::write(&(text + "\n"))
        .map_err(Into::into)
        .or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

impl Plain {
    async fn converse(&mut self, mut first: Option<String>) -> Result<ExitCode> {
        self.say(&self.session.engine.new_warnings().join("\n"))?;
        loop {
            let line = if first.is_some() { first.take() } else { self.read("> ").await? };
            let Some(entry) = line.map(Entry::from) else { break };
            let result = match entry.meaning(&self.session.engine.library()) {
                _ if entry.text.trim().is_empty() => continue,
                Meaning::Prompt(input) => self.turn(Work::Prompt(input)).await,
                Meaning::Shell(command) => self.turn(Work::Shell(command.into())).await,
                Meaning::Slash(line) => {
                    match Slash::read(line).and_then(|command| command.run(&self.session.context(false))) {
                        Ok(View::Exit) => break,
                        Ok(view) => self.show(view).await,
                        Err(error) => Err(error),
                    }
                }
            };
            match result {
                Err(error) if is_closed_pipe(&error) => return Err(error),
                Err(error) => {
                    self.failed = true;
                    self.session.errors.push(format!("{error:#}"));
                    self.say(&format!("Error: {error:#}"))?;
                }
                Ok(()) => {}
            }
        }
        Ok(if self.failed && !self.is_attended { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    async fn read(&mut self, prompt: &str) -> io::Result<Option<String>> {
        if self.is_attended {
            tty::write(prompt)?;
        }
        self.lines.recv().await.transpose()
    }

    async fn show(&mut self, view: View) -> Result<()> {
        for view in view.into_parts() {
            match view {
                View::Open(start) => {
                    self.session.open(&start).await?;
                    self.say(&describe_opened(&self.session, &start))?;
                }
                View::Reconfigure => self.session.reconfigure().await?,
                View::Use(model) => self.session.use_model(model),
                View::Wait(wait) => {
                    let next = wait.work.await(&self.session.context(false))?;
                    Box::pin(self.show(next)).await?;
                }
                View::Work(work) => self.turn(work).await?,
                view => print_view(&view)?,
            }
        }
        Ok(())
    }

    async fn turn(&mut self, work: Work) -> Result<()> {
        self.session.begin(work);
        loop {
            match self.session.next().await? {
                Happening::Event(Event::TextDelta(text)) => {
                    self.is_mid_line = !text.ends_with('\n');
                    tty::write(&printable(&text))?;
                }
                Happening::Event(Event::Stored(message)) => {
                    self.say("")?;
                    for result in message.results() {
                        let lines = [tool::headline(result, WIDTH)].into_iter().chain(tool::body(result, WIDTH));
                        lines.map(|line| line.text()).try_for_each(|line| self.say(&line))?;
                    }
                    if message.role == Role::User {
                        for attachment in message.attachments() {
                            self.say(&match attachment.kind {
                                AttachmentKind::OwnCommandOutput => attachment.body.clone().unwrap_or_default(),
                                _ => format!("[{}]", attachment::label(&attachment.kind)),
                            })?;
                        }
                    }
                }
                Happening::Event(Event::Retrying(retry)) => self.say(&retry.to_string())?,
                Happening::Event(Event::Failover(failover)) => self.say(&failover.to_string())?,
                Happening::Event(Event::Approval(approval)) => approval.answer(self.ask(&approval).await?),
                Happening::Event(Event::Notice(notice)) => self.say(&notice)?,
                Happening::Event(_) => {}
                Happening::Ended(End::Failed(error), _) => return Err(error),
                Happening::Ended(End::OutOfSteps, _) => bail!("stopped at --max-turns"),
                Happening::Ended(End::HandedOff(id), _) => {
                    return Box::pin(self.show(View::Open(Start::Id(id)))).await;
                }
                Happening::Ended(End::Done | End::Interrupted, _) => return Ok(()),
            }
        }
    }

    async fn ask(&mut self, approval: &Approval) -> Result<Answer> {
        let question = &approval.question;
        if !self.is_attended {
            return Ok(Answer::Unattended);
        }
        self.say(&format!("{} {}\n{}", question.tool, question.subject, question.diff.as_deref().unwrap_or_default()))?;
        // A line typed ahead was not meant as an answer.
        while self.lines.try_recv().is_ok() {}
        let always = if question.rule.is_some() { ", always," } else { "," };
        let typed =
            self.read(&format!("This {}. Go ahead? [y]es{always} or no with a reason: ", question.reason)).await?;
        Ok(answer_in_words(&typed.unwrap_or_default()))
    }

    /// Prints whole lines, first ending any that a streamed answer left open.
    fn say(&mut self, text: &str) -> io::Result<()> {
        let start = if std::mem::take(&mut self.is_mid_line) { "\n" } else { "" };
        let text = printable(text.trim_end());
        tty::write(&format!("{start}{text}{}", if text.is_empty() { "" } else { "\n" }))
    }
}
