-- What the user has decided about a project is kept here, where its repository cannot change it.
CREATE TABLE project_rules (
    directory TEXT NOT NULL,
    effect TEXT NOT NULL,
    rule TEXT NOT NULL,
    literal INTEGER NOT NULL,
    PRIMARY KEY (directory, rule)
) STRICT, WITHOUT ROWID;

CREATE TABLE project_trust (
    directory TEXT PRIMARY KEY,
    -- Of the settings files as they were approved.
    digest TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- The sum over a conversation's messages, so that it can be shown before they are read.
ALTER TABLE conversations ADD COLUMN usage TEXT;
