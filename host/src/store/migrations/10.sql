ALTER TABLE teams ADD COLUMN reviews INTEGER NOT NULL DEFAULT 1;

-- The user's choices for a run, and the facts that its report is written from, as JSON.
ALTER TABLE orchestration_runs ADD COLUMN details TEXT NOT NULL DEFAULT '{}';

-- How an entry in a contest fared: won, passed or lost.
ALTER TABLE orchestration_task_results ADD COLUMN standing TEXT;

-- Words that wait to be heard by a task's agent or, with no task, by the orchestrator.
CREATE TABLE orchestration_mail (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES orchestration_runs ON DELETE CASCADE,
    task TEXT,
    text TEXT NOT NULL
) STRICT;

ALTER TABLE token_usage ADD COLUMN run TEXT;

CREATE INDEX token_usage_by_run ON token_usage (run) WHERE run IS NOT NULL;
