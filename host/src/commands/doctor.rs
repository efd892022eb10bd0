//! `/doctor`.

use anyhow::Result;
use clap::Args;
use context_language::tr;

use super::{Context, TextTable, View};
use crate::agent::Diagnosis;

#[derive(Args)]
pub struct Doctor {
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self, context: &Context) -> Result<View> {
        let diagnosis = context.engine.clone().diagnose();
        Ok(View::wait(tr!("Compiling the plugins"), diagnosis, move |_, diagnosis| Ok(self.report(diagnosis?))))
    }

    fn report(self, diagnosis: Diagnosis) -> View {
        if self.json {
            return View::json(diagnosis.into_checks());
        }
        let rows =
            diagnosis.checks.into_iter().map(|check| vec![check.label().shown(), check.detail.shown()]).collect();
        let table = View::table(TextTable { headings: Vec::new(), rows });
        // In the table, its commands would be wrapped.
        let remedy = diagnosis.remedy.unwrap_or_default().shown();
        View::Several([table].into_iter().chain(remedy.lines().map(View::link)).collect())
    }
}
