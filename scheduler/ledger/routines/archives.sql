-- An archive is known by its file's name, since it may have moved.
CREATE OR REPLACE FUNCTION lifecycle.archive_name(location text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = '' AS $$
    SELECT regexp_replace(split_part(location, '/', -1), '[.]superseded$', '')
$$;

-- Its partition's drop is still to come, or its restore has begun and not finished.
CREATE OR REPLACE FUNCTION lifecycle.archive_in_use(subject text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = '' SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM lifecycle.archives a JOIN lifecycle.partitions p USING (table_id)
        WHERE a.location = subject AND CASE p.state
            WHEN 'loading' THEN a.partition = ANY (p.name::text || lifecycle.spellings(ARRAY[format('%I.%I', p.schema, p.name)]))
            ELSE p.relation = a.relation AND a.state = 'stored' END);
END $$;

-- Until the transaction ends, none of them is removed. A table that it fills inherits the sum of their tallies.
CREATE OR REPLACE FUNCTION lifecycle.read_archives(locations text[]) RETURNS void
LANGUAGE plpgsql SET search_path = '' AS $$
DECLARE
    names text[] := ARRAY(SELECT lifecycle.archive_name(location) FROM unnest(locations) location);
    tallies jsonb[] := ARRAY(SELECT processed::jsonb FROM lifecycle.archives
                             WHERE processed IS NOT NULL AND lifecycle.archive_name(location) = ANY (names));
BEGIN
    PERFORM lifecycle.expect(pg_try_advisory_xact_lock_shared(1818846824, hashtext(name)),
                             'a run is removing the archive', '55P03')
    FROM unnest(names) name;
    PERFORM set_config('lifecycle.processed', coalesce(lifecycle.sum_of(tallies)::text, ''), true);
END $$;

CREATE OR REPLACE FUNCTION lifecycle.expect_removable(subject text) RETURNS void
LANGUAGE plpgsql SET search_path = '' AS $$
BEGIN
    PERFORM lifecycle.expect(pg_try_advisory_xact_lock(1818846824, hashtext(lifecycle.archive_name(subject))),
                             'a restore or another run is using the archive', 'LC003');
    PERFORM FROM lifecycle.archives WHERE location = subject AND state <> 'removed';
    PERFORM lifecycle.expect(FOUND, 'another run has removed the archive');
    PERFORM lifecycle.expect(NOT lifecycle.archive_in_use(subject), 'a drop or a restore relies on the archive');
END $$;

-- A range of ids is dated by its rows, and only its drop confirms those times.
CREATE OR REPLACE FUNCTION lifecycle.date_archive(lower timestamptz, upper timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = '' AS $$
BEGIN
    UPDATE lifecycle.archives SET (range_from, range_to) = (lower, upper) WHERE location = lifecycle.facts() ->> 'archive';
END $$;
