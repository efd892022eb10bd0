//! The REPL in plain lines, for pipes and dumb terminals.

use std::io::{self, BufRead, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use context_language::{phrase, shown, tr};
use tokio::sync::mpsc;

use super::printing::{is_closed_pipe, print};
use super::render::{attachment, tool};
use super::{describe_opened, tty};
use crate::agent::Work;
use crate::config::text_file::TextFile;
use crate::conversation::text::printable;
use crate::conversation::{Answer, AttachmentKind, ConsentQuestion, Message, Question, Role};
use crate::session::{Client, Dialogs, Event, Operation, Session, TurnEnding};
use crate::sys::signals::EndSignals;

const WIDTH: usize = 120;

struct Plain {
    client: Client,
    lines: mpsc::Receiver<io::Result<String>>,
    /// Whether a person is typing. A script's next line must never answer a question.
    is_attended: bool,
    is_mid_line: bool,
    has_failed: bool,
    is_leaving: bool,
}

/// Each line of input is one prompt or command. The status says whether all of them succeeded.
pub async fn run(session: Session, prompt: Option<String>) -> Result<ExitCode> {
    serve(session, prompt, None).await
}

/// Does one piece of work, and puts its questions to the person at the terminal.
pub async fn attend(session: Session, work: Work) -> Result<ExitCode> {
    serve(session, None, Some(work)).await
}

async fn serve(mut session: Session, prompt: Option<String>, work: Option<Work>) -> Result<ExitCode> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        let decode = |bytes: Vec<u8>| TextFile::decode(&bytes).text.trim_end_matches('\r').to_owned();
        for line in io::stdin().lock().split(b'\n') {
            if sender.blocking_send(line.map(decode)).is_err() {
                break;
            }
        }
    });
    let mut plain = Plain {
        client: session.attach(Dialogs::NotShown),
        lines,
        is_attended: io::stdin().is_terminal(),
        is_mid_line: false,
        has_failed: false,
        is_leaving: false,
    };
    let mut ending = EndSignals::watch()?;
    let has_work = work.map(|work| session.begin(work, &plain.client)).is_some();
    let front_end = async {
        tokio::select! {
            status = async { if has_work { plain.follow_work().await } else { plain.converse(prompt).await } } => status,
            status = ending.next() => Ok(status),
        }
    };
    match session.run_until(front_end).await {
        Err(error) if is_closed_pipe(&error) => Ok(ExitCode::SUCCESS),
        status => status,
    }
}

impl Plain {
    async fn converse(&mut self, first: Option<String>) -> Result<ExitCode> {
        let first = first.filter(|text| !text.trim().is_empty());
        self.perform(Operation::Start { first: first.map(Into::into) }).await?;
        while !self.is_leaving
            && let Some(line) = self.read("> ").await?
        {
            if !line.trim().is_empty() {
                self.perform(Operation::Submit { entry: line.into(), is_follow_up: false }).await?;
            }
        }
        Ok(if self.has_failed && !self.is_attended { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    /// Shows all that follows from an operation.
    async fn perform(&mut self, operation: Operation) -> Result<()> {
        self.client.send(operation).await?;
        self.follow().await
    }

    async fn follow_work(&mut self) -> Result<ExitCode> {
        self.follow().await?;
        Ok(if self.has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    async fn follow(&mut self) -> Result<()> {
        while let Some(event) = self.client.next_while_busy().await {
            self.on_event(event).await?;
        }
        Ok(())
    }

    async fn read(&mut self, prompt: &str) -> io::Result<Option<String>> {
        if self.is_attended {
            tty::write(prompt)?;
        }
        self.lines.recv().await.transpose()
    }

    async fn on_event(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Opened { conversation, how, length, .. } => {
                self.say(&describe_opened(&conversation, how, length).unwrap_or_default())?;
            }
            Event::TextDelta(text) => {
                self.is_mid_line = !text.ends_with('\n');
                tty::write(&printable(&text))?;
            }
            Event::Stored { message, .. } => self.show_message(&message)?,
            Event::Retrying(retry) => self.say(&shown(&retry))?,
            Event::Failover(failover) => self.say(&shown(&failover))?,
            Event::Notice(text) | Event::Remark(text) => self.say(&text)?,
            Event::Asked { id, question, asker } => {
                self.say(&asker.map(|asker| tr!("{asker} asks:")).unwrap_or_default())?;
                let answer = self.ask(&question).await?;
                self.client.send(Operation::Answer { question: id, answer, phone: None }).await?;
            }
            Event::TurnEnded { result, .. } => match result.ending {
                TurnEnding::Failed(error) => self.fail(&error)?,
                TurnEnding::OutOfSteps => self.fail(&tr!("stopped at --max-turns"))?,
                TurnEnding::Done | TurnEnding::Interrupted | TurnEnding::HandedOff(_) => {}
            },
            Event::Output { output, .. } | Event::Shown(output) => print(&output)?,
            Event::Failed { error, .. } => self.fail(&error)?,
            Event::Exit => self.is_leaving = true,
            _ => {}
        }
        Ok(())
    }

    fn show_message(&mut self, message: &Message) -> io::Result<()> {
        self.say("")?;
        for result in message.results() {
            for line in [tool::headline(result, WIDTH)].into_iter().chain(tool::body(result, WIDTH)) {
                self.say(&line.text())?;
            }
        }
        if message.role == Role::User {
            for attachment in message.attachments() {
                match attachment.kind {
                    AttachmentKind::OwnCommandOutput => self.say(attachment.body.as_deref().unwrap_or_default())?,
                    _ => self.say(&format!("[{}]", attachment::label(&attachment.kind)))?,
                }
            }
        }
        Ok(())
    }

    async fn ask(&mut self, question: &Question) -> Result<Answer> {
        if !self.is_attended {
            return Ok(Answer::Unattended);
        }
        // A line typed ahead was not meant as an answer.
        while self.lines.try_recv().is_ok() {}
        match question {
            Question::Consent(question) => self.ask_for_consent(question).await,
            Question::Inquiry(inquiry) => {
                self.say(&inquiry.in_lines())?;
                let typed = self.read(&format!("{}: ", inquiry.how_to_answer().shown())).await?;
                // As in the full REPL, Enter alone takes the first option.
                let first = || inquiry.options.first().map(|option| option.label.clone());
                let words = typed.and_then(|words| if words.trim().is_empty() { first() } else { Some(words) });
                Ok(words.map_or(Answer::No(None), Answer::Reply))
            }
        }
    }

    async fn ask_for_consent(&mut self, question: &ConsentQuestion) -> Result<Answer> {
        self.say(&format!("{} {}\n{}", question.tool, question.subject, question.diff.as_deref().unwrap_or_default()))?;
        if let Some(purpose) = question.stated_purpose() {
            self.say(&purpose)?;
        }
        let consents = match question.rule {
            Some(_) if question.can_hold_everywhere => phrase!("[y]es, always, everywhere"),
            Some(_) => phrase!("[y]es, always"),
            None => phrase!("[y]es"),
        };
        let typed = self.read(&tr!("This {}. Go ahead? {consents}, or no with a reason: ", question.reason)).await?;
        Ok(Answer::from_words(&typed.unwrap_or_default()))
    }

    fn fail(&mut self, error: &str) -> io::Result<()> {
        self.has_failed = true;
        self.say(&tr!("Error: {error}"))
    }

    /// Prints whole lines, first ending any that a streamed answer left open.
    fn say(&mut self, text: &str) -> io::Result<()> {
        let start = if std::mem::take(&mut self.is_mid_line) { "\n" } else { "" };
        let text = printable(text.trim_end());
        tty::write(&format!("{start}{text}{}", if text.is_empty() { "" } else { "\n" }))
    }
}
