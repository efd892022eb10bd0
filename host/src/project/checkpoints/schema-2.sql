-- The first format's rows are converted by `upgrade.rs`, which then drops `files` and `released_changes`.
-- Blobs other than paths and contents are Rust values in the postcard format.
ALTER TABLE changes RENAME TO released_changes;

-- The latest state of each covered folder.
CREATE TABLE folders (path BLOB PRIMARY KEY, listing BLOB NOT NULL) STRICT;

-- What a turn changed, in order. A path has a row for each snapshot that saw it change.
CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    path BLOB NOT NULL,
    author BLOB NOT NULL,
    change BLOB NOT NULL
) STRICT;
CREATE INDEX changes_of_turn ON changes (turn, author);

-- What a turn did that no undo reaches.
CREATE TABLE remarks (turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE, remark BLOB NOT NULL) STRICT;

-- The folders that a running turn covers.
ALTER TABLE turns ADD roots BLOB;

-- What a rewind set out to do. It is set until that is done, so that one which was killed can be finished.
ALTER TABLE turns ADD intent BLOB;
-- The conversation in which `/redo` takes a rewind back. NULL stands for any.
ALTER TABLE turns ADD arrived TEXT;
-- How many messages that conversation had then.
ALTER TABLE turns ADD arrived_length INTEGER;
-- `/redo` takes back the rewinds of higher rank first, and none of rank 0.
ALTER TABLE turns ADD redo_rank INTEGER NOT NULL DEFAULT 0;
UPDATE turns SET redo_rank = 2 WHERE number = (SELECT max(number) FROM turns WHERE rewound IS NOT NULL);

CREATE TABLE totals (
    -- When the latest snapshot began, in nanoseconds since 1970.
    taken_at INTEGER NOT NULL,
    -- What the checkpoints took on the disk when last measured, plus what has been written since.
    used_bytes INTEGER NOT NULL
) STRICT;
INSERT INTO totals VALUES (0, 0);
