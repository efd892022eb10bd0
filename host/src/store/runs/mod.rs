//! Teams' runs. Each change and the messages that tell of it are one transaction.

mod details;
mod types;

use std::path::Path;

use anyhow::Result;
use context_language::{bail, shown};
pub use details::{CheckRecord, CheckVerdict, EntryRecord, Finding, Fix, FixOccasion, ReviewRecord, RunDetails};
use jiff::Timestamp;
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, Row, params};
pub use types::{Attempt, Cause, Mail, MemberJob, Run, RunMessage, RunState, Standing, Task, TaskState};

use super::{Store, rows};

/// An agent, its successes and failures, and its mean milliseconds a step.
type TrackRecord = (String, u32, u32, Option<f64>);

/// One run, inside a transaction.
pub struct Ledger<'a> {
    db: &'a Connection,
    run: &'a str,
}

fn run(row: &Row) -> rusqlite::Result<Run> {
    let (id, directory, team, goal, policy, state, contracts, base, merged, created_ms, details) = row.try_into()?;
    let details = serde_json::from_str(String::as_str(&details)).map_err(FromSqlError::other)?;
    Ok(Run { id, directory, team, goal, policy, state, contracts, base, merged, created_ms, details })
}

fn task(row: &Row) -> rusqlite::Result<Task> {
    let (id, run, domain, parent, agent, profile, brief, ids, state, cause, note, is_split, result) = row.try_into()?;
    let depends_on = String::as_str(&ids).split_whitespace().map(Into::into).collect();
    Ok(Task { id, run, domain, parent, agent, profile, brief, depends_on, state, cause, note, is_split, result })
}

impl Store {
    pub fn ledger<T>(&self, run: &str, work: impl FnOnce(&Ledger) -> Result<T>) -> Result<T> {
        self.transaction(|db| work(&Ledger { db, run }))
    }

    /// The latest first.
    pub fn runs_in(&self, directory: &Path, limit: u32) -> Result<Vec<Run>> {
        let query = "SELECT * FROM orchestration_runs WHERE directory = ? ORDER BY created_ms DESC LIMIT ?";
        self.with(|db| rows(db, query, params![directory.to_string_lossy(), limit], run))
    }

    /// By its id, or the start of it.
    pub fn find_run(&self, id: &str) -> Result<Run> {
        self.by_start("run", id, run)
    }

    pub fn find_task(&self, id: &str) -> Result<Task> {
        self.by_start("task", id, task)
    }

    fn by_start<T>(&self, noun: &str, id: &str, read: fn(&Row) -> rusqlite::Result<T>) -> Result<T> {
        let query =
            format!("SELECT * FROM orchestration_{noun}s WHERE id >= ?1 AND id < ?1 || '~' AND ?1 != '' LIMIT 2");
        let mut found = self.with(|db| rows(db, &query, [id.trim_end_matches(['.', '…']).to_lowercase()], read))?;
        match (found.pop(), found.is_empty(), noun) {
            (Some(only), true, _) => Ok(only),
            (Some(_), false, "run") => bail!("several runs have an id that starts with '{id}'. Give more of it"),
            (Some(_), false, _) => bail!("several tasks have an id that starts with '{id}'. Give more of it"),
            (None, _, "run") => bail!("no run has the id '{id}'. /run list shows them"),
            (None, ..) => bail!("no task has the id '{id}'. /run tasks RUN shows them"),
        }
    }

    pub fn track_records(&self) -> Result<Vec<TrackRecord>> {
        let query =
            "SELECT agent, sum(coalesce(standing = 'won', succeeded)), sum(coalesce(standing = 'lost', NOT succeeded)),
            total(duration_ms * succeeded) / sum(steps * succeeded) FROM orchestration_task_results GROUP BY agent";
        self.with(|db| rows(db, query, [], |row| row.try_into()))
    }

    /// Its agents' conversations go with it.
    pub fn delete_run(&self, id: &str) -> Result<()> {
        self.transaction(|db| {
            Ok(db
                .execute("DELETE FROM conversations WHERE parent = ?", [id])
                .and(db.execute("DELETE FROM orchestration_runs WHERE id = ?", [id]))?)
        })?;
        self.empty_log()
    }
}

impl Ledger<'_> {
    pub fn run(&self) -> Result<Run> {
        Ok(self.db.prepare_cached("SELECT * FROM orchestration_runs WHERE id = ?")?.query_row([self.run], run)?)
    }

    pub fn create(&self, run: &Run) -> Result<()> {
        let details = serde_json::to_string(&run.details)?;
        let values =
            params![self.run, run.directory, run.team, run.goal, run.policy, run.state, run.created_ms, details];
        Ok(self
            .db
            .execute("INSERT INTO orchestration_runs VALUES (?, ?, ?, ?, ?, ?, NULL, NULL, NULL, ?, ?)", values)
            .map(drop)?)
    }

    pub fn change_run(&self, change: impl FnOnce(&mut Run)) -> Result<Run> {
        let mut run = self.run()?;
        change(&mut run);
        let details = serde_json::to_string(&run.details)?;
        let values = params![run.policy, run.state, run.contracts, run.base, run.merged, details, self.run];
        self.db.execute(
            "UPDATE orchestration_runs SET (policy, state, contracts, base, merged, details) = (?, ?, ?, ?, ?, ?) WHERE id = ?",
            values,
        )?;
        Ok(run)
    }

    /// By domain, each domain's own before its members'.
    pub fn tasks(&self) -> Result<Vec<Task>> {
        rows(self.db, "SELECT * FROM orchestration_tasks WHERE run = ? ORDER BY domain, rowid", [self.run], task)
    }

    pub fn task(&self, id: &str) -> Result<Task> {
        Ok(self.db.prepare_cached("SELECT * FROM orchestration_tasks WHERE id = ?")?.query_row([id], task)?)
    }

    pub fn save(&self, task: &Task) -> Result<()> {
        let upsert = "INSERT INTO orchestration_tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13) ON CONFLICT DO UPDATE
            SET (agent, profile, brief, depends_on, state, cause, note, is_split, result) = (?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)";
        let Task {
            id, domain, parent, agent, profile, brief, depends_on, state, cause, note, is_split, result, ..
        } = task;
        let values = params![
            id,
            self.run,
            domain,
            parent,
            agent,
            profile,
            brief,
            depends_on.join(" "),
            state,
            cause,
            note,
            is_split,
            result
        ];
        Ok(self.db.prepare_cached(upsert)?.execute(values).map(drop)?)
    }

    pub fn fail(&self, error: &anyhow::Error) -> Result<()> {
        self.change_run(|run| run.state = RunState::Failed)?;
        self.note("run.failed", None, None, &shown(error))
    }

    pub fn note(&self, kind: &str, task: Option<&Task>, agent: Option<&str>, text: &str) -> Result<()> {
        let values = params![self.run, task.map(|task| &task.id), kind, agent, text, Timestamp::now().as_millisecond()];
        self.db.prepare_cached("INSERT INTO orchestration_messages VALUES (?, ?, ?, ?, ?, ?)")?.execute(values)?;
        match (kind, task) {
            ("domain-report", Some(task)) => self.db.execute(
                "REPLACE INTO orchestration_domain_reports VALUES (?, ?, ?)",
                [self.run, &task.domain, text],
            )?,
            ("run-report", _) => {
                self.db.execute("REPLACE INTO orchestration_run_reports VALUES (?, ?)", [self.run, text])?
            }
            _ => 0,
        };
        Ok(())
    }

    /// Saves a task, and says what became of it.
    pub fn record(&self, task: &Task, kind: &str, text: &str) -> Result<()> {
        self.save(task).and_then(|()| self.note(kind, Some(task), task.agent.as_deref(), text))
    }

    pub fn messages(&self) -> Result<Vec<RunMessage>> {
        rows(
            self.db,
            "SELECT task, kind, agent, text, time_ms FROM orchestration_messages WHERE run = ? ORDER BY rowid",
            [self.run],
            |row| {
                let (task, kind, agent, text, time_ms) = row.try_into()?;
                Ok(RunMessage { task, kind, agent, text, time_ms })
            },
        )
    }

    pub fn report(&self) -> Result<Option<String>> {
        Ok(rows(self.db, "SELECT text FROM orchestration_run_reports WHERE run = ?", [self.run], |row| row.get(0))?
            .pop())
    }

    pub fn add_attempt(&self, attempt: &Attempt) -> Result<()> {
        let Attempt { task, agent, succeeded, text, steps, duration_ms, usage, active_profile } = attempt;
        let values =
            params![task, agent, succeeded, text, steps, duration_ms, serde_json::to_string(usage)?, active_profile];
        Ok(self
            .db
            .execute("INSERT INTO orchestration_task_results VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)", values)
            .map(drop)?)
    }

    /// Oldest first.
    pub fn attempts(&self) -> Result<Vec<Attempt>> {
        let query = "SELECT task, results.agent, succeeded, text, steps, duration_ms, usage, active_profile
            FROM orchestration_tasks JOIN orchestration_task_results AS results ON task = id WHERE run = ? ORDER BY results.rowid";
        rows(self.db, query, [self.run], |row| {
            let (task, agent, succeeded, text, steps, duration_ms, usage, active_profile): (
                _,
                _,
                _,
                _,
                _,
                _,
                String,
                _,
            ) = row.try_into()?;
            Ok(Attempt {
                task,
                agent,
                succeeded,
                text,
                steps,
                duration_ms,
                usage: serde_json::from_str(&usage).unwrap_or_default(),
                active_profile,
            })
        })
    }

    /// It goes to the task's latest attempt.
    pub fn set_standing(&self, task: &str, standing: Standing) -> Result<()> {
        let update = "UPDATE orchestration_task_results SET standing = ?2
            WHERE rowid = (SELECT max(rowid) FROM orchestration_task_results WHERE task = ?1)";
        Ok(self.db.execute(update, params![task, standing]).map(drop)?)
    }

    pub fn post(&self, task: Option<&Task>, text: &str) -> Result<()> {
        let values = params![self.run, task.map(|task| &task.id), text];
        Ok(self.db.execute("INSERT INTO orchestration_mail VALUES (NULL, ?, ?, ?)", values).map(drop)?)
    }

    /// All that has not been heard, oldest first.
    pub fn mail(&self) -> Result<Vec<Mail>> {
        rows(self.db, "SELECT id, task, text FROM orchestration_mail WHERE run = ? ORDER BY id", [self.run], |row| {
            let (id, task, text) = row.try_into()?;
            Ok(Mail { id, task, text })
        })
    }

    pub fn remove_mail(&self, id: i64) -> Result<()> {
        Ok(self.db.execute("DELETE FROM orchestration_mail WHERE id = ?", [id]).map(drop)?)
    }

    pub fn job(&self, key: &str) -> Result<Option<MemberJob>> {
        let found = rows(
            self.db,
            "SELECT key, conversation, worktree, start, failure FROM orchestration_jobs WHERE run = ? AND key = ?",
            [self.run, key],
            |row| {
                let (key, conversation, worktree, start, failure) = row.try_into()?;
                Ok(MemberJob { key, conversation, worktree, start, failure })
            },
        );
        Ok(found?.pop())
    }

    pub fn save_job(&self, job: &MemberJob) -> Result<()> {
        let values = params![self.run, job.key, job.conversation, job.worktree, job.start, job.failure];
        Ok(self.db.execute("REPLACE INTO orchestration_jobs VALUES (?, ?, ?, ?, ?, ?)", values).map(drop)?)
    }

    /// Before the run's repository is deleted.
    pub fn forget_commits(&self) -> Result<()> {
        self.db.execute("UPDATE orchestration_tasks SET result = NULL WHERE run = ?", [self.run])?;
        self.db.execute("DELETE FROM orchestration_jobs WHERE run = ? AND worktree IS NOT NULL", [self.run])?;
        self.change_run(|run| {
            (run.base, run.merged) = (None, None);
            (run.details.check, run.details.review) = (None, None);
            run.details.fixes.clear();
        })?;
        Ok(())
    }
}
