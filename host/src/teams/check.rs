//! Runs the check on a team's work, and tells a failure that was there before the run from a new one.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use context_language::{bail, ensure, message, shown, tr};
use regex::Regex;
use tokio_util::sync::CancellationToken;

use super::prompts;
use super::results::{self, TaskResult, TaskStatus};
use super::team_run::{Assignment, Interrupted, StartingPoint, TeamRun, halts_run};
use crate::agent::{End, Work};
use crate::conversation::text::shorten;
use crate::store::runs::{CheckRecord, CheckVerdict, Fix, FixOccasion, MemberJob};
use crate::window;

const SHOWN_CHARACTERS: usize = 2000;

/// Times, counts, addresses and line numbers differ between two runs of one failure. A number within a name does not.
static CHANGING_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\b(?:0x[0-9a-f]+|[0-9]+(?:ms|s|m)?)\b").expect("the pattern is a constant, and tested")
});

pub struct CheckOutcome {
    pub record: CheckRecord,
    pub output: String,
    /// Whether a failure from before the run has gone, which shows that the run is about those failures.
    has_fewer_failures: bool,
}

impl CheckOutcome {
    fn has_new_failures(&self) -> bool {
        matches!(self.record.verdict, CheckVerdict::Failed | CheckVerdict::FailsFurther)
    }
}

/// How often each line that reports a failure occurs. If none does, all lines count.
fn failures(output: &str) -> HashMap<String, usize> {
    let has_signs = output.lines().any(window::is_failure);
    let mut counts = HashMap::new();
    for line in output.lines().filter(|line| !has_signs || window::is_failure(line)) {
        let words: Vec<_> = line.split_whitespace().map(|word| CHANGING_NUMBER.replace_all(word, "#")).collect();
        *counts.entry(words.join(" ")).or_default() += 1;
    }
    counts
}

fn has_new_failures(before: &str, after: &str) -> bool {
    let earlier = failures(before);
    failures(after).iter().any(|(line, count)| earlier.get(line).is_none_or(|known| known < count))
}

impl TeamRun {
    pub(super) fn check_command(&self) -> Result<Option<String>> {
        Ok(self.team()?.test_command.or(self.run()?.details.planned_check))
    }

    /// Gives its output if it fails. Without a starting point, it runs in the user's own files.
    async fn run_check(
        &self,
        command: &str,
        start: Option<StartingPoint>,
        cancel: &CancellationToken,
    ) -> Result<Option<String>> {
        // The worktree is always new, so that nothing that an earlier check left behind can count.
        let mut job = MemberJob::new("check");
        if let Some(StartingPoint { commit, earlier }) = start {
            job.worktree = Some(self.repository()?.add("check", &commit, &earlier).await?);
        }
        let orchestrator = self.orchestrator()?;
        let label = tr!("check");
        let mut member = self.start_member(Assignment::writing(&orchestrator, &label, None), &job, cancel).await?;
        let outcome = member.worker.run(Work::Check(command.into()), cancel.clone()).await;
        ensure!(!cancel.is_cancelled(), Interrupted);
        let place = self.place_of(&job).unwrap_or_else(|_| self.engine.project.top().into());
        Ok((!matches!(outcome.end, End::Done)).then(|| without_place(&outcome.answer, &place)))
    }

    /// `None` if the run has no check.
    pub(super) async fn check(
        &self,
        start: Option<StartingPoint>,
        cancel: &CancellationToken,
    ) -> Result<Option<CheckOutcome>> {
        let Some(command) = self.check_command()? else { return Ok(None) };
        let commit = start.as_ref().map(|start| start.commit.clone());
        let failure = self.run_check(&command, start, cancel).await?;
        let mut verdict = if failure.is_some() { CheckVerdict::Failed } else { CheckVerdict::Passed };
        let mut has_fewer_failures = false;
        if let Some((output, base)) = failure.as_ref().zip(self.run()?.base) {
            let mut baselines = self.baselines.lock().await;
            if !baselines.contains_key(&base) {
                let start = StartingPoint { commit: base.clone(), earlier: Vec::new() };
                baselines.insert(base.clone(), self.run_check(&command, Some(start), cancel).await?);
            }
            if let Some(before) = &baselines[&base] {
                has_fewer_failures = has_new_failures(output, before);
                verdict = if has_new_failures(before, output) {
                    CheckVerdict::FailsFurther
                } else {
                    CheckVerdict::FailsAsBefore
                };
            }
        }
        Ok(Some(CheckOutcome {
            record: CheckRecord { command, commit, verdict },
            output: failure.unwrap_or_default(),
            has_fewer_failures,
        }))
    }

    /// The same for the merged work, which goes on record. A commit that has passed is not checked again.
    async fn check_merged(&self, commit: Option<&String>, cancel: &CancellationToken) -> Result<Option<CheckOutcome>> {
        let command = self.check_command()?;
        let has_passed = |record: &CheckRecord| {
            record.verdict == CheckVerdict::Passed
                && commit.is_some_and(|commit| record.commit.as_ref() == Some(commit))
                && command.as_ref() == Some(&record.command)
        };
        if let Some(record) = self.run()?.details.check.filter(has_passed) {
            return Ok(Some(CheckOutcome { record, output: String::new(), has_fewer_failures: false }));
        }
        let outcome = self.check(self.merged_start(commit)?, cancel).await?;
        self.change_details(|details| details.check = outcome.as_ref().map(|outcome| outcome.record.clone()))?;
        if let Some(CheckOutcome { record, output, .. }) = &outcome {
            let kind = if record.verdict == CheckVerdict::Passed { "check.passed" } else { "check.failed" };
            self.note(kind, None, &format!("{}\n{output}", record.command))?;
        }
        Ok(outcome)
    }

    /// The commit as it has no new failures. The orchestrator gets one try at mending them.
    pub(super) async fn checked(&self, commit: Option<String>, cancel: &CancellationToken) -> Result<Option<String>> {
        let needs_mending = |outcome: &CheckOutcome| outcome.has_new_failures() || outcome.has_fewer_failures;
        let Some(mut failed) = self.check_merged(commit.as_ref(), cancel).await?.filter(needs_mending) else {
            return Ok(commit);
        };
        let first = (!failed.has_new_failures()).then(|| failed.record.clone());
        let key = format!("mend {}", commit.as_deref().unwrap_or_default());
        let job = self.job(&key, "mend", async { self.merged_start(commit.as_ref()) }).await?;
        let summary = match &job.failure {
            Some(_) => Ok(tr!("You mended it by hand.")),
            None => {
                self.tell(tr!("`{}` fails, so the orchestrator is mending it", failed.record.command));
                self.have_fixed(&job, &tr!("mending"), prompts::failed_check(&self.run()?, &failed), cancel).await?
            }
        };
        if let Ok(summary) = summary {
            let fix = Fix { occasion: FixOccasion::Check, summary, worktree: job.worktree.clone() };
            self.change_details(|details| {
                details.fixes.retain(|earlier| earlier.worktree != fix.worktree);
                details.fixes.push(fix.clone());
            })?;
            let mended = self.collect(&job, None).await?;
            match self.check_merged(mended.as_ref(), cancel).await?.filter(CheckOutcome::has_new_failures) {
                Some(still) => failed = still,
                None => return Ok(mended),
            }
            self.change_details(|details| details.fixes.retain(|other| *other != fix))?;
        }
        if first.is_some() {
            // The work broke nothing, so the user decides about it as it was.
            self.change_details(|details| details.check.clone_from(&first))?;
            return Ok(commit);
        }
        self.ledger(|ledger| {
            ledger.save_job(&MemberJob { failure: Some("the check still fails".into()), ..job.clone() })
        })?;
        let id = self.short_id();
        let advice = match self.place_of(&job) {
            Ok(place) => message!(
                "Your files are untouched. Mend it in {} and /run resume {id}, or take it as it is with /run apply {id}",
                place.display()
            ),
            Err(_) => message!("The work is in your files, and /undo takes it back"),
        };
        bail!("`{}` fails:\n{}\n{advice}", failed.record.command, excerpt(&failed.output))
    }

    /// Has the orchestrator change the merged work. Gives its summary, or else why it did not.
    pub(super) async fn have_fixed(
        &self,
        job: &MemberJob,
        label: &str,
        prompt: String,
        cancel: &CancellationToken,
    ) -> Result<Result<String, String>> {
        let orchestrator = self.orchestrator()?;
        let assignment = Assignment::writing(&orchestrator, label, Some(results::finish_task()));
        let mut member = self.start_member(assignment, job, cancel).await?;
        let said = match self.work_with_decisions(&mut member, label, &orchestrator, prompt, cancel).await {
            Ok(TaskResult { status: TaskStatus::Done, summary, .. }) => Ok(summary),
            Ok(TaskResult { summary, .. }) => Err(summary),
            Err(error) if halts_run(&error) => return Err(error),
            Err(error) => Err(shown(&error)),
        };
        let (Ok(words) | Err(words)) = &said;
        self.note(if said.is_ok() { "fix.done" } else { "fix.failed" }, Some(&orchestrator), words)?;
        Ok(said)
    }
}

fn without_place(output: &str, worktree: &Path) -> String {
    output.replace(&format!("{}/", worktree.display()), "").replace(&*worktree.to_string_lossy(), ".")
}

/// The whole of a short output, and of a long one the lines that report failures.
pub fn excerpt(output: &str) -> String {
    let failing: Vec<_> = output.lines().filter(|line| window::is_failure(line)).collect();
    let is_whole = output.len() <= SHOWN_CHARACTERS || failing.is_empty();
    shorten(&if is_whole { output.into() } else { failing.join("\n") }, SHOWN_CHARACTERS).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_new_unless_only_its_numbers_differ() {
        let before = "FAILED tests/a.py::test_1 - assert 1 == 2\n1 failed, 5 passed in 0.31s";
        for (after, is_new) in [
            ("FAILED tests/a.py::test_1 - assert 1 == 2\n1 failed, 7 passed in 12.02s", false),
            ("FAILED tests/a.py::test_2 - assert 1 == 2\n1 failed, 5 passed in 0.31s", true),
            (&format!("{before}\nFAILED tests/a.py::test_1 - assert 3 == 4"), true),
            ("ImportError: no module named b", true),
        ] {
            assert_eq!(has_new_failures(before, after), is_new, "{after}");
        }
        assert!(has_new_failures("a differs", "a differs\nb differs") && !has_new_failures("a differs", "a differs"));
    }
}
