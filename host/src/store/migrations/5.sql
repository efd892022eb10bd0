-- The id of the conversation that this one is a fork of, at any remove, or its own. Stored output belongs to this.
ALTER TABLE conversations ADD COLUMN lineage TEXT NOT NULL DEFAULT '';
UPDATE conversations SET lineage = id;

-- Where its work stood when last saved.
ALTER TABLE conversations ADD COLUMN snapshot TEXT;
