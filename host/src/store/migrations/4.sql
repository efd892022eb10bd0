CREATE TABLE memories (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- A project's main checkout, or '' for the user everywhere.
    scope TEXT NOT NULL,
    kind TEXT NOT NULL,
    topic TEXT,
    title TEXT NOT NULL,
    content TEXT NOT NULL,
    updated_ms INTEGER NOT NULL
) STRICT;

CREATE INDEX memories_by_age ON memories (scope, updated_ms);
CREATE INDEX memories_by_topic ON memories (scope, topic);
CREATE INDEX memories_by_title ON memories (scope, title);

CREATE VIRTUAL TABLE memory_index USING fts5 (
    title, topic, content, content = memories, content_rowid = id, tokenize = 'porter unicode61 remove_diacritics 2'
);
-- A forgotten memory leaves no words behind in the index.
INSERT INTO memory_index (memory_index, rank) VALUES ('secure-delete', 1);

CREATE TRIGGER memory_added AFTER INSERT ON memories BEGIN
    INSERT INTO memory_index (rowid, title, topic, content) VALUES (new.id, new.title, new.topic, new.content);
END;
CREATE TRIGGER memory_removed AFTER DELETE ON memories BEGIN
    INSERT INTO memory_index (memory_index, rowid, title, topic, content)
    VALUES ('delete', old.id, old.title, old.topic, old.content);
END;

-- Set for a subagent's conversation, which is deleted with the one that started it.
ALTER TABLE conversations ADD COLUMN parent TEXT;
