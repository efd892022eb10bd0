//! `/jobs`: the commands that run on in the background.

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};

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
            jobs.iter().find(|job| job.id == id).with_context(|| format!("there is no job {id}. /jobs lists them"))
        };
        match self.action {
            Some(Action::Output { id }) => {
                let output = find(id)?.job.last_lines(SHOWN_LINES);
                let masked = workspace.permissions.masker().mask(&output).into_owned();
                Ok(View::text(if masked.is_empty() { "It has printed nothing new.".into() } else { masked }))
            }
            Some(Action::Stop { id }) => {
                let found = find(id)?.clone();
                let stop = async move { found.stop().await };
                Ok(View::wait("Stopping the job", stop, move |_, ()| Ok(View::text(format!("Job {id} has ended.")))))
            }
            None if jobs.is_empty() => Ok(View::text("There are no background jobs.")),
            None => {
                let mut rows = Vec::new();
                for job in &jobs {
                    let command = shorten(&job.command, LONGEST_COMMAND).replace('\n', " ");
                    rows.push(vec![job.id.to_string(), job.state(), command]);
                }
                Ok(View::table(TextTable { headings: vec!["Job", "State", "Command"], rows }))
            }
        }
    }
}
