-- Relations are stored as regclass, which follows a rename and survives a dump and restore.

CREATE TABLE lifecycle.tables (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    relation regclass NOT NULL,
    name text NOT NULL,
    policy text,
    applied_retain text,
    enrolled_at timestamptz NOT NULL DEFAULT now(),
    last_run timestamptz,
    last_success timestamptz,
    attention text,
    analyzed_at timestamptz
);
CREATE INDEX ON lifecycle.tables (relation);
CREATE INDEX ON lifecycle.tables (name);

-- The last record of each table. Its row lock puts that table's records in one order.
CREATE TABLE lifecycle.chains (
    table_id integer PRIMARY KEY,
    length bigint NOT NULL DEFAULT 0,
    head bytea NOT NULL DEFAULT ''
);

CREATE TABLE lifecycle.history (
    table_id integer NOT NULL,
    number bigint NOT NULL,
    at timestamptz NOT NULL,
    table_name text NOT NULL,
    partition text,
    action text NOT NULL,
    outcome text NOT NULL,
    range_from timestamptz,
    range_to timestamptz,
    reason text NOT NULL,
    sql text,
    duration_ms numeric,
    bytes bigint,
    row_count bigint,
    rows_estimated boolean,
    role text NOT NULL,
    host text,
    policy text,
    detail text,
    hash bytea NOT NULL,
    PRIMARY KEY (table_id, number)
);

CREATE TABLE lifecycle.holds (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    relation regclass NOT NULL,
    table_name text NOT NULL,
    range_from timestamptz NOT NULL,
    range_to timestamptz NOT NULL,
    until timestamptz,
    reason text NOT NULL,
    placed_at timestamptz NOT NULL DEFAULT now(),
    placed_by text NOT NULL DEFAULT session_user,
    released_at timestamptz
);

-- Every partition we know of, so that one which vanishes is noticed, and every table we detached.
CREATE TABLE lifecycle.partitions (
    table_id integer NOT NULL,
    relation regclass NOT NULL,
    schema name NOT NULL,
    name name NOT NULL,
    bound text NOT NULL,
    state text NOT NULL DEFAULT 'attached'
        CHECK (state IN ('attached', 'detaching', 'detached', 'kept', 'loading')),
    since timestamptz NOT NULL DEFAULT now(),
    seal text,
    archive text,
    PRIMARY KEY (table_id, relation)
);

-- Rows written on the wrong side of a fence while it stands.
CREATE TABLE lifecycle.strays (relation oid NOT NULL, at tid NOT NULL);
ALTER TABLE lifecycle.strays REPLICA IDENTITY FULL;

-- LC001 tells the runner that its plan is out of date.
CREATE FUNCTION lifecycle.expect(holds boolean, otherwise text, state text DEFAULT 'LC001') RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE EXCEPTION USING MESSAGE = otherwise, ERRCODE = state;
    END IF;
END $$;

-- One step at a time on each table, among all runs. Placing a hold takes the same lock.
CREATE FUNCTION lifecycle.claim(parent oid, name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(1818846821, parent::int) THEN
        RAISE lock_not_available USING MESSAGE = 'another lifecycle run is working on the table';
    END IF;
    PERFORM lifecycle.expect(to_regclass(name) = parent, 'the table was renamed or replaced');
END $$;

-- Those who hold a lock that conflicts with one we want. `modes` has a list of conflicts for each relation.
CREATE FUNCTION lifecycle.holders(relations oid[], modes text[])
RETURNS TABLE (relation oid, pid integer, transaction text)
LANGUAGE sql AS $$
    SELECT l.relation, l.pid, l.virtualtransaction
    FROM pg_locks l JOIN unnest(relations, modes) wanted (relation, modes) USING (relation)
    WHERE l.granted AND l.pid IS DISTINCT FROM pg_backend_pid() AND strpos(wanted.modes, ' ' || l.mode || ' ') > 0
      AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
$$;

-- Whoever asks for a lock after us queues behind us. So first watch, outside the queue, whether those
-- who hold it now let go in time.
CREATE FUNCTION lifecycle.await_quiet(relations oid[], modes text[], patience interval) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    first text[] := ARRAY(SELECT transaction FROM lifecycle.holders(relations, modes));
    deadline timestamptz := clock_timestamp() + patience;
BEGIN
    WHILE cardinality(first) > 0 LOOP
        IF clock_timestamp() > deadline THEN
            RAISE lock_not_available USING MESSAGE = 'the table is in use';
        END IF;
        PERFORM pg_sleep(0.002);
        first := ARRAY(SELECT transaction FROM lifecycle.holders(relations, modes) WHERE transaction = ANY (first));
    END LOOP;
END $$;

-- Each partition is still the table that was planned for, and no hold covers it.
CREATE FUNCTION lifecycle.expect_unchanged(parent oid, parent_name text, planned json) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    problem text;
BEGIN
    SELECT p.name || verdict INTO problem
    FROM json_to_recordset(planned)
        AS p (oid oid, name text, bound text, lower timestamptz, upper timestamptz, removes boolean),
    LATERAL (SELECT CASE
        WHEN to_regclass(p.name) IS DISTINCT FROM p.oid
          OR (SELECT pg_get_expr(relpartbound, 0) FROM pg_class WHERE oid = p.oid) IS DISTINCT FROM p.bound
          OR (SELECT min(inhparent) FROM pg_inherits WHERE inhrelid = p.oid)
             IS DISTINCT FROM (CASE WHEN p.bound IS NOT NULL THEN parent END)
        THEN ' has changed since it was planned'
        WHEN p.removes AND EXISTS (
            SELECT FROM lifecycle.holds h
            WHERE released_at IS NULL AND (until IS NULL OR until > clock_timestamp())
              AND (h.relation::oid = p.oid
                   OR (h.relation::oid = parent OR table_name = parent_name)
                      AND range_from < p.upper AND p.lower < range_to))
        THEN ' is under a hold'
    END OFFSET 0) checked (verdict)
    WHERE verdict IS NOT NULL;
    PERFORM lifecycle.expect(problem IS NULL, problem);
END $$;

-- Appends to a table's history. Each hash covers the record and the hash before it.
-- Rows counted under the step's locks come in the setting lifecycle.counts.
CREATE FUNCTION lifecycle.record(id integer, shared json, entries json) RETURNS void
LANGUAGE plpgsql SET TimeZone = 'UTC' SET DateStyle = 'ISO, YMD' AS $$
DECLARE
    chain lifecycle.chains;
    r lifecycle.history;
    common lifecycle.history := json_populate_record(NULL::lifecycle.history, shared);
    counts bigint[] := nullif(current_setting('lifecycle.counts', true), '');
    place integer := 0;
    batch lifecycle.history[];
BEGIN
    SELECT * INTO STRICT chain FROM lifecycle.chains WHERE table_id = id FOR UPDATE;
    common.table_id := id;
    common.role := session_user;
    common.duration_ms := round(
        extract(epoch FROM clock_timestamp() - now()) * 1000 / json_array_length(entries), 1);
    FOR r IN SELECT * FROM json_populate_recordset(common, entries) LOOP
        place := place + 1;
        IF counts[place] IS NOT NULL THEN
            r.row_count := counts[place];
            r.rows_estimated := false;
        END IF;
        r.number := chain.length + place;
        r.at := clock_timestamp();
        r.hash := sha256(chain.head || convert_to(ROW(
            r.table_id, r.number, r.at, r.table_name, r.partition, r.action, r.outcome, r.range_from,
            r.range_to, r.reason, r.sql, r.duration_ms, r.bytes, r.row_count, r.rows_estimated, r.role,
            r.host, r.policy, r.detail)::text, 'UTF8'));
        chain.head := r.hash;
        batch[place] := r;
    END LOOP;
    INSERT INTO lifecycle.history SELECT * FROM unnest(batch);
    UPDATE lifecycle.chains SET length = length + place, head = chain.head WHERE table_id = id;
END $$;

-- Runs `move` over a table a few pages at a time. It gives up as soon as someone waits for a row it moved.
CREATE FUNCTION lifecycle.sweep(source regclass, move text, pages integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    FOR page IN 0 .. pg_relation_size(source) / current_setting('block_size')::int BY pages LOOP
        EXECUTE move USING pg_catalog.format('(%s,0)', page)::tid, pg_catalog.format('(%s,0)', page + pages)::tid;
        IF EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))) THEN
            RAISE lock_not_available USING MESSAGE = 'the rows to be moved are being changed';
        END IF;
    END LOOP;
END $$;

-- A concurrent detach cannot be given a local lock_timeout. So a second connection watches
-- our own statement, known by `marker`, and cancels it when it waits for a table's lock, or for too long.
CREATE FUNCTION lifecycle.watch(marker text, patience interval, most interval) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    watched integer;
    seen boolean := false;
BEGIN
    LOOP
        PERFORM pg_stat_clear_snapshot();
        SELECT pid INTO watched FROM pg_stat_activity
        WHERE state = 'active' AND starts_with(query, marker) AND usename = session_user;
        EXIT WHEN watched IS NULL AND (seen OR clock_timestamp() > began + interval '3 seconds');
        seen := seen OR watched IS NOT NULL;
        IF clock_timestamp() > began + most OR EXISTS (
            SELECT FROM pg_locks
            WHERE pid = watched AND locktype = 'relation' AND NOT granted AND waitstart < clock_timestamp() - patience
        ) THEN
            PERFORM pg_cancel_backend(watched);
        END IF;
        PERFORM pg_sleep(0.002);
    END LOOP;
END $$;

-- True for everyone but the transaction that closes a fence. It is marked immutable so that PostgreSQL
-- folds it into the fence's CHECK: to writers the CHECK reads `true`, and to that one transaction it is
-- the proof that spares ATTACH its scan.
CREATE FUNCTION lifecycle.fence_is_open() RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN pg_catalog.current_setting('lifecycle.fence', true) IS DISTINCT FROM 'closed';
END $$;
GRANT EXECUTE ON FUNCTION lifecycle.fence_is_open() TO PUBLIC;

CREATE FUNCTION lifecycle.note_stray() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO lifecycle.strays VALUES (TG_RELID, NEW.ctid);
    RETURN NULL;
END $$;
