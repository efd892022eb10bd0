//! What a run is made of.

use rusqlite::ToSql;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use serde::{Deserialize, Serialize};

use super::RunDetails;
use crate::conversation::Usage;
use crate::store::short_id;

/// An enum that is stored and shown by its name in snake case.
macro_rules! named {
    ($(#[$about:meta])* $name:ident { $($(#[$each:meta])* $variant:ident),* $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($(#[$each])* $variant),* }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.serialize(formatter)
            }
        }

        impl ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                Ok(self.to_string().into())
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                serde_json::from_value(value.as_str()?.into()).map_err(FromSqlError::other)
            }
        }
    };
}

named!(RunState {
    Planned,
    InProgress,
    /// Its work is done, and the user has not agreed to apply it.
    Waiting,
    Completed,
    Failed,
    Cancelled,
});
named!(TaskState { Pending, Ready, InProgress, Completed, Failed, Blocked });
named!(
    /// Why a task is failed or blocked.
    Cause {
        NoAgent,
        /// Its agent is disabled, or lacks a profile, a model or a key.
        Setup,
        /// Its key was refused. That is never tried again unasked.
        Auth,
        /// A rate limit, a spent quota or an outage, which another agent may not have.
        Service,
        Cancelled,
        /// Its agent needs a decision of the user's.
        Decision,
        /// Its agent has said that it could not do it.
        GaveUp,
        Other,
    }
);
named!(
    /// How an entry in a contest fared. One that merely passed counts neither for its agent nor against it.
    Standing { Won, Passed, Lost }
);

#[derive(Clone, Serialize)]
pub struct Run {
    pub id: String,
    pub directory: String,
    pub team: String,
    pub goal: String,
    pub policy: String,
    pub state: RunState,
    pub contracts: Option<String>,
    #[serde(skip)]
    pub base: Option<String>,
    #[serde(skip)]
    pub merged: Option<String>,
    pub created_ms: i64,
    #[serde(skip)]
    pub details: RunDetails,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Task {
    pub id: String,
    pub run: String,
    pub domain: String,
    pub parent: Option<String>,
    pub agent: Option<String>,
    #[serde(skip)]
    pub profile: Option<i64>,
    pub brief: String,
    pub depends_on: Vec<String>,
    pub state: TaskState,
    pub cause: Option<Cause>,
    pub note: String,
    #[serde(skip)]
    pub is_split: bool,
    #[serde(skip)]
    pub result: Option<String>,
}

#[derive(Clone)]
pub struct MemberJob {
    pub key: String,
    pub conversation: String,
    pub worktree: Option<String>,
    pub start: Option<String>,
    pub failure: Option<String>,
}

/// Words that wait to be heard by a task's agent or, with no task, by the orchestrator.
#[derive(Clone)]
pub struct Mail {
    pub id: i64,
    pub task: Option<String>,
    pub text: String,
}

#[derive(Serialize)]
pub struct RunMessage {
    pub task: Option<String>,
    pub kind: String,
    pub agent: Option<String>,
    pub text: String,
    pub time_ms: i64,
}

#[derive(Clone, Default, Serialize)]
pub struct Attempt {
    pub task: String,
    pub agent: String,
    pub succeeded: bool,
    pub text: String,
    pub steps: u32,
    pub duration_ms: i64,
    pub usage: Usage,
    #[serde(skip)]
    pub active_profile: Option<i64>,
}

impl MemberJob {
    pub fn new(key: &str) -> MemberJob {
        let conversation = uuid::Uuid::new_v4().to_string();
        MemberJob { key: key.into(), conversation, worktree: None, start: None, failure: None }
    }
}

impl Run {
    pub fn short_id(&self) -> &str {
        short_id(&self.id)
    }
}

impl Task {
    pub fn new(run: &str, domain: &str, agent: Option<String>) -> Task {
        let id = uuid::Uuid::new_v4().to_string();
        let run = run.into();
        let domain = domain.into();
        Task {
            id,
            run,
            domain,
            parent: Default::default(),
            agent,
            profile: Default::default(),
            brief: Default::default(),
            depends_on: Default::default(),
            state: TaskState::Pending,
            cause: Default::default(),
            note: Default::default(),
            is_split: Default::default(),
            result: Default::default(),
        }
    }

    pub fn short_id(&self) -> &str {
        short_id(&self.id)
    }

    /// How people and the orchestrator name it: by its domain, or by its agent if it is a member's part.
    pub fn address(&self) -> String {
        match (&self.parent, &self.agent) {
            (Some(_), Some(agent)) => format!("{}:{agent}", self.domain),
            _ => self.domain.clone(),
        }
    }

    pub fn is_stuck(&self) -> bool {
        matches!(self.state, TaskState::Failed | TaskState::Blocked)
    }

    pub fn stop(&mut self, state: TaskState, cause: Cause, note: impl Into<String>) {
        self.state = state;
        self.cause = Some(cause);
        self.note = note.into();
    }

    /// Lets it be looked at afresh.
    pub fn reopen(&mut self) {
        self.state = TaskState::Pending;
        self.cause = None;
        self.note = String::new();
    }
}
