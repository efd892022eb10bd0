//! `/jobs`: the commands that run on in the background.

use anyhow::Result;
use clap::{Args, Subcommand};
use context_language::{Context as _, message, shown, tr};

use super::{Context, TextTable, View};
use crate::conversation::text::shorten;

const SHOWN_LINES: usize = 30;
const LONGEST_COMMAND: usize = 100;

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub struct Jobs {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show the end of what a job has printed since the model last read it
    Output {
        /// The job's number
        id: usize,
    },
    /// End a job
    Stop {
        /// The job's number
        id: usize,
    },
}

impl Jobs {
    pub fn run(self, context: &Context) -> Result<View> {
        let workspace = context.workspace.context("jobs belong to a running conversation")?;
        let jobs = workspace.jobs.all();
        let find = |id| {
            jobs.iter().find(|job| job.id == id).with_context(|| message!("there is no job {id}. /jobs lists them"))
        };
        match self.action {
            Some(Action::Output { id }) => {
                let output = find(id)?.job.last_lines(SHOWN_LINES);
                let masked = workspace.permissions.masker().mask(&output).into_owned();
                Ok(View::text(if masked.is_empty() { tr!("It has printed nothing new.") } else { masked }))
            }
            Some(Action::Stop { id }) => {
                let found = find(id)?.clone();
                let stop = async move { found.stop().await };
                Ok(View::wait(tr!("Stopping the job"), stop, move |_, ()| Ok(View::text(tr!("Job {id} has ended.")))))
            }
            None if jobs.is_empty() => Ok(View::text(tr!("There are no background jobs."))),
            None => {
                let mut rows = Vec::new();
                for job in &jobs {
                    let command = shorten(&job.command, LONGEST_COMMAND).replace('\n', " ");
                    rows.push(vec![job.id.to_string(), shown(job.state()), command]);
                }
                Ok(View::table(TextTable { headings: vec![tr!("Job"), tr!("State"), tr!("Command")], rows }))
            }
        }
    }
}
