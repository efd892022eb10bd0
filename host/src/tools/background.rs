//! The commands that run on in the background. Both the user and the model hear when one ends.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use context_language::{Message, message, tr};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::bash::{ending_of, searched_part};
use super::{Workspace, sandbox_notes};
use crate::access::ShellCommand;
use crate::conversation::text::shorten;
use crate::conversation::{Attachment, CommandEnding, Events, lock};
use crate::shell::{Before, FinishedCommand, Job};

const LONGEST_COMMAND: usize = 80;
/// So much of its output comes with the news of a job's end.
const LAST_LINES: usize = 5;

pub struct BackgroundJobs {
    events: Events,
    /// Each has a task that waits for its end.
    jobs: Mutex<Vec<(Arc<BackgroundJob>, AbortOnDropHandle<()>)>>,
    move_request: Notify,
}

pub struct BackgroundJob {
    /// Ids count from 1.
    pub id: usize,
    pub command: String,
    pub job: Arc<Job>,
    judged: Arc<ShellCommand>,
    before: Before,
    kind: JobKind,
    was_stopped: AtomicBool,
    /// Whether the model knows of its end.
    is_reported: AtomicBool,
}

#[derive(PartialEq)]
pub enum JobKind {
    Command,
    /// These are the processes that a finished command has left running, so its status says nothing of them.
    Leftovers,
}

impl BackgroundJobs {
    pub fn new(events: Events) -> BackgroundJobs {
        BackgroundJobs { events, jobs: Mutex::default(), move_request: Notify::new() }
    }

    /// Gives the id by which the model can return to the job.
    pub(super) fn add(
        &self,
        command: &str,
        judged: &Arc<ShellCommand>,
        before: &Before,
        job: Arc<Job>,
        kind: JobKind,
    ) -> usize {
        let mut jobs = lock(&self.jobs);
        let added = Arc::new(BackgroundJob {
            id: jobs.len() + 1,
            command: command.into(),
            kind,
            job,
            judged: judged.clone(),
            before: before.clone(),
            was_stopped: false.into(),
            is_reported: false.into(),
        });
        let watched = added.clone();
        let events = self.events.clone();
        let watch = tokio::spawn(async move {
            watched.job.ended().await;
            if !watched.was_stopped.load(Ordering::Relaxed) {
                events.notify(tr!("Job {}", watched.describe_end()));
            }
        });
        jobs.push((added, AbortOnDropHandle::new(watch)));
        jobs.len()
    }

    pub fn all(&self) -> Vec<Arc<BackgroundJob>> {
        lock(&self.jobs).iter().map(|(job, _)| job.clone()).collect()
    }

    pub fn count_running(&self) -> usize {
        lock(&self.jobs).iter().filter(|(found, _)| !found.job.is_over()).count()
    }

    /// Sends the command that is being waited for to the background, if there is one.
    pub fn request_move(&self) {
        self.move_request.notify_waiters();
    }

    pub(super) async fn move_requested(&self) {
        self.move_request.notified().await;
    }

    /// Words for the model on each job that has ended since it was last told.
    pub fn take_news(&self, workspace: &Workspace) -> Vec<Attachment> {
        let mut news = Vec::new();
        for found in self.all() {
            if found.job.is_over() && found.mark_reported() {
                let title = format!("job {}", found.describe_end());
                let mut lines = vec![found.job.last_lines(LAST_LINES)];
                lines.extend(found.explain_obstacles(&found.job.last_lines(usize::MAX), workspace));
                let output = lines.join("\n").trim().to_owned();
                news.push(Attachment::notice(if output.is_empty() {
                    title
                } else {
                    format!("{title}, after:\n{output}")
                }));
            }
        }
        news
    }
}

impl BackgroundJob {
    pub fn state(&self) -> Message {
        match self.job.status().map(ending_of) {
            _ if !self.job.is_over() => message!("running"),
            _ if self.was_stopped.load(Ordering::Relaxed) => message!("stopped"),
            Some(CommandEnding::ExitCode(code)) if self.kind == JobKind::Command => {
                message!("ended with exit code {code}")
            }
            Some(CommandEnding::Signal(signal)) if self.kind == JobKind::Command => {
                message!("killed by signal {signal}")
            }
            _ => message!("ended"),
        }
    }

    /// The notes on what the sandbox has kept from it, as far as `output` is new to the model.
    pub(super) fn explain_obstacles(&self, output: &str, workspace: &Workspace) -> Vec<String> {
        let has_failed =
            self.job.status().is_some_and(|status| !status.success()) && !self.was_stopped.load(Ordering::Relaxed);
        let command = FinishedCommand {
            job: &self.job,
            judged: &self.judged,
            before: &self.before,
            output: searched_part(output),
            has_failed,
        };
        let obstacles = workspace.shell.obstacles_of_job(&command);
        sandbox_notes::tell_user(&obstacles, workspace);
        sandbox_notes::explain(&obstacles, workspace)
    }

    fn describe_end(&self) -> Message {
        message!("{} ({}): {}", self.id, shorten(&self.command, LONGEST_COMMAND).replace('\n', " "), self.state())
    }

    /// Says whether the end was news to the model.
    pub(super) fn mark_reported(&self) -> bool {
        !self.is_reported.swap(true, Ordering::Relaxed)
    }

    pub async fn stop(&self) {
        if !self.job.is_over() {
            self.was_stopped.store(true, Ordering::Relaxed);
            self.job.kill().await;
        }
    }
}
