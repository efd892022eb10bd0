-- Trust is given file by file, so that a change to one leaves the others in force and can be shown. A project that has
-- a row in project_trust but none here was approved as a whole, by the digest in that row.
CREATE TABLE trusted_files (
    directory TEXT NOT NULL,
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    -- The text as it was approved, with its secrets masked. It is empty for a large file.
    text TEXT NOT NULL,
    PRIMARY KEY (directory, name)
) STRICT;
