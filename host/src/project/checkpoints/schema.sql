-- A version is 'MODE:HASH' or 'link:HASH', or 'unsaved:…' for a file that is not kept. NULL means no file.
CREATE TABLE files (path BLOB PRIMARY KEY, stamp INTEGER NOT NULL, version TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE contents (hash TEXT PRIMARY KEY, bytes BLOB NOT NULL) STRICT;

CREATE TABLE turns (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    started INTEGER NOT NULL DEFAULT (unixepoch()),
    -- Set while the turn runs.
    process INTEGER,
    -- Set if the turn is a rewind: the conversation that it left.
    rewound TEXT
) STRICT;

-- The prompt that began a turn. A fork shares the turns before it.
CREATE TABLE prompts (
    conversation TEXT NOT NULL,
    position INTEGER NOT NULL,
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    PRIMARY KEY (conversation, turn)
) STRICT;

-- What a turn changed: once as the snapshots saw it, and once more where a file tool did it.
CREATE TABLE changes (
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    path BLOB NOT NULL,
    by_tool INTEGER NOT NULL,
    before TEXT,
    after TEXT,
    -- Whether something else changed the file between two of the tool's changes.
    interleaved INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (turn, path, by_tool)
) STRICT, WITHOUT ROWID;
