-- The SQLSTATEs LC001 to LC009 are named in ddl/guards.py.

CREATE OR REPLACE FUNCTION lifecycle.expect(holds boolean, otherwise text, state text DEFAULT 'LC001') RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE EXCEPTION USING MESSAGE = otherwise, ERRCODE = state;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION lifecycle.expect_none(query text, otherwise text, state text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    first integer;
BEGIN
    EXECUTE query || ' LIMIT 1' INTO first;
    PERFORM lifecycle.expect(first IS NULL, otherwise, state);
END $$;

CREATE OR REPLACE FUNCTION lifecycle.fingerprint(relation oid) RETURNS text
LANGUAGE plpgsql SET search_path = '' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT $FINGERPRINT FROM pg_class c WHERE c.oid = relation);
END $$;

CREATE OR REPLACE FUNCTION lifecycle.expect_unchanged(planned json) RETURNS void
LANGUAGE plpgsql SET search_path = '' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    changed text;
BEGIN
    SELECT p.name INTO changed
    FROM json_to_recordset(planned)
        AS p (oid oid, schema name, name name, parent oid, bound text, digest text, children oid[])
    LEFT JOIN LATERAL (SELECT relname, relnamespace, relpartbound FROM pg_class WHERE oid = p.oid OFFSET 0) c ON true
    WHERE c.relname IS DISTINCT FROM p.name
       OR (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace) <> p.schema
       OR pg_get_expr(c.relpartbound, 0) IS DISTINCT FROM p.bound
       OR coalesce((SELECT inhparent FROM pg_inherits WHERE inhrelid = p.oid AND inhseqno = 1), 0) <> p.parent
       OR CASE WHEN p.digest IS NOT NULL THEN lifecycle.fingerprint(p.oid) <> p.digest END
       OR CASE WHEN p.children IS NOT NULL THEN
              p.children <> ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = p.oid ORDER BY inhrelid::int8)
          END;
    PERFORM lifecycle.expect(changed IS NULL, changed || ' has changed since the step was planned');
END $$;

-- The relation itself, and then its ancestors.
CREATE OR REPLACE FUNCTION lifecycle.line_of(relation oid) RETURNS oid[]
LANGUAGE sql STABLE SET search_path = '' SET enable_seqscan = off AS $$
    WITH RECURSIVE line (oid) AS (
        SELECT relation
        UNION
        SELECT inhparent FROM line, LATERAL (SELECT inhparent FROM pg_inherits WHERE inhrelid = line.oid OFFSET 0) above)
    SELECT array_agg(oid) FROM line
$$;

-- The relations themselves, and all that is below them.
CREATE OR REPLACE FUNCTION lifecycle.family_of(relations oid[]) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = '' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE family (oid) AS (
            SELECT unnest(relations)
            UNION
            SELECT inhrelid FROM family,
                   LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = family.oid OFFSET 0) below)
        SELECT oid FROM family);
END $$;

-- Each way in which a server can quote these names. Which words are reserved depends on its version.
CREATE OR REPLACE FUNCTION lifecycle.spellings(names text[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE SET search_path = '' AS $$
BEGIN
    RETURN ARRAY(
        SELECT schema || '.' || own FROM unnest(names) name, parse_ident(name) parts,
               unnest(ARRAY[parts[1], '"' || replace(parts[1], '"', '""') || '"']) schema,
               unnest(ARRAY[parts[2], '"' || replace(parts[2], '"', '""') || '"']) own);
END $$;

-- As retention/holds.py. Placing a hold takes the advisory lock exclusively, so none appears until the commit.
CREATE OR REPLACE FUNCTION lifecycle.expect_unheld(
    by_range oid[], whole oid[], names text[], default_partition oid, partitions json) RETURNS void
LANGUAGE plpgsql SET search_path = '' SET enable_seqscan = off AS $$
DECLARE
    held text;
    near oid[];
    near_names text[];
    spelt text[];
BEGIN
    PERFORM lifecycle.expect(pg_try_advisory_xact_lock_shared(1818846823, 0), 'a hold is being placed', '55P03');
    IF NOT EXISTS (SELECT FROM lifecycle.holds) THEN
        RETURN;
    END IF;
    -- All by which the conditions below can match. Indexes find those holds, however many other tables have one.
    SELECT by_range || whole || lifecycle.family_of(array_agg(p.oid) || default_partition),
           names || array_agg(p.name), lifecycle.spellings(names)
    INTO near, near_names, spelt FROM json_to_recordset(partitions) AS p (oid oid, name text);
    WITH h AS MATERIALIZED (
        SELECT relation, table_name, range_from, range_to, id_from, id_to, parts, lifecycle.line_of(relation) AS line,
               EXISTS (SELECT FROM unnest(holds.names) had, unnest(expect_unheld.names) has
                       WHERE parse_ident(had) = parse_ident(has)) AS named_so
        FROM lifecycle.holds
        WHERE released_at IS NULL AND (until IS NULL OR until > clock_timestamp())
          AND (relation = ANY (near) OR table_name = ANY (near_names) OR parts && near OR holds.names && spelt))
    SELECT p.name INTO held
    FROM h, json_to_recordset(partitions)
        AS p (oid oid, name text, lower timestamptz, upper timestamptz, id_from numeric, id_to numeric)
    WHERE p.oid = ANY (h.line) OR h.table_name = p.name OR h.relation = ANY (whole)
       OR h.range_from < p.upper AND p.lower < h.range_to
          AND (h.id_from < p.id_to AND p.id_from < h.id_to) IS NOT FALSE AND (
              h.relation = ANY (by_range) OR h.table_name = ANY (names) OR nullif(default_partition, 0) = ANY (h.line)
              OR h.parts && (by_range || p.oid) OR h.named_so);
    PERFORM lifecycle.expect(held IS NULL, held || ' is under a hold');
END $$;

-- Placing a pause takes the same advisory lock as placing a hold.
CREATE OR REPLACE FUNCTION lifecycle.expect_unpaused(relations oid[], names text[]) RETURNS void
LANGUAGE plpgsql SET search_path = '' SET enable_seqscan = off AS $$
BEGIN
    PERFORM lifecycle.expect(pg_try_advisory_xact_lock_shared(1818846823, 0), 'a hold is being placed', '55P03');
    PERFORM FROM lifecycle.pauses p JOIN lifecycle.tables t ON t.id = p.table_id
    WHERE ended_at IS NULL AND (until IS NULL OR until > clock_timestamp())
      AND (t.relation = ANY (relations) OR t.name = ANY (names) OR p.table_name = ANY (names));
    PERFORM lifecycle.expect(NOT FOUND, 'the table is paused');
END $$;

CREATE OR REPLACE FUNCTION lifecycle.expect_state(parent oid, subject regclass, wanted text, filled_from text)
RETURNS void LANGUAGE plpgsql SET search_path = '' SET enable_seqscan = off AS $$
BEGIN
    PERFORM lifecycle.expect(
        NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = subject) AND EXISTS (
            SELECT FROM lifecycle.tables t JOIN lifecycle.partitions p ON p.table_id = t.id AND p.relation = subject::oid
            WHERE t.relation = parent AND p.state = wanted AND (filled_from IS NULL OR p.contents = filled_from)),
        subject::text || ' was changed by someone else');
END $$;

-- What would make PostgreSQL refuse to drop a table once it is detached.
CREATE OR REPLACE FUNCTION lifecycle.expect_droppable(subject oid) RETURNS void
LANGUAGE plpgsql SET search_path = '' SET enable_seqscan = off AS $$
DECLARE
    dependent text;
BEGIN
    WITH family (oid) AS (
        SELECT unnest(lifecycle.family_of(ARRAY[subject]))
    ), parts (catalog, oid) AS (
        SELECT part.* FROM family,
             LATERAL (SELECT oid, typarray FROM pg_type
                      WHERE oid = (SELECT reltype FROM pg_class WHERE oid = family.oid) OFFSET 0) t,
             LATERAL (VALUES ('pg_class'::regclass, family.oid), ('pg_type', t.oid), ('pg_type', t.typarray)) part
    )
    SELECT pg_describe_object(d.classid, d.objid, d.objsubid) INTO dependent
    FROM parts, LATERAL (SELECT * FROM pg_depend WHERE (refclassid, refobjid) = (parts.catalog, parts.oid) OFFSET 0) d
    WHERE d.deptype = 'n'
      AND NOT (d.classid = 'pg_class'::regclass AND d.objid IN (SELECT oid FROM family))
      AND NOT EXISTS (SELECT FROM pg_constraint k
                      WHERE d.classid = 'pg_constraint'::regclass AND k.oid = d.objid AND k.conparentid <> 0 OFFSET 0)
      AND NOT EXISTS (SELECT FROM pg_depend own
                      WHERE (own.classid, own.objid, own.refclassid) = (d.classid, d.objid, 'pg_class'::regclass)
                        AND own.deptype <> 'n' AND own.refobjid::bigint IN (SELECT oid::bigint FROM family) OFFSET 0);
    PERFORM lifecycle.expect(dependent IS NULL, dependent || ' depends on it', '2BP01');
END $$;

CREATE OR REPLACE FUNCTION lifecycle.expect_inside(subject regclass, condition text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'ALTER TABLE ' || subject::text || ' ADD CONSTRAINT lifecycle_inside CHECK (' || condition || ')';
EXCEPTION WHEN check_violation THEN
    PERFORM lifecycle.expect(false, 'rows of other periods were written to it while it was detached', 'LC002');
END $$;

-- As db/sql/sizes.sql, without dead rows and invalid indexes. The size functions let go of each lock at once.
CREATE OR REPLACE FUNCTION lifecycle.expect_over(parent oid, most bigint, left_out oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = '' SET enable_seqscan = off AS $$
DECLARE
    total bigint;
BEGIN
    WITH RECURSIVE family (oid) AS (
        SELECT parent
        UNION
        SELECT inhrelid FROM family, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = family.oid OFFSET 0) below
        WHERE inhrelid <> ALL (left_out))
    SELECT sum((pg_total_relation_size(c.oid) - (
                    SELECT coalesce(sum(pg_relation_size(indexrelid)), 0)
                    FROM pg_index WHERE indrelid IN (c.oid, reltoastrelid) AND NOT indisvalid))
               * (1 - dead / greatest(pg_stat_get_live_tuples(c.oid) + dead, reltuples::numeric, 1)))
    INTO total
    FROM family, LATERAL (SELECT * FROM pg_class WHERE oid = family.oid OFFSET 0) c, pg_stat_get_dead_tuples(c.oid) dead;
    PERFORM lifecycle.expect(total > most, 'the table is no longer over max_size');
    PERFORM lifecycle.note('table_bytes', to_jsonb(total));
END $$;

-- `summary` gives a count and a sum. The result also covers the columns.
CREATE OR REPLACE FUNCTION lifecycle.contents(subject regclass, summary text) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    count bigint;
    total numeric;
BEGIN
    EXECUTE summary INTO count, total;
    RETURN ARRAY[count::text, coalesce(total, 0)::text, pg_catalog.encode(pg_catalog.sha256(pg_catalog.convert_to(ARRAY(
        SELECT ROW(attnum, attname, atttypid, atttypmod, attgenerated) FROM pg_catalog.pg_attribute
        WHERE attrelid = subject AND attnum > 0 ORDER BY attnum)::text, 'UTF8')), 'hex')];
END $$;

CREATE OR REPLACE FUNCTION lifecycle.expect_archived(subject regclass, summary text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    current text := lifecycle.contents(subject, summary);
    archive lifecycle.archives;
BEGIN
    SELECT * INTO archive FROM lifecycle.archives WHERE relation = subject::oid AND contents = current;
    PERFORM lifecycle.expect(FOUND, 'its rows have changed since it was archived', 'LC006');
    PERFORM lifecycle.note('archive', pg_catalog.to_jsonb(archive.location));
    PERFORM pg_catalog.set_config('lifecycle.counts', ARRAY[archive.row_count]::text, true);
END $$;

