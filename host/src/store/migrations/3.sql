CREATE TABLE provider_profiles (
    -- Never used twice. Secrets and agents refer to it, so a rename need not touch them.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    provider TEXT NOT NULL,
    name TEXT NOT NULL,
    agent_name TEXT NOT NULL UNIQUE,
    base_url TEXT,
    model TEXT,
    effort TEXT,
    -- What the provider's sign-in issued to this profile.
    client_id TEXT,
    -- The highest is the active profile. 0 for one that never was.
    activated INTEGER NOT NULL DEFAULT 0,
    -- Its place in the chain of fallbacks.
    fallback INTEGER,
    UNIQUE (provider, name)
) STRICT;

-- Each value is a nonce and then AES-256-GCM ciphertext, with the row's key as associated data.
CREATE TABLE secure_storage (key TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT;

-- Small facts, as JSON: listings, reported limits, the id of this installation.
CREATE TABLE provider_state (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

-- It outlives its conversation, so that totals stay true.
CREATE TABLE token_usage (
    conversation TEXT NOT NULL,
    agent TEXT NOT NULL,
    provider TEXT NOT NULL,
    profile TEXT NOT NULL,
    model TEXT NOT NULL,
    requests INTEGER NOT NULL,
    input REAL NOT NULL,
    output REAL NOT NULL,
    cache_read REAL NOT NULL,
    cache_write REAL NOT NULL,
    -- In US dollars, or NULL if any part is unknown.
    cost REAL
) STRICT;

CREATE INDEX token_usage_by_conversation ON token_usage (conversation);

ALTER TABLE conversations ADD COLUMN profile TEXT NOT NULL DEFAULT 'default';
