-- See ddl/hooks.py. Those that run a user's function, or read a user's rows, set no search path: see changing.sql.

-- Whatever goes wrong inside the function is its own failure, and says nothing of the plan. A wait is tried again.
-- What it sets is put back. Our own settings are all local, so the session's value is the default.
CREATE OR REPLACE FUNCTION lifecycle.call_hook(key text, hook text, subject regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    earlier jsonb := (SELECT pg_catalog.jsonb_object_agg(name, setting) FROM pg_catalog.pg_settings);
    login text := pg_catalog.current_setting('session_authorization');
    acting text := pg_catalog.current_setting('role');
    changed record;
BEGIN
    EXECUTE 'SELECT ' || hook || '($1)' USING subject;
    SET CONSTRAINTS ALL IMMEDIATE;
    IF pg_catalog.current_setting('session_authorization') <> login THEN
        PERFORM pg_catalog.set_config('session_authorization', login, false);
    END IF;
    IF pg_catalog.current_setting('role') <> acting THEN
        PERFORM pg_catalog.set_config('role', acting, false);
        EXECUTE pg_catalog.format('SET LOCAL role = %L', acting);  -- Only this form reaches Citus's workers.
    END IF;
    FOR changed IN
        -- Once Citus has gone over to one connection for each worker, the transaction must stay that way.
        SELECT name, CASE name WHEN 'citus.multi_shard_modify_mode' THEN setting ELSE earlier ->> name END AS wanted
        FROM pg_catalog.pg_settings
        WHERE setting <> earlier ->> name
          AND (context = 'user' OR context = 'superuser' AND pg_catalog.current_setting('is_superuser')::boolean)
    LOOP
        PERFORM pg_catalog.set_config(changed.name, NULL, false);
        PERFORM pg_catalog.set_config(changed.name, changed.wanted, true);
    END LOOP;
EXCEPTION
    WHEN lock_not_available OR deadlock_detected OR serialization_failure THEN
        RAISE lock_not_available USING MESSAGE = key || ' had to wait for a lock';
    WHEN OTHERS OR assert_failure THEN
        PERFORM lifecycle.expect(false, key || ' failed: ' || SQLERRM || ' (SQLSTATE ' || SQLSTATE || ')', 'LC008');
END $$;

CREATE OR REPLACE FUNCTION lifecycle.after_create(hook text, subject regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE lifecycle.partitions SET after_create_due = false WHERE relation = subject::oid AND after_create_due;
    PERFORM lifecycle.expect(FOUND, 'another run has called after_create on it');
    PERFORM lifecycle.call_hook('after_create', hook, subject);
END $$;

-- The types among which a value keeps its text count as one.
CREATE OR REPLACE FUNCTION lifecycle.tallied_columns(subject oid) RETURNS TABLE (name text, number smallint, type text)
LANGUAGE sql STABLE SET search_path = '' AS $$
    SELECT attname::text, attnum,
           CASE WHEN atttypid = ANY ('{smallint, integer, bigint}'::regtype[]) THEN 'integer'
                WHEN atttypid = ANY ('{text, varchar}'::regtype[]) THEN 'text'
                ELSE format_type(atttypid, atttypmod) END
    FROM pg_attribute WHERE attrelid = subject AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
$$;

-- The number of `rows`, the type and a sum for each of the `columns`, and a sum over `whole` rows of those columns.
-- These are the same after an archive and a restore. The columns' `numbers` hold only in that `relation`.
-- `among` narrows it to the columns that are its keys.
CREATE OR REPLACE FUNCTION lifecycle.tally(subject regclass, among jsonb DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql SET bytea_output = 'hex' SET lc_monetary = 'C' AS $$
DECLARE
    summing CONSTANT text := 'COALESCE(pg_catalog.sum(pg_catalog.hashtextextended(%s::text COLLATE "C", 0)), 0)';
    names text[];
    each text;
    together text;
    sums text[];
    whole text;
    count bigint;
BEGIN
    -- Only SET LOCAL reaches Citus's workers, where a user's function may have left other values.
    SET LOCAL timezone = 'UTC';
    SET LOCAL datestyle = 'ISO, YMD';
    SET LOCAL intervalstyle = 'postgres';
    SET LOCAL extra_float_digits = 3;
    SET LOCAL row_security = off;
    SET LOCAL bytea_output = 'hex';
    SET LOCAL lc_monetary = 'C';
    SELECT pg_catalog.array_agg(name), pg_catalog.string_agg(pg_catalog.format(summing, pg_catalog.quote_ident(name)), ', '),
           pg_catalog.string_agg(pg_catalog.format('%I::text COLLATE "C"', name), ', ')
    INTO names, each, together
    FROM (SELECT name FROM lifecycle.tallied_columns(subject) WHERE among IS NULL OR among ? name
          ORDER BY name COLLATE "C") chosen;
    EXECUTE pg_catalog.format('SELECT pg_catalog.count(*), ARRAY[%s]::text[], %s FROM %s', each,
                              pg_catalog.format(summing, pg_catalog.format('ARRAY[%s]::text[]', together)), subject)
    INTO count, sums, whole;
    SET LOCAL bytea_output TO DEFAULT;
    SET LOCAL lc_monetary TO DEFAULT;
    RETURN lifecycle.tally_for(subject, pg_catalog.jsonb_build_object('rows', count, 'whole', whole, 'columns', (
        SELECT pg_catalog.jsonb_object_agg(name, pg_catalog.jsonb_build_object(
                   'type', type, 'sum', sums[pg_catalog.array_position(names, name)]))
        FROM lifecycle.tallied_columns(subject) WHERE name = ANY (names))));
END $$;

-- A tally without the columns that this table no longer has, and with its numbers for the others.
CREATE OR REPLACE FUNCTION lifecycle.tally_for(subject oid, tally jsonb) RETURNS jsonb
LANGUAGE sql STABLE STRICT SET search_path = '' AS $$
    SELECT CASE WHEN NOT EXISTS (SELECT FROM pg_class WHERE oid = subject) THEN tally ELSE jsonb_build_object(
        'rows', tally -> 'rows',
        'columns', coalesce(jsonb_object_agg(name, tally -> 'columns' -> name), '{}'),
        'whole', CASE WHEN jsonb_object_agg(name, tally -> 'columns' -> name) = tally -> 'columns' THEN tally -> 'whole' END,
        'relation', subject::text,
        'numbers', jsonb_object_agg(name, number)) END
    FROM lifecycle.tallied_columns(subject)
    WHERE type = tally -> 'columns' -> name ->> 'type'
      AND (tally ->> 'relation' IS DISTINCT FROM subject::text OR tally -> 'numbers' ->> name = number::text)
$$;

-- The tally of several tables' rows together, in the columns that all have. NULL if there is none.
CREATE OR REPLACE FUNCTION lifecycle.sum_of(tallies jsonb[]) RETURNS jsonb
LANGUAGE sql SET search_path = '' AS $$
    WITH each AS (
        SELECT key, value ->> 'type' AS type, sum((value ->> 'sum')::numeric)::text AS total,
               count(*) = cardinality(tallies) AS shared
        FROM unnest(tallies) one, jsonb_each(one -> 'columns') GROUP BY 1, 2)
    SELECT jsonb_build_object(
        'rows', sum((tally ->> 'rows')::bigint),
        'columns', (SELECT coalesce(jsonb_object_agg(key, jsonb_build_object('type', type, 'sum', total)), '{}')
                    FROM each WHERE shared),
        'whole', CASE WHEN count(tally ->> 'whole') = count(*) AND (SELECT bool_and(shared) FROM each)
                      THEN sum((tally ->> 'whole')::numeric)::text END)
    FROM unnest(tallies) tally HAVING count(*) > 0
$$;

-- A table's tally, whichever parent it had at the call. NULL if it has had none.
CREATE OR REPLACE FUNCTION lifecycle.processed(subject oid) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = '' SET enable_seqscan = off AS $$
    SELECT coalesce((SELECT max(processed) FROM lifecycle.partitions WHERE relation = subject AND processed IS NOT NULL),
                    (SELECT processed FROM lifecycle.tallies WHERE relation = subject))::jsonb
$$;

-- A column that was added, dropped, renamed or given another type since makes no difference. The tally is stored
-- without it, since no archive of the table can tell it from a later column of its name.
CREATE OR REPLACE FUNCTION lifecycle.expect_processed(subject regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    earlier jsonb := lifecycle.tally_for(subject, lifecycle.processed(subject));
    current jsonb;
BEGIN
    PERFORM lifecycle.expect(earlier IS NOT NULL, 'before_expire has not been called on it');
    current := lifecycle.tally(subject, earlier -> 'columns');
    PERFORM lifecycle.expect(
        earlier -> 'rows' = current -> 'rows' AND earlier -> 'columns' = current -> 'columns'
        AND (earlier ->> 'whole' = current ->> 'whole') IS NOT FALSE,
        pg_catalog.format('its rows have changed since before_expire was called on them (%s rows then, %s now), '
                          'and a second call would count some twice', earlier -> 'rows', current -> 'rows'),
        'LC009');
    UPDATE lifecycle.partitions SET processed = current::text
    WHERE relation = subject::oid AND processed IS DISTINCT FROM current::text;
END $$;

-- The caller has claimed the table, so no other run calls the function until this one has ended.
CREATE OR REPLACE FUNCTION lifecycle.before_expire(hook text, subject regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    seen jsonb;
BEGIN
    PERFORM lifecycle.expect(lifecycle.processed(subject) IS NULL, 'another run has called before_expire on it');
    seen := lifecycle.tally(subject);
    PERFORM lifecycle.call_hook('before_expire', hook, subject);
    PERFORM lifecycle.expect(
        lifecycle.tally(subject) = seen,
        'its rows changed during before_expire, which must only read them, so the call was undone', 'LC006');
    UPDATE lifecycle.partitions SET processed = seen::text, before_expire_due = false WHERE relation = subject::oid;
    PERFORM pg_catalog.set_config('lifecycle.counts', ARRAY[seen ->> 'rows']::text, true);
END $$;

-- The rows may have come from an archive that was written with no call. It could be restored a second time.
CREATE OR REPLACE FUNCTION lifecycle.mark_sources(
    subject oid, lower timestamptz, upper timestamptz, first_id numeric, end_id numeric) RETURNS void
LANGUAGE sql SET search_path = '' SET enable_seqscan = off AS $$
    UPDATE lifecycle.archives a SET processed = p.processed
    FROM lifecycle.partitions p JOIN lifecycle.history h USING (table_id)
    WHERE p.relation = subject AND h.action = 'restore' AND h.outcome = 'done'
      AND coalesce(h.id_from < end_id AND first_id < h.id_to, h.range_from < upper AND lower < h.range_to)
      AND a.table_id = p.table_id AND a.processed IS NULL AND strpos(h.detail, lifecycle.archive_name(a.location)) > 0
$$;

-- For a table that is about to be forgotten. Whatever is restored from its archives has been processed too.
CREATE OR REPLACE FUNCTION lifecycle.mark_archives(subject oid) RETURNS void
LANGUAGE sql SET search_path = '' SET enable_seqscan = off AS $$
    UPDATE lifecycle.archives a SET processed = p.processed FROM lifecycle.partitions p
    WHERE p.relation = subject AND p.processed IS NOT NULL
      AND (a.table_id, a.relation) = (p.table_id, p.relation) AND a.processed IS NULL
$$;

-- For a table that is about to be forgotten, and may still exist.
CREATE OR REPLACE FUNCTION lifecycle.keep_tally(subject oid) RETURNS void
LANGUAGE sql SET search_path = '' SET enable_seqscan = off AS $$
    INSERT INTO lifecycle.tallies
    SELECT c.oid, nspname, relname, tally::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, lifecycle.processed(subject) tally
    WHERE c.oid = subject AND tally IS NOT NULL
    ON CONFLICT DO NOTHING
$$;

-- Each kept tally follows its table's name, and goes with its table, since another may get the OID.
CREATE OR REPLACE FUNCTION lifecycle.follow_tallies() RETURNS void
LANGUAGE sql SET search_path = '' SET enable_seqscan = off AS $$
    DELETE FROM lifecycle.tallies WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relation);
    UPDATE lifecycle.tallies t SET (schema, name) = (nspname, relname)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = t.relation AND (t.schema, t.name) <> (nspname, relname)
$$;
