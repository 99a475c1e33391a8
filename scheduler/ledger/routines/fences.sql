-- See ddl/fence.py.

-- True for everyone but the transaction that closes this fence. It is marked immutable so that PostgreSQL
-- folds it into the fence's CHECK: to writers the CHECK reads `true`, and to that one transaction it is
-- the proof that spares ATTACH its scan.
CREATE OR REPLACE FUNCTION lifecycle.fence_is_open(fence text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN pg_catalog.current_setting('lifecycle.fence', true) IS DISTINCT FROM fence;
END $$;
GRANT EXECUTE ON FUNCTION lifecycle.fence_is_open(text) TO PUBLIC;

CREATE OR REPLACE FUNCTION lifecycle.note_stray() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO lifecycle.strays VALUES (TG_RELID, NEW.ctid);
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION lifecycle.note_strays(subject regclass, wrong_side text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'INSERT INTO lifecycle.strays SELECT $1, ctid FROM ' || subject::text || ' WHERE ' || wrong_side
    USING subject::oid;
END $$;

CREATE OR REPLACE FUNCTION lifecycle.strays_of(subject oid) RETURNS tid[]
LANGUAGE sql STABLE SET search_path = '' AS $$
    SELECT ARRAY(SELECT at FROM lifecycle.strays WHERE relation = subject)
$$;

CREATE OR REPLACE FUNCTION lifecycle.expect_fence(subject oid, fence name) RETURNS void
LANGUAGE plpgsql SET search_path = '' SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM pg_trigger WHERE tgrelid = subject AND tgname = fence AND tgenabled = 'A';
    PERFORM lifecycle.expect(FOUND, 'the fence was taken down or switched off meanwhile');
END $$;

CREATE OR REPLACE FUNCTION lifecycle.take_down_fences(subject regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT 'DROP TRIGGER ' || pg_catalog.quote_ident(tgname::text) || ' ON ' || subject::text
        FROM pg_catalog.pg_trigger
        WHERE tgrelid = subject::oid AND pg_catalog.starts_with(tgname::text, 'lifecycle_fence_')
        UNION ALL
        SELECT 'ALTER TABLE ' || subject::text || ' DROP CONSTRAINT ' || pg_catalog.quote_ident(conname::text)
        FROM pg_catalog.pg_constraint
        WHERE conrelid = subject::oid AND pg_catalog.starts_with(conname::text, 'lifecycle_fence_')
    LOOP
        EXECUTE statement;
    END LOOP;
    DELETE FROM lifecycle.strays WHERE relation = subject::oid;
END $$;
