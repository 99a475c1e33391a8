-- These run DDL and move rows. That fires event triggers and evaluates index expressions, which count on the
-- usual search path. So they set none, and name each built-in function in full.

-- Each statement must touch the same number of rows.
CREATE OR REPLACE FUNCTION lifecycle.move(VARIADIC statements text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    statement text;
    touched bigint;
    moved bigint;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        EXECUTE statement;
        GET DIAGNOSTICS touched = ROW_COUNT;
        moved := coalesce(moved, touched);
        PERFORM lifecycle.expect(touched = moved, 'the rows changed while they were moved');
    END LOOP;
    PERFORM lifecycle.count_moved(moved);
END $$;

-- Runs `move` over a table a few pages at a time, and then over the pages that were added meanwhile.
CREATE OR REPLACE FUNCTION lifecycle.sweep(source regclass, move text, pages integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    page bigint := 0;
    touched bigint;
    moved bigint := 0;
BEGIN
    WHILE page * pg_catalog.current_setting('block_size')::int < pg_catalog.pg_relation_size(source) LOOP
        EXECUTE move USING ('(' || page::text || ',0)')::tid, ('(' || (page + pages)::text || ',0)')::tid;
        GET DIAGNOSTICS touched = ROW_COUNT;
        moved := moved + touched;
        page := page + pages;
        PERFORM lifecycle.give_way();
    END LOOP;
    PERFORM lifecycle.count_moved(moved);
END $$;

CREATE OR REPLACE FUNCTION lifecycle.add_proof(subject regclass, label text, parent regclass, inside text, validated boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'ALTER TABLE ' || subject::text || ' ADD CONSTRAINT ' || label || ' CHECK (' || inside
        || coalesce(' AND ' || pg_catalog.pg_get_partition_constraintdef(parent::oid), '')
        || CASE WHEN validated THEN ')' ELSE ') NOT VALID' END;
END $$;

CREATE OR REPLACE FUNCTION lifecycle.drop_foreign_keys(subject regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    key text;
BEGIN
    FOR key IN SELECT conname FROM pg_catalog.pg_constraint
               WHERE conrelid = subject::oid AND contype = 'f' AND conparentid = 0 LOOP
        EXECUTE 'ALTER TABLE ' || subject::text || ' DROP CONSTRAINT IF EXISTS ' || pg_catalog.quote_ident(key);
    END LOOP;
END $$;

-- Sets the replica identity to the index that PostgreSQL made, and named, for `parent_index`.
CREATE OR REPLACE FUNCTION lifecycle.identify_by(subject regclass, parent_index regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'ALTER TABLE ' || subject::text || ' REPLICA IDENTITY USING INDEX ' || pg_catalog.quote_ident((
        SELECT relname::text FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON oid = indexrelid
        WHERE indrelid = subject::oid AND parent_index::oid = ANY (lifecycle.line_of(indexrelid))));
END $$;

-- From PostgreSQL 17, ATTACH gives the table's identity columns to a partition and not to those below it, and DETACH
-- then fails. So each of those is attached anew, from the top down.
CREATE OR REPLACE FUNCTION lifecycle.pass_identity_down(subject regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    part record;
BEGIN
    FOR part IN SELECT relid, parentrelid, pg_catalog.pg_get_expr(relpartbound, oid) AS bound
                FROM pg_catalog.pg_partition_tree(subject) JOIN pg_catalog.pg_class ON oid = relid::oid
                WHERE level > 0 AND EXISTS (
                    SELECT FROM pg_catalog.pg_attribute WHERE attrelid = subject::oid AND attidentity <> '')
                ORDER BY level LOOP
        EXECUTE pg_catalog.format('ALTER TABLE %s DETACH PARTITION %s', part.parentrelid, part.relid);
        EXECUTE pg_catalog.format('ALTER TABLE %s ATTACH PARTITION %s %s', part.parentrelid, part.relid, part.bound);
    END LOOP;
END $$;
