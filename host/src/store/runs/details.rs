//! The user's choices for a run, and the facts that its report is written from. This is a stored format, so a new
//! field needs a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunDetails {
    /// Whether each agent does the whole goal, and one of them wins.
    pub is_contest: bool,
    /// Whether the user has passed `--yes`.
    pub is_preapproved: bool,
    /// In US dollars.
    pub budget: Option<f64>,
    /// What was said in the conversation before it started.
    pub background: String,
    /// The check that the plan names. The team's own comes before it.
    pub planned_check: Option<String>,
    /// The latest check of the merged work.
    pub check: Option<CheckRecord>,
    pub review: Option<ReviewRecord>,
    /// What the orchestrator has done to the merged work.
    pub fixes: Vec<Fix>,
    /// One phrase for each test file that the merged work has deleted or weakened.
    pub flags: Vec<String>,
    /// The entries of a contest, by their tasks' ids.
    pub entries: BTreeMap<String, EntryRecord>,
    /// The id of the task that the user chose in a contest.
    pub winner: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CheckRecord {
    pub command: String,
    pub commit: Option<String>,
    pub verdict: CheckVerdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckVerdict {
    Passed,
    /// It failed in the same way before the run.
    FailsAsBefore,
    /// It failed before the run, and now fails in further ways.
    FailsFurther,
    Failed,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ReviewRecord {
    pub reviewers: Vec<String>,
    pub findings: Vec<Finding>,
    /// Why there is no review, if a reviewer could not give one.
    pub failure: Option<String>,
    /// Whether the orchestrator has dealt with the findings.
    pub is_answered: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub place: String,
    pub problem: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub occasion: FixOccasion,
    pub summary: String,
    pub worktree: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixOccasion {
    Check,
    Review,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct EntryRecord {
    /// The work that this is about. An entry that has been steered since must be judged again.
    pub commit: String,
    pub check: Option<CheckRecord>,
    pub files: usize,
    pub added_lines: usize,
    pub removed_lines: usize,
    /// One phrase for each test file that it has deleted or weakened.
    pub flags: Vec<String>,
    /// The reviewer's, from 1 for the best.
    pub rank: Option<usize>,
    pub comment: String,
}
