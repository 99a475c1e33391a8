-- See ddl/hooks.py. Those that run a user's function, or read a user's rows, set no search path: see changing.sql.

-- Whatever goes wrong inside the function is its own failure, and says nothing of the plan. A wait is tried again.
CREATE OR REPLACE FUNCTION lifecycle.call_hook(key text, hook text, subject regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT ' || hook || '($1)' USING subject;
    SET CONSTRAINTS ALL IMMEDIATE;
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

-- The number of rows, and for each column a sum over its values. It is the same after an archive and a restore.
CREATE OR REPLACE FUNCTION lifecycle.tally(subject regclass) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    names text[];
    each text;
    sums text[];
    count bigint;
BEGIN
    SELECT pg_catalog.array_agg(attname::text ORDER BY attnum), pg_catalog.string_agg(pg_catalog.format(
               'pg_catalog.sum(pg_catalog.hashtextextended(%I::text COLLATE "C", 0))', attname), ', ' ORDER BY attnum)
    INTO names, each
    FROM pg_catalog.pg_attribute WHERE attrelid = subject::oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '';
    EXECUTE 'SELECT pg_catalog.count(*), ARRAY[' || each || ']::text[] FROM ' || subject::text INTO count, sums;
    RETURN pg_catalog.jsonb_build_object('rows', count, 'sums', pg_catalog.jsonb_object(names, sums));
END $$;

-- The tally of several tables' rows together, in the columns that all have. NULL if there is none.
CREATE OR REPLACE FUNCTION lifecycle.sum_of(tallies jsonb[]) RETURNS jsonb
LANGUAGE sql SET search_path = '' AS $$
    SELECT jsonb_build_object('rows', sum((tally ->> 'rows')::bigint), 'sums', (
        SELECT coalesce(jsonb_object_agg(key, total), '{}') FROM (
            SELECT key, sum(value::numeric)::text AS total FROM unnest(tallies) one, jsonb_each_text(one -> 'sums')
            GROUP BY key HAVING count(*) = cardinality(tallies)) shared))
    FROM unnest(tallies) tally HAVING count(*) > 0
$$;

-- A column that was added, dropped or renamed since makes no difference.
CREATE OR REPLACE FUNCTION lifecycle.expect_processed(subject regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    earlier jsonb := (SELECT pg_catalog.max(processed) FROM lifecycle.partitions WHERE relation = subject::oid);
    current jsonb;
BEGIN
    PERFORM lifecycle.expect(earlier IS NOT NULL, 'before_expire has not been called on it');
    current := lifecycle.tally(subject);
    PERFORM lifecycle.expect(
        earlier -> 'rows' = current -> 'rows' AND NOT EXISTS (
            SELECT FROM pg_catalog.jsonb_each(earlier -> 'sums') WHERE value <> current -> 'sums' -> key),
        pg_catalog.format('its rows have changed since before_expire was called on them (%s rows then, %s now), '
                          'and a second call would count some twice', earlier -> 'rows', current -> 'rows'),
        'LC009');
END $$;

-- The caller has claimed the table, so no other run calls the function until this one has ended.
CREATE OR REPLACE FUNCTION lifecycle.before_expire(hook text, subject regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    seen jsonb;
BEGIN
    PERFORM FROM lifecycle.partitions WHERE relation = subject::oid AND processed IS NOT NULL;
    PERFORM lifecycle.expect(NOT FOUND, 'another run has called before_expire on it');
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
LANGUAGE sql SET search_path = '' AS $$
    UPDATE lifecycle.archives a SET processed = p.processed
    FROM lifecycle.partitions p JOIN lifecycle.history h USING (table_id)
    WHERE p.relation = subject AND h.action = 'restore' AND h.outcome = 'done'
      AND coalesce(h.id_from < end_id AND first_id < h.id_to, h.range_from < upper AND lower < h.range_to)
      AND a.table_id = p.table_id AND a.processed IS NULL AND strpos(h.detail, lifecycle.archive_name(a.location)) > 0
$$;

-- For a table that is about to be forgotten. Whatever is restored from its archives has been processed too.
CREATE OR REPLACE FUNCTION lifecycle.mark_archives(subject oid) RETURNS void
LANGUAGE sql SET search_path = '' AS $$
    UPDATE lifecycle.archives a SET processed = p.processed FROM lifecycle.partitions p
    WHERE p.relation = subject AND p.processed IS NOT NULL
      AND (a.table_id, a.relation) = (p.table_id, p.relation) AND a.processed IS NULL
$$;
