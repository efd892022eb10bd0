CREATE TABLE conversations (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    directory TEXT NOT NULL,
    title TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    -- Frozen when the conversation starts, so that caches hit and signatures hold.
    system_prompt TEXT NOT NULL,
    tools TEXT NOT NULL,
    -- Messages before this position hold reasoning that the provider has rejected.
    replay_from INTEGER NOT NULL DEFAULT 0,
    updated_ms INTEGER NOT NULL
) STRICT;

CREATE INDEX conversations_by_directory ON conversations (directory);

CREATE TABLE messages (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    position INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (conversation, position)
) STRICT;
