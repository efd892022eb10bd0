CREATE TABLE provider_workspaces (provider TEXT PRIMARY KEY, enabled INTEGER NOT NULL) STRICT;

CREATE TABLE provider_agents (
    -- provider/name
    name TEXT PRIMARY KEY,
    profile INTEGER REFERENCES provider_profiles ON DELETE SET NULL,
    role TEXT,
    model TEXT,
    can_orchestrate INTEGER NOT NULL,
    enabled INTEGER NOT NULL
) STRICT;

CREATE TABLE provider_agent_capabilities (
    agent TEXT NOT NULL REFERENCES provider_agents ON DELETE CASCADE,
    capability TEXT NOT NULL,
    PRIMARY KEY (agent, capability)
) STRICT;

CREATE TABLE teams (
    name TEXT PRIMARY KEY,
    orchestrator TEXT REFERENCES provider_agents ON DELETE SET NULL,
    test_command TEXT
) STRICT;

CREATE TABLE team_domains (
    team TEXT NOT NULL REFERENCES teams ON DELETE CASCADE,
    name TEXT NOT NULL,
    lead TEXT REFERENCES provider_agents ON DELETE SET NULL,
    PRIMARY KEY (team, name)
) STRICT;

CREATE TABLE team_domain_members (
    team TEXT NOT NULL,
    domain TEXT NOT NULL,
    agent TEXT NOT NULL REFERENCES provider_agents ON DELETE CASCADE,
    role TEXT NOT NULL,
    PRIMARY KEY (team, domain, agent),
    FOREIGN KEY (team, domain) REFERENCES team_domains ON DELETE CASCADE
) STRICT;

-- The user's own: a policy of a plugin, and changes to its weights as JSON.
CREATE TABLE selection_policies (name TEXT PRIMARY KEY, base TEXT NOT NULL, weights TEXT NOT NULL) STRICT;

-- A run names its team and agents as text, so that it outlives them.
CREATE TABLE orchestration_runs (
    id TEXT PRIMARY KEY,
    directory TEXT NOT NULL,
    team TEXT NOT NULL,
    goal TEXT NOT NULL,
    policy TEXT NOT NULL,
    state TEXT NOT NULL,
    -- What all domains have agreed on. NULL until the run is planned.
    contracts TEXT,
    -- Commits in the run's own repository: the user's files as last seen, and all that has been merged.
    base TEXT,
    merged TEXT,
    created_ms INTEGER NOT NULL
) STRICT;

CREATE INDEX orchestration_runs_by_directory ON orchestration_runs (directory, created_ms);

CREATE TABLE orchestration_tasks (
    id TEXT PRIMARY KEY,
    run TEXT NOT NULL REFERENCES orchestration_runs ON DELETE CASCADE,
    domain TEXT NOT NULL,
    -- The domain's task, if this is a member's part of it.
    parent TEXT,
    agent TEXT,
    -- In place of the agent's own.
    profile INTEGER,
    brief TEXT NOT NULL,
    -- Tasks' ids, separated by spaces.
    depends_on TEXT NOT NULL,
    state TEXT NOT NULL,
    -- Why it is failed or blocked, for the program and for people.
    cause TEXT,
    note TEXT NOT NULL,
    -- Whether its lead has decided who does what.
    is_split INTEGER NOT NULL,
    -- The commit that holds its work.
    result TEXT
) STRICT;

CREATE INDEX orchestration_tasks_by_run ON orchestration_tasks (run);

-- One agent's piece of a run: a task, a plan, a conflict. A resume finds its conversation and worktree here.
CREATE TABLE orchestration_jobs (
    run TEXT NOT NULL REFERENCES orchestration_runs ON DELETE CASCADE,
    key TEXT NOT NULL,
    conversation TEXT NOT NULL,
    worktree TEXT,
    -- The commit that the worktree began as.
    start TEXT,
    -- Why its last attempt failed.
    failure TEXT,
    PRIMARY KEY (run, key)
) STRICT;

CREATE TABLE orchestration_messages (
    run TEXT NOT NULL REFERENCES orchestration_runs ON DELETE CASCADE,
    task TEXT,
    kind TEXT NOT NULL,
    agent TEXT,
    text TEXT NOT NULL,
    time_ms INTEGER NOT NULL
) STRICT;

CREATE INDEX orchestration_messages_by_run ON orchestration_messages (run);

-- One row for each attempt that ended.
CREATE TABLE orchestration_task_results (
    task TEXT NOT NULL REFERENCES orchestration_tasks ON DELETE CASCADE,
    agent TEXT NOT NULL,
    succeeded INTEGER NOT NULL,
    text TEXT NOT NULL,
    steps INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    -- As JSON.
    usage TEXT NOT NULL,
    -- Its provider's active profile at the time.
    active_profile INTEGER
) STRICT;

CREATE INDEX orchestration_task_results_by_task ON orchestration_task_results (task);

CREATE TABLE orchestration_domain_reports (
    run TEXT NOT NULL REFERENCES orchestration_runs ON DELETE CASCADE,
    domain TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (run, domain)
) STRICT;

CREATE TABLE orchestration_run_reports (
    run TEXT PRIMARY KEY REFERENCES orchestration_runs ON DELETE CASCADE,
    text TEXT NOT NULL
) STRICT;
