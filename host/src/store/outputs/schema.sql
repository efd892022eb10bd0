CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project TEXT NOT NULL,
    -- The first conversation of the line of forks that stored it. '' for what the user indexed.
    lineage TEXT NOT NULL,
    -- The tool, or 'file', 'page' or 'text'.
    kind TEXT NOT NULL,
    -- A command, a path, a URL or a name.
    label TEXT NOT NULL,
    -- For a file: changes whenever the file does.
    stamp TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    lines INTEGER NOT NULL,
    -- How much of it the model was given.
    shown INTEGER NOT NULL,
    stored INTEGER NOT NULL DEFAULT (unixepoch())
) STRICT;

CREATE INDEX sources_by_label ON sources (project, label);

CREATE TABLE chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    first_line INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;

CREATE INDEX chunks_by_source ON chunks (source, first_line);

CREATE VIRTUAL TABLE words USING fts5 (
    text, content = '', contentless_delete = 1, tokenize = 'porter unicode61 remove_diacritics 2'
);

CREATE TRIGGER chunk_removed AFTER DELETE ON chunks BEGIN
    DELETE FROM words WHERE rowid = old.id;
END;

-- Every chunk up to this one is in `words`.
CREATE TABLE progress (indexed INTEGER NOT NULL, swept INTEGER NOT NULL) STRICT;
INSERT INTO progress VALUES (0, unixepoch());
