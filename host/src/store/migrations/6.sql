-- Each row is the user's grant: what this manifest asks for, to the component with this digest.
CREATE TABLE plugins (
    name TEXT PRIMARY KEY,
    manifest TEXT NOT NULL,
    digest TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    -- The version of context:plugin that it was checked against.
    interface TEXT NOT NULL,
    source TEXT NOT NULL,
    enabled INTEGER NOT NULL
) STRICT;
