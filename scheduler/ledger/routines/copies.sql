-- See ddl/swap.py. Each phase of a copy moves its row on by one, so no two runs take the same phase.

CREATE OR REPLACE FUNCTION lifecycle.begin_copy(parent oid, subject oid, described text) RETURNS void
LANGUAGE plpgsql SET search_path = '' AS $$
BEGIN
    INSERT INTO lifecycle.copies (source, table_id, described)
    SELECT subject, min(id), described FROM lifecycle.tables WHERE relation = parent ON CONFLICT DO NOTHING;
    PERFORM lifecycle.expect(FOUND, 'another copy of it has been begun');
END $$;

-- With no `next`, the copy is forgotten.
CREATE OR REPLACE FUNCTION lifecycle.advance_copy(subject oid, planned text, expected integer, next integer)
RETURNS void LANGUAGE plpgsql SET search_path = '' AS $$
BEGIN
    UPDATE lifecycle.copies SET done = coalesce(next, done), touched_at = clock_timestamp()
    WHERE source = subject AND done = expected AND encode(sha256(convert_to(described, 'UTF8')), 'hex') = planned;
    PERFORM lifecycle.expect(FOUND, 'someone else has worked on its copy meanwhile');
    DELETE FROM lifecycle.copies WHERE source = subject AND next IS NULL;
END $$;

-- Gives a copy that is in place its own name, and takes away what it needed until then.
-- An index gets its name from `index_names`, or else from the table's. It sets no search path: see changing.sql.
CREATE OR REPLACE FUNCTION lifecycle.settle_copy(subject regclass, wanted text, index_names json) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    own record;
    part record;
    free text;
BEGIN
    SELECT relname::text AS name, relnamespace, reloptions INTO own FROM pg_catalog.pg_class WHERE oid = subject::oid;
    IF 'autovacuum_enabled=No' = ANY (own.reloptions) THEN
        EXECUTE pg_catalog.format('ALTER TABLE %s RESET (autovacuum_enabled)', subject);
    END IF;
    FOR part IN SELECT conname FROM pg_catalog.pg_constraint
                WHERE conrelid = subject::oid AND conname::text ~ '^lifecycle_bounds_[0-9]$' LOOP
        EXECUTE pg_catalog.format('ALTER TABLE %s DROP CONSTRAINT %I', subject, part.conname);
    END LOOP;
    FOR part IN SELECT indexrelid::regclass AS index, relname::text AS name
                FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON oid = indexrelid
                WHERE indrelid = subject::oid AND pg_catalog.starts_with(relname::text, 'lifecycle_copy_') LOOP
        IF part.name ~ '_lookup$' THEN
            EXECUTE pg_catalog.format('DROP INDEX %s', part.index);
            CONTINUE;
        END IF;
        FOR number IN 0 .. 999 LOOP
            free := coalesce(index_names ->> part.name,
                             wanted || pg_catalog.regexp_replace(part.name, '^lifecycle_copy_[0-9]+(_p[0-9]+)?_i[0-9]+', ''));
            IF number > 0 THEN
                WHILE pg_catalog.octet_length(free) > 60 LOOP
                    free := pg_catalog.left(free, -1);
                END LOOP;
                free := free || number::text;
            END IF;
            EXIT WHEN pg_catalog.octet_length(free) <= 63 AND free <> wanted AND NOT EXISTS (
                SELECT FROM pg_catalog.pg_class WHERE relname = free::name AND relnamespace = own.relnamespace);
        END LOOP;
        EXECUTE pg_catalog.format('ALTER INDEX %s RENAME TO %I', part.index, free);
    END LOOP;
    IF own.name <> wanted THEN
        EXECUTE pg_catalog.format('ALTER TABLE %s RENAME TO %I', subject, wanted);
    END IF;
END $$;
