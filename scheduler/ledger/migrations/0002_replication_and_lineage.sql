-- A logical subscriber needs each statement here that starts a line, and creates or alters a table or drops a
-- function. It runs them first, so no row of a table may be written here until that table has its new shape.

-- Relations are stored as OIDs, since a regclass reaches a subscriber as a name that it may not have.
-- The subscriber has read the old names as OIDs of its own, so each such row is sent again.
ALTER TABLE lifecycle.tables RENAME applied_retain TO approved_terms;
ALTER TABLE lifecycle.tables
    ALTER relation TYPE oid,
    ADD key_confirmed boolean NOT NULL DEFAULT false,
    ADD moved boolean NOT NULL DEFAULT false,
    ADD default_unchecked boolean NOT NULL DEFAULT false,
    ADD policy_file text,
    ADD root text,
    ADD id_marks text,
    ADD former_names jsonb NOT NULL DEFAULT '{}',
    ADD due_since timestamptz;
UPDATE lifecycle.tables
SET approved_terms = CASE WHEN approved_terms IS NOT NULL
                          THEN (coalesce(policy, '{}')::jsonb || jsonb_build_object('retain', approved_terms))::text END;
-- Each name that the table had before, and until when.
UPDATE lifecycle.tables t SET former_names = had.names
FROM (SELECT table_id, jsonb_object_agg(table_name, until) AS names
      FROM (SELECT table_id, table_name, max(at) AS until FROM lifecycle.history GROUP BY 1, 2) named GROUP BY 1) had
WHERE had.table_id = t.id;
UPDATE lifecycle.tables SET former_names = former_names - name;
CREATE INDEX ON lifecycle.tables (root) WHERE root IS NOT NULL;
UPDATE lifecycle.tables t SET key_confirmed = seen.removed, default_unchecked = seen.fenced
FROM (SELECT table_id, bool_or(action IN ('drop', 'detach') AND row_count > 0) IS TRUE AS removed,
             bool_or(strpos(sql, 'lifecycle_fence_') > 0) IS TRUE AS fenced
      FROM lifecycle.history WHERE outcome = 'done' GROUP BY table_id) seen
WHERE t.id = seen.table_id;

-- A range is of times or of ids. `hash_version` says which columns the hash covers.
ALTER TABLE lifecycle.history
    ADD id_from numeric,
    ADD id_to numeric,
    ADD hash_version smallint NOT NULL DEFAULT 1;
CREATE INDEX ON lifecycle.history (at);
-- The few records that are no partition's routine. `status` reads them all.
CREATE INDEX ON lifecycle.history (table_id, number)
WHERE action IN ('policy', 'hold', 'release', 'restore', 'vanish', 'rebuild', 'pause', 'resume', 'ack');

-- `last_name` is the schema and the name that the held table had at the last run. `names` has all that it has had,
-- and `parts` and `part_names` every table that has been one of its partitions.
ALTER TABLE lifecycle.holds
    ALTER relation TYPE oid,
    ADD last_name text[],
    ADD names text[],
    ADD parts oid[],
    ADD part_names text[],
    ADD id_from numeric,
    ADD id_to numeric,
    ADD released_by text,
    ADD release_reason text;
UPDATE lifecycle.holds SET relation = relation;
CREATE INDEX ON lifecycle.holds (relation);
CREATE INDEX ON lifecycle.holds (table_name);
CREATE INDEX ON lifecycle.holds USING gin (names, parts) WITH (fastupdate = off);

-- `late` marks a partition that was made for late rows.
-- `columns` has the parent's columns at the detach. `contents` says what a table that we built was filled from.
-- `processed` is what lifecycle.tally gave for the rows when before_expire was called on them.
ALTER TABLE lifecycle.partitions
    ALTER relation TYPE oid,
    DROP CONSTRAINT partitions_state_check,
    ADD CONSTRAINT partitions_state_check
        CHECK (state IN ('attached', 'detached', 'kept', 'displaced', 'loading', 'building')) NOT VALID,
    DROP seal,
    DROP archive,
    ADD unchecked boolean NOT NULL DEFAULT false,
    ADD late boolean NOT NULL DEFAULT false,
    ADD columns text,
    ADD contents text,
    ADD table_bytes bigint,
    ADD after_create_due boolean NOT NULL DEFAULT false,
    ADD before_expire_due boolean NOT NULL DEFAULT false,
    ADD processed text;
-- On a subscriber: DELETE FROM lifecycle.partitions;
-- Whether a detach that was only intended was ours cannot be known. So it counts as someone else's.
WITH old AS (DELETE FROM lifecycle.partitions RETURNING *)
INSERT INTO lifecycle.partitions (table_id, relation, schema, name, bound, state, since)
SELECT table_id, relation, schema, name, bound, CASE state WHEN 'detaching' THEN 'attached' ELSE state END, since
FROM old;
UPDATE lifecycle.partitions SET unchecked = true
WHERE state = 'attached' AND (table_id, name) IN (
    SELECT table_id, partition::name FROM lifecycle.history
    WHERE outcome = 'done' AND (action = 'convert' OR action = 'create' AND reason LIKE '%, by relabelling it'));

CREATE INDEX ON lifecycle.partitions (relation);
CREATE INDEX ON lifecycle.partitions (relation) WHERE state <> 'attached' OR processed IS NOT NULL;

-- The `processed` of a table that someone took out of its parent, for as long as it exists. It may come back.
CREATE TABLE lifecycle.tallies (relation oid PRIMARY KEY, schema name NOT NULL, name name NOT NULL, processed text NOT NULL);

-- The database in which the OIDs are true.
CREATE TABLE lifecycle.home (identity text PRIMARY KEY);

-- A dump writes a regclass as a name, so this gives each OID its successor in a restored copy. It is unlogged
-- because no publication takes in such a table. After a crash the next run fills it again.
CREATE UNLOGGED TABLE lifecycle.links (stored oid PRIMARY KEY, relation regclass NOT NULL);

-- A table that took another's place. A split has several rows for one earlier table, and a merge for one later.
CREATE TABLE lifecycle.lineage (
    table_id integer NOT NULL,
    earlier oid NOT NULL,
    later oid NOT NULL,
    name text NOT NULL,
    at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (table_id, earlier, later)
);

-- `contents` is what lifecycle.contents gave for the rows. It is NULL once the archive no longer allows a drop.
-- `processed` is its partition's, and passes to a table that is restored from it.
CREATE TABLE lifecycle.archives (
    location text PRIMARY KEY,
    table_id integer NOT NULL,
    relation oid,
    partition text,
    range_from timestamptz,
    range_to timestamptz,
    id_from numeric,
    id_to numeric,
    format text NOT NULL DEFAULT 'copy',
    bytes bigint,
    row_count bigint,
    sha256 text,
    contents text,
    state text NOT NULL DEFAULT 'stored',
    written_at timestamptz NOT NULL DEFAULT now(),
    removed_at timestamptz,
    processed text
);
CREATE INDEX ON lifecycle.archives (relation) WHERE contents IS NOT NULL;
CREATE INDEX ON lifecycle.archives (table_id);
INSERT INTO lifecycle.archives (location, table_id, partition, range_from, range_to, bytes, row_count, sha256, written_at)
SELECT detail::json ->> 'archive', table_id, partition, range_from, range_to, bytes, row_count,
       detail::json ->> 'sha256', at
FROM lifecycle.history WHERE action = 'archive' AND outcome = 'done' AND starts_with(detail, '{"archive"')
ON CONFLICT DO NOTHING;

-- A copy that is to take a partition's place, and how many of its phases are done.
CREATE TABLE lifecycle.copies (
    source oid PRIMARY KEY,
    table_id integer NOT NULL,
    described text NOT NULL,
    done integer NOT NULL DEFAULT 0,
    touched_at timestamptz NOT NULL DEFAULT now()
);

-- The last cause of each step that keeps failing, and each finding that stands, so that the history has it once.
CREATE TABLE lifecycle.setbacks (
    table_id integer NOT NULL,
    step text NOT NULL,
    cause text NOT NULL,
    PRIMARY KEY (table_id, step)
);

CREATE TABLE lifecycle.pauses (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    table_id integer NOT NULL,
    table_name text NOT NULL,
    reason text NOT NULL,
    until timestamptz,
    placed_at timestamptz NOT NULL DEFAULT now(),
    placed_by text NOT NULL DEFAULT session_user,
    ended_at timestamptz,
    ended_by text
);

-- The findings that people have been told of, and that still stand. With an empty message, one is to be told again.
CREATE TABLE lifecycle.notified (
    table_id integer NOT NULL,
    finding text NOT NULL,
    message text NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (table_id, finding)
);

-- The functions are in the folder routines from here on.
DROP FUNCTION IF EXISTS lifecycle.expect, lifecycle.claim, lifecycle.await_quiet, lifecycle.holders,
    lifecycle.expect_unchanged, lifecycle.record, lifecycle.sweep, lifecycle.watch;
DO $$ BEGIN
    DROP FUNCTION lifecycle.fence_is_open();
EXCEPTION WHEN dependent_objects_still_exist THEN  -- A fence still stands. Until a run tidies it, it proves nothing.
    CREATE OR REPLACE FUNCTION lifecycle.fence_is_open() RETURNS boolean LANGUAGE sql AS 'SELECT true';
END $$;
