-- What the server finds out during a step waits in settings of its transaction until the record is written.

CREATE OR REPLACE FUNCTION lifecycle.facts() RETURNS jsonb
LANGUAGE sql SET search_path = '' AS $$
    SELECT coalesce(nullif(current_setting('lifecycle.facts', true), ''), '{}')::jsonb
$$;

CREATE OR REPLACE FUNCTION lifecycle.note(key text, value jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = '' AS $$
BEGIN
    PERFORM set_config('lifecycle.facts', (lifecycle.facts() || jsonb_build_object(key, value))::text, true);
END $$;

CREATE OR REPLACE FUNCTION lifecycle.count_moved(moved bigint) RETURNS void
LANGUAGE sql SET search_path = '' AS $$
    SELECT lifecycle.note('rows_moved', to_jsonb(coalesce((lifecycle.facts() ->> 'rows_moved')::bigint, 0) + moved))
$$;

CREATE OR REPLACE FUNCTION lifecycle.note_bytes(bytes bigint) RETURNS void
LANGUAGE plpgsql SET search_path = '' AS $$
BEGIN
    PERFORM set_config('lifecycle.bytes', bytes::text, true);
END $$;

-- One count for each record to come. There is none for the OID 0, or for a table that has grown large.
CREATE OR REPLACE FUNCTION lifecycle.count_rows(relations oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = '' AS $$
DECLARE
    relation oid;
    counted bigint;
    counts bigint[] := '{}';
    bytes bigint;
BEGIN
    FOREACH relation IN ARRAY relations LOOP
        bytes := pg_relation_size(nullif(relation, 0));
        IF bytes = 0 AND pg_relation_filenode(relation) IS NOT NULL THEN
            counted := 0;
        ELSIF bytes <= 4194304 THEN
            EXECUTE 'SELECT count(*) FROM ' || relation::regclass::text INTO counted;
        ELSE
            counted := NULL;
        END IF;
        counts := array_append(counts, counted);
    END LOOP;
    PERFORM set_config('lifecycle.counts', counts::text, true);
END $$;

-- Appends to a table's history. Each hash covers the record and the hash before it.
CREATE OR REPLACE FUNCTION lifecycle.record(id integer, shared json, entries json) RETURNS void
LANGUAGE plpgsql SET search_path = '' SET TimeZone = 'UTC' SET DateStyle = 'ISO, YMD' AS $$
DECLARE
    chain lifecycle.chains;
    r lifecycle.history;
    common lifecycle.history := json_populate_record(NULL::lifecycle.history, shared);
    counts bigint[] := nullif(current_setting('lifecycle.counts', true), '');
    bytes bigint := nullif(current_setting('lifecycle.bytes', true), '');
    facts jsonb := nullif(current_setting('lifecycle.facts', true), '');
    place integer := 0;
    batch lifecycle.history[];
BEGIN
    SELECT * INTO STRICT chain FROM lifecycle.chains WHERE table_id = id FOR UPDATE;
    common.table_id := id;
    common.role := session_user;
    common.hash_version := 2;
    common.duration_ms := round(
        extract(epoch FROM clock_timestamp() - now()) * 1000 / json_array_length(entries), 1);
    FOR r IN SELECT * FROM json_populate_recordset(common, entries) LOOP
        place := place + 1;
        IF counts[place] IS NOT NULL THEN
            r.row_count := counts[place];
            r.rows_estimated := false;
        END IF;
        IF facts IS NOT NULL THEN
            r.detail := coalesce(r.detail, '{}')::jsonb || facts;
        END IF;
        r.bytes := coalesce(bytes, r.bytes);
        r.number := chain.length + place;
        r.at := clock_timestamp();
        r.hash := sha256(chain.head || convert_to(ROW(
            r.table_id, r.number, r.at, r.table_name, r.partition, r.action, r.outcome, r.range_from,
            r.range_to, r.reason, r.sql, r.duration_ms, r.bytes, r.row_count, r.rows_estimated, r.role,
            r.host, r.policy, r.detail, r.id_from, r.id_to, r.hash_version)::text, 'UTF8'));
        chain.head := r.hash;
        batch[place] := r;
    END LOOP;
    INSERT INTO lifecycle.history SELECT * FROM unnest(batch);
    UPDATE lifecycle.chains SET length = length + place, head = chain.head WHERE table_id = id;
END $$;
