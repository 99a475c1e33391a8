--
-- PostgreSQL database dump
--


-- Dumped from database version 14.23
-- Dumped by pg_dump version 14.23

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: Büro 2; Type: SCHEMA; Schema: -; Owner: lifecycle_owner
--

CREATE SCHEMA "Büro 2";


ALTER SCHEMA "Büro 2" OWNER TO lifecycle_owner;

--
-- Name: lifecycle; Type: SCHEMA; Schema: -; Owner: lifecycle_owner
--

CREATE SCHEMA lifecycle;


ALTER SCHEMA lifecycle OWNER TO lifecycle_owner;

--
-- Name: await_quiet(oid[], text[], interval); Type: FUNCTION; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE FUNCTION lifecycle.await_quiet(relations oid[], modes text[], patience interval) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION lifecycle.await_quiet(relations oid[], modes text[], patience interval) OWNER TO lifecycle_owner;

--
-- Name: claim(oid, text); Type: FUNCTION; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE FUNCTION lifecycle.claim(parent oid, name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(1818846821, parent::int) THEN
        RAISE lock_not_available USING MESSAGE = 'another lifecycle run is working on the table';
    END IF;
    PERFORM lifecycle.expect(to_regclass(name) = parent, 'the table was renamed or replaced');
END $$;


ALTER FUNCTION lifecycle.claim(parent oid, name text) OWNER TO lifecycle_owner;

--
-- Name: expect(boolean, text, text); Type: FUNCTION; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE FUNCTION lifecycle.expect(holds boolean, otherwise text, state text DEFAULT 'LC001'::text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE EXCEPTION USING MESSAGE = otherwise, ERRCODE = state;
    END IF;
END $$;


ALTER FUNCTION lifecycle.expect(holds boolean, otherwise text, state text) OWNER TO lifecycle_owner;

--
-- Name: expect_unchanged(oid, text, json); Type: FUNCTION; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE FUNCTION lifecycle.expect_unchanged(parent oid, parent_name text, planned json) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION lifecycle.expect_unchanged(parent oid, parent_name text, planned json) OWNER TO lifecycle_owner;

--
-- Name: fence_is_open(); Type: FUNCTION; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE FUNCTION lifecycle.fence_is_open() RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
    AS $$
BEGIN
    RETURN pg_catalog.current_setting('lifecycle.fence', true) IS DISTINCT FROM 'closed';
END $$;


ALTER FUNCTION lifecycle.fence_is_open() OWNER TO lifecycle_owner;

--
-- Name: holders(oid[], text[]); Type: FUNCTION; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE FUNCTION lifecycle.holders(relations oid[], modes text[]) RETURNS TABLE(relation oid, pid integer, transaction text)
    LANGUAGE sql
    AS $$
    SELECT l.relation, l.pid, l.virtualtransaction
    FROM pg_locks l JOIN unnest(relations, modes) wanted (relation, modes) USING (relation)
    WHERE l.granted AND l.pid IS DISTINCT FROM pg_backend_pid() AND strpos(wanted.modes, ' ' || l.mode || ' ') > 0
      AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
$$;


ALTER FUNCTION lifecycle.holders(relations oid[], modes text[]) OWNER TO lifecycle_owner;

--
-- Name: note_stray(); Type: FUNCTION; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE FUNCTION lifecycle.note_stray() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    INSERT INTO lifecycle.strays VALUES (TG_RELID, NEW.ctid);
    RETURN NULL;
END $$;


ALTER FUNCTION lifecycle.note_stray() OWNER TO lifecycle_owner;

--
-- Name: record(integer, json, json); Type: FUNCTION; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE FUNCTION lifecycle.record(id integer, shared json, entries json) RETURNS void
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    SET "DateStyle" TO 'ISO, YMD'
    AS $$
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


ALTER FUNCTION lifecycle.record(id integer, shared json, entries json) OWNER TO lifecycle_owner;

--
-- Name: sweep(regclass, text, integer); Type: FUNCTION; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE FUNCTION lifecycle.sweep(source regclass, move text, pages integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    FOR page IN 0 .. pg_relation_size(source) / current_setting('block_size')::int BY pages LOOP
        EXECUTE move USING pg_catalog.format('(%s,0)', page)::tid, pg_catalog.format('(%s,0)', page + pages)::tid;
        IF EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))) THEN
            RAISE lock_not_available USING MESSAGE = 'the rows to be moved are being changed';
        END IF;
    END LOOP;
END $$;


ALTER FUNCTION lifecycle.sweep(source regclass, move text, pages integer) OWNER TO lifecycle_owner;

--
-- Name: watch(text, interval, interval); Type: FUNCTION; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE FUNCTION lifecycle.watch(marker text, patience interval, most interval) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION lifecycle.watch(marker text, patience interval, most interval) OWNER TO lifecycle_owner;

SET default_tablespace = '';

--
-- Name: Odd "Name"; Type: TABLE; Schema: Büro 2; Owner: lifecycle_owner
--

CREATE TABLE "Büro 2"."Odd ""Name""" (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
)
PARTITION BY RANGE (event_time);


ALTER TABLE "Büro 2"."Odd ""Name""" OWNER TO lifecycle_owner;

SET default_table_access_method = heap;

--
-- Name: Odd "Name" 2018; Type: TABLE; Schema: Büro 2; Owner: lifecycle_owner
--

CREATE TABLE "Büro 2"."Odd ""Name"" 2018" (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE "Büro 2"."Odd ""Name"" 2018" OWNER TO lifecycle_owner;

--
-- Name: Odd "Name"_p2025; Type: TABLE; Schema: Büro 2; Owner: lifecycle_owner
--

CREATE TABLE "Büro 2"."Odd ""Name""_p2025" (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE "Büro 2"."Odd ""Name""_p2025" OWNER TO lifecycle_owner;

--
-- Name: Odd "Name"_p2026; Type: TABLE; Schema: Büro 2; Owner: lifecycle_owner
--

CREATE TABLE "Büro 2"."Odd ""Name""_p2026" (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE "Büro 2"."Odd ""Name""_p2026" OWNER TO lifecycle_owner;

--
-- Name: Odd "Name"_p2027; Type: TABLE; Schema: Büro 2; Owner: lifecycle_owner
--

CREATE TABLE "Büro 2"."Odd ""Name""_p2027" (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE "Büro 2"."Odd ""Name""_p2027" OWNER TO lifecycle_owner;

--
-- Name: Odd "Name"_p2028; Type: TABLE; Schema: Büro 2; Owner: lifecycle_owner
--

CREATE TABLE "Büro 2"."Odd ""Name""_p2028" (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE "Büro 2"."Odd ""Name""_p2028" OWNER TO lifecycle_owner;

--
-- Name: chains; Type: TABLE; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE TABLE lifecycle.chains (
    table_id integer NOT NULL,
    length bigint DEFAULT 0 NOT NULL,
    head bytea DEFAULT '\x'::bytea NOT NULL
);


ALTER TABLE lifecycle.chains OWNER TO lifecycle_owner;

--
-- Name: history; Type: TABLE; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE TABLE lifecycle.history (
    table_id integer NOT NULL,
    number bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    table_name text NOT NULL,
    partition text,
    action text NOT NULL,
    outcome text NOT NULL,
    range_from timestamp with time zone,
    range_to timestamp with time zone,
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
    hash bytea NOT NULL
);


ALTER TABLE lifecycle.history OWNER TO lifecycle_owner;

--
-- Name: holds; Type: TABLE; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE TABLE lifecycle.holds (
    id integer NOT NULL,
    relation regclass NOT NULL,
    table_name text NOT NULL,
    range_from timestamp with time zone NOT NULL,
    range_to timestamp with time zone NOT NULL,
    until timestamp with time zone,
    reason text NOT NULL,
    placed_at timestamp with time zone DEFAULT now() NOT NULL,
    placed_by text DEFAULT SESSION_USER NOT NULL,
    released_at timestamp with time zone
);


ALTER TABLE lifecycle.holds OWNER TO lifecycle_owner;

--
-- Name: holds_id_seq; Type: SEQUENCE; Schema: lifecycle; Owner: lifecycle_owner
--

ALTER TABLE lifecycle.holds ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME lifecycle.holds_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: migrations; Type: TABLE; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE TABLE lifecycle.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);


ALTER TABLE lifecycle.migrations OWNER TO lifecycle_owner;

--
-- Name: partitions; Type: TABLE; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE TABLE lifecycle.partitions (
    table_id integer NOT NULL,
    relation regclass NOT NULL,
    schema name NOT NULL,
    name name NOT NULL,
    bound text NOT NULL,
    state text DEFAULT 'attached'::text NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL,
    seal text,
    archive text,
    CONSTRAINT partitions_state_check CHECK ((state = ANY (ARRAY['attached'::text, 'detaching'::text, 'detached'::text, 'kept'::text, 'loading'::text])))
);


ALTER TABLE lifecycle.partitions OWNER TO lifecycle_owner;

--
-- Name: strays; Type: TABLE; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE TABLE lifecycle.strays (
    relation oid NOT NULL,
    at tid NOT NULL
);

ALTER TABLE ONLY lifecycle.strays REPLICA IDENTITY FULL;


ALTER TABLE lifecycle.strays OWNER TO lifecycle_owner;

--
-- Name: tables; Type: TABLE; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE TABLE lifecycle.tables (
    id integer NOT NULL,
    relation regclass NOT NULL,
    name text NOT NULL,
    policy text,
    applied_retain text,
    enrolled_at timestamp with time zone DEFAULT now() NOT NULL,
    last_run timestamp with time zone,
    last_success timestamp with time zone,
    attention text,
    analyzed_at timestamp with time zone
);


ALTER TABLE lifecycle.tables OWNER TO lifecycle_owner;

--
-- Name: tables_id_seq; Type: SEQUENCE; Schema: lifecycle; Owner: lifecycle_owner
--

ALTER TABLE lifecycle.tables ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME lifecycle.tables_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: braked; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.braked (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
)
PARTITION BY RANGE (event_time);


ALTER TABLE public.braked OWNER TO lifecycle_owner;

--
-- Name: braked_p2018; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.braked_p2018 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.braked_p2018 OWNER TO lifecycle_owner;

--
-- Name: braked_p2019; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.braked_p2019 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.braked_p2019 OWNER TO lifecycle_owner;

--
-- Name: braked_p2020; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.braked_p2020 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.braked_p2020 OWNER TO lifecycle_owner;

--
-- Name: braked_p2021; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.braked_p2021 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.braked_p2021 OWNER TO lifecycle_owner;

--
-- Name: braked_p2022; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.braked_p2022 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.braked_p2022 OWNER TO lifecycle_owner;

--
-- Name: braked_p2023; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.braked_p2023 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.braked_p2023 OWNER TO lifecycle_owner;

--
-- Name: braked_p2024; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.braked_p2024 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.braked_p2024 OWNER TO lifecycle_owner;

--
-- Name: braked_p2025; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.braked_p2025 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.braked_p2025 OWNER TO lifecycle_owner;

--
-- Name: braked_p2026; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.braked_p2026 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.braked_p2026 OWNER TO lifecycle_owner;

--
-- Name: braked_p2027; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.braked_p2027 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.braked_p2027 OWNER TO lifecycle_owner;

--
-- Name: braked_p2028; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.braked_p2028 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.braked_p2028 OWNER TO lifecycle_owner;

--
-- Name: events; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.events (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb,
    note text,
    raw bytea,
    ratio double precision,
    tags text[],
    took interval,
    twice bigint GENERATED ALWAYS AS ((device_id * 2)) STORED
)
PARTITION BY RANGE (event_time);


ALTER TABLE public.events OWNER TO lifecycle_owner;

--
-- Name: events_as_written; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.events_as_written (
    device_id bigint,
    event_time timestamp with time zone,
    detail jsonb,
    note text,
    raw bytea,
    ratio double precision,
    tags text[],
    took interval,
    twice bigint
);


ALTER TABLE public.events_as_written OWNER TO lifecycle_owner;

--
-- Name: events_p2017; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.events_p2017 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb,
    note text,
    raw bytea,
    ratio double precision,
    tags text[],
    took interval,
    twice bigint GENERATED ALWAYS AS ((device_id * 2)) STORED
);


ALTER TABLE public.events_p2017 OWNER TO lifecycle_owner;

--
-- Name: events_p2019; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.events_p2019 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb,
    note text,
    raw bytea,
    ratio double precision,
    tags text[],
    took interval,
    twice bigint GENERATED ALWAYS AS ((device_id * 2)) STORED
);


ALTER TABLE public.events_p2019 OWNER TO lifecycle_owner;

--
-- Name: events_p2025; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.events_p2025 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb,
    note text,
    raw bytea,
    ratio double precision,
    tags text[],
    took interval,
    twice bigint GENERATED ALWAYS AS ((device_id * 2)) STORED
);


ALTER TABLE public.events_p2025 OWNER TO lifecycle_owner;

--
-- Name: events_p2026; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.events_p2026 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb,
    note text,
    raw bytea,
    ratio double precision,
    tags text[],
    took interval,
    twice bigint GENERATED ALWAYS AS ((device_id * 2)) STORED
);


ALTER TABLE public.events_p2026 OWNER TO lifecycle_owner;

--
-- Name: events_p2027; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.events_p2027 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb,
    note text,
    raw bytea,
    ratio double precision,
    tags text[],
    took interval,
    twice bigint GENERATED ALWAYS AS ((device_id * 2)) STORED
);


ALTER TABLE public.events_p2027 OWNER TO lifecycle_owner;

--
-- Name: events_p2028; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.events_p2028 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb,
    note text,
    raw bytea,
    ratio double precision,
    tags text[],
    took interval,
    twice bigint GENERATED ALWAYS AS ((device_id * 2)) STORED
);


ALTER TABLE public.events_p2028 OWNER TO lifecycle_owner;

--
-- Name: fenced; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.fenced (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
)
PARTITION BY RANGE (event_time);


ALTER TABLE public.fenced OWNER TO lifecycle_owner;

--
-- Name: fenced_default; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.fenced_default (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb,
    CONSTRAINT lifecycle_fence_5e69bbdb127a CHECK (((event_time IS NULL) OR (event_time < '2027-01-01 00:00:00+00'::timestamp with time zone) OR (event_time >= '2028-01-01 00:00:00+00'::timestamp with time zone) OR lifecycle.fence_is_open()))
);


ALTER TABLE public.fenced_default OWNER TO lifecycle_owner;

--
-- Name: kept; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.kept (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
)
PARTITION BY RANGE (event_time);


ALTER TABLE public.kept OWNER TO lifecycle_owner;

--
-- Name: kept_p2018; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.kept_p2018 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.kept_p2018 OWNER TO lifecycle_owner;

--
-- Name: kept_p2025; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.kept_p2025 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.kept_p2025 OWNER TO lifecycle_owner;

--
-- Name: kept_p2026; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.kept_p2026 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.kept_p2026 OWNER TO lifecycle_owner;

--
-- Name: kept_p2027; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.kept_p2027 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.kept_p2027 OWNER TO lifecycle_owner;

--
-- Name: kept_p2028; Type: TABLE; Schema: public; Owner: lifecycle_owner
--

CREATE TABLE public.kept_p2028 (
    device_id bigint NOT NULL,
    event_time timestamp with time zone NOT NULL,
    detail jsonb
);


ALTER TABLE public.kept_p2028 OWNER TO lifecycle_owner;

--
-- Name: Odd "Name"_p2025; Type: TABLE ATTACH; Schema: Büro 2; Owner: lifecycle_owner
--

ALTER TABLE ONLY "Büro 2"."Odd ""Name""" ATTACH PARTITION "Büro 2"."Odd ""Name""_p2025" FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2026-01-01 00:00:00+00');


--
-- Name: Odd "Name"_p2026; Type: TABLE ATTACH; Schema: Büro 2; Owner: lifecycle_owner
--

ALTER TABLE ONLY "Büro 2"."Odd ""Name""" ATTACH PARTITION "Büro 2"."Odd ""Name""_p2026" FOR VALUES FROM ('2026-01-01 00:00:00+00') TO ('2027-01-01 00:00:00+00');


--
-- Name: Odd "Name"_p2027; Type: TABLE ATTACH; Schema: Büro 2; Owner: lifecycle_owner
--

ALTER TABLE ONLY "Büro 2"."Odd ""Name""" ATTACH PARTITION "Büro 2"."Odd ""Name""_p2027" FOR VALUES FROM ('2027-01-01 00:00:00+00') TO ('2028-01-01 00:00:00+00');


--
-- Name: Odd "Name"_p2028; Type: TABLE ATTACH; Schema: Büro 2; Owner: lifecycle_owner
--

ALTER TABLE ONLY "Büro 2"."Odd ""Name""" ATTACH PARTITION "Büro 2"."Odd ""Name""_p2028" FOR VALUES FROM ('2028-01-01 00:00:00+00') TO ('2029-01-01 00:00:00+00');


--
-- Name: braked_p2018; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.braked ATTACH PARTITION public.braked_p2018 FOR VALUES FROM ('2018-01-01 00:00:00+00') TO ('2019-01-01 00:00:00+00');


--
-- Name: braked_p2019; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.braked ATTACH PARTITION public.braked_p2019 FOR VALUES FROM ('2019-01-01 00:00:00+00') TO ('2020-01-01 00:00:00+00');


--
-- Name: braked_p2020; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.braked ATTACH PARTITION public.braked_p2020 FOR VALUES FROM ('2020-01-01 00:00:00+00') TO ('2021-01-01 00:00:00+00');


--
-- Name: braked_p2021; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.braked ATTACH PARTITION public.braked_p2021 FOR VALUES FROM ('2021-01-01 00:00:00+00') TO ('2022-01-01 00:00:00+00');


--
-- Name: braked_p2022; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.braked ATTACH PARTITION public.braked_p2022 FOR VALUES FROM ('2022-01-01 00:00:00+00') TO ('2023-01-01 00:00:00+00');


--
-- Name: braked_p2023; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.braked ATTACH PARTITION public.braked_p2023 FOR VALUES FROM ('2023-01-01 00:00:00+00') TO ('2024-01-01 00:00:00+00');


--
-- Name: braked_p2024; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.braked ATTACH PARTITION public.braked_p2024 FOR VALUES FROM ('2024-01-01 00:00:00+00') TO ('2025-01-01 00:00:00+00');


--
-- Name: braked_p2025; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.braked ATTACH PARTITION public.braked_p2025 FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2026-01-01 00:00:00+00');


--
-- Name: braked_p2026; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.braked ATTACH PARTITION public.braked_p2026 FOR VALUES FROM ('2026-01-01 00:00:00+00') TO ('2027-01-01 00:00:00+00');


--
-- Name: braked_p2027; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.braked ATTACH PARTITION public.braked_p2027 FOR VALUES FROM ('2027-01-01 00:00:00+00') TO ('2028-01-01 00:00:00+00');


--
-- Name: braked_p2028; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.braked ATTACH PARTITION public.braked_p2028 FOR VALUES FROM ('2028-01-01 00:00:00+00') TO ('2029-01-01 00:00:00+00');


--
-- Name: events_p2017; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.events ATTACH PARTITION public.events_p2017 FOR VALUES FROM ('2017-01-01 00:00:00+00') TO ('2018-01-01 00:00:00+00');


--
-- Name: events_p2019; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.events ATTACH PARTITION public.events_p2019 FOR VALUES FROM ('2019-01-01 00:00:00+00') TO ('2020-01-01 00:00:00+00');


--
-- Name: events_p2025; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.events ATTACH PARTITION public.events_p2025 FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2026-01-01 00:00:00+00');


--
-- Name: events_p2026; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.events ATTACH PARTITION public.events_p2026 FOR VALUES FROM ('2026-01-01 00:00:00+00') TO ('2027-01-01 00:00:00+00');


--
-- Name: events_p2027; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.events ATTACH PARTITION public.events_p2027 FOR VALUES FROM ('2027-01-01 00:00:00+00') TO ('2028-01-01 00:00:00+00');


--
-- Name: events_p2028; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.events ATTACH PARTITION public.events_p2028 FOR VALUES FROM ('2028-01-01 00:00:00+00') TO ('2029-01-01 00:00:00+00');


--
-- Name: fenced_default; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.fenced ATTACH PARTITION public.fenced_default DEFAULT;


--
-- Name: kept_p2025; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.kept ATTACH PARTITION public.kept_p2025 FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2026-01-01 00:00:00+00');


--
-- Name: kept_p2026; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.kept ATTACH PARTITION public.kept_p2026 FOR VALUES FROM ('2026-01-01 00:00:00+00') TO ('2027-01-01 00:00:00+00');


--
-- Name: kept_p2027; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.kept ATTACH PARTITION public.kept_p2027 FOR VALUES FROM ('2027-01-01 00:00:00+00') TO ('2028-01-01 00:00:00+00');


--
-- Name: kept_p2028; Type: TABLE ATTACH; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE ONLY public.kept ATTACH PARTITION public.kept_p2028 FOR VALUES FROM ('2028-01-01 00:00:00+00') TO ('2029-01-01 00:00:00+00');


--
-- Data for Name: Odd "Name" 2018; Type: TABLE DATA; Schema: Büro 2; Owner: lifecycle_owner
--

COPY "Büro 2"."Odd ""Name"" 2018" (device_id, event_time, detail) FROM stdin;
0	2018-06-01 00:00:00+00	{"n": 0}
1	2018-06-01 00:00:00.001+00	{"n": 1}
2	2018-06-01 00:00:00.002+00	{"n": 2}
\.


--
-- Data for Name: Odd "Name"_p2025; Type: TABLE DATA; Schema: Büro 2; Owner: lifecycle_owner
--

COPY "Büro 2"."Odd ""Name""_p2025" (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: Odd "Name"_p2026; Type: TABLE DATA; Schema: Büro 2; Owner: lifecycle_owner
--

COPY "Büro 2"."Odd ""Name""_p2026" (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: Odd "Name"_p2027; Type: TABLE DATA; Schema: Büro 2; Owner: lifecycle_owner
--

COPY "Büro 2"."Odd ""Name""_p2027" (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: Odd "Name"_p2028; Type: TABLE DATA; Schema: Büro 2; Owner: lifecycle_owner
--

COPY "Büro 2"."Odd ""Name""_p2028" (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: chains; Type: TABLE DATA; Schema: lifecycle; Owner: lifecycle_owner
--

COPY lifecycle.chains (table_id, length, head) FROM stdin;
3	5	\\xb588f4d628e1643d12319d3ceccdea95ce0c60f8e9dceb00834554777a73a9e6
4	5	\\xccdf2f6597cbfe6dc8cd2c75f263580ddd9bb50103131c1b2ac9e75f9da9b033
2	15	\\x88b8bc9ddc98dec2cb8c9789d16d51e8d2d922678a72aa4deb2ac15d1f09acf2
1	13	\\x9114f7b777b208432cab4510fe2eecda4c072eda5fa0a312fa5a7ee7696ed241
5	0	\\x
\.


--
-- Data for Name: history; Type: TABLE DATA; Schema: lifecycle; Owner: lifecycle_owner
--

COPY lifecycle.history (table_id, number, at, table_name, partition, action, outcome, range_from, range_to, reason, sql, duration_ms, bytes, row_count, rows_estimated, role, host, policy, detail, hash) FROM stdin;
1	1	2027-01-02 03:02:11.506091+00	public.braked	braked_p2027	create	done	2027-01-01 00:00:00+00	2028-01-01 00:00:00+00	the current period	CREATE TABLE "public"."braked_p2027" (LIKE "public"."braked" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."braked" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."braked" ATTACH PARTITION "public"."braked_p2027" FOR VALUES FROM ('2027-01-01 00:00:00+00') TO ('2028-01-01 00:00:00+00');	0.6	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "90 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x9b7d43d1d31b83d9e531bcfc45454696e93d37545009e7d58f9844f9276d2431
1	2	2027-01-02 03:02:11.506466+00	public.braked	braked_p2028	create	done	2028-01-01 00:00:00+00	2029-01-01 00:00:00+00	within 1 year ahead	CREATE TABLE "public"."braked_p2028" (LIKE "public"."braked" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."braked" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."braked" ATTACH PARTITION "public"."braked_p2028" FOR VALUES FROM ('2028-01-01 00:00:00+00') TO ('2029-01-01 00:00:00+00');	0.6	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "90 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x427204e16b2d476e9dc4a2bd24e5b1064d063bf9958f6f62489cd3a26af281af
1	3	2027-01-02 03:02:11.506476+00	public.braked	braked_p2026	create	done	2026-01-01 00:00:00+00	2027-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "public"."braked_p2026" (LIKE "public"."braked" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."braked" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."braked" ATTACH PARTITION "public"."braked_p2026" FOR VALUES FROM ('2026-01-01 00:00:00+00') TO ('2027-01-01 00:00:00+00');	0.6	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "90 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x6ae0a9d20c60557aeb549db214f01d74db6d2486c0d2c3bbf4c49becade4274c
1	4	2027-01-02 03:02:11.506482+00	public.braked	braked_p2025	create	done	2025-01-01 00:00:00+00	2026-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "public"."braked_p2025" (LIKE "public"."braked" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."braked" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."braked" ATTACH PARTITION "public"."braked_p2025" FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2026-01-01 00:00:00+00');	0.6	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "90 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\xb261341852d678229ce0742b055852cb02b0f4ca302185e9cb1fdf6cb279a267
1	5	2027-01-02 03:02:11.506488+00	public.braked	braked_p2024	create	done	2024-01-01 00:00:00+00	2025-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "public"."braked_p2024" (LIKE "public"."braked" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."braked" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."braked" ATTACH PARTITION "public"."braked_p2024" FOR VALUES FROM ('2024-01-01 00:00:00+00') TO ('2025-01-01 00:00:00+00');	0.6	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "90 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\xd6265de35ed4b2a2c8a8d5c727f6092aed952009c3b4b9279a7e90b6303492c3
1	6	2027-01-02 03:02:11.506493+00	public.braked	braked_p2023	create	done	2023-01-01 00:00:00+00	2024-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "public"."braked_p2023" (LIKE "public"."braked" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."braked" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."braked" ATTACH PARTITION "public"."braked_p2023" FOR VALUES FROM ('2023-01-01 00:00:00+00') TO ('2024-01-01 00:00:00+00');	0.6	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "90 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x23aa9129bcb5a2c6c188d7def5ad55eeedf85e15cb9ebab91e9afadd79934676
1	7	2027-01-02 03:02:11.506498+00	public.braked	braked_p2022	create	done	2022-01-01 00:00:00+00	2023-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "public"."braked_p2022" (LIKE "public"."braked" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."braked" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."braked" ATTACH PARTITION "public"."braked_p2022" FOR VALUES FROM ('2022-01-01 00:00:00+00') TO ('2023-01-01 00:00:00+00');	0.6	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "90 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\xec4c2963f2422af3c1a1186b5ed064e1b3dd69f1b26c07f57505c8459e34723b
1	8	2027-01-02 03:02:11.506503+00	public.braked	braked_p2021	create	done	2021-01-01 00:00:00+00	2022-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "public"."braked_p2021" (LIKE "public"."braked" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."braked" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."braked" ATTACH PARTITION "public"."braked_p2021" FOR VALUES FROM ('2021-01-01 00:00:00+00') TO ('2022-01-01 00:00:00+00');	0.6	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "90 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x684d7e85ad38a27641848c0a21577672c96b6840f9bc99bc3a5214bad074393d
1	9	2027-01-02 03:02:11.506509+00	public.braked	braked_p2020	create	done	2020-01-01 00:00:00+00	2021-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "public"."braked_p2020" (LIKE "public"."braked" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."braked" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."braked" ATTACH PARTITION "public"."braked_p2020" FOR VALUES FROM ('2020-01-01 00:00:00+00') TO ('2021-01-01 00:00:00+00');	0.6	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "90 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x907b7a71cf3cfdd9889a707e3578afa7b9de46f30e82c50a87f13eea86990d75
1	10	2027-01-02 03:02:11.506514+00	public.braked	braked_p2019	create	done	2019-01-01 00:00:00+00	2020-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "public"."braked_p2019" (LIKE "public"."braked" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."braked" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."braked" ATTACH PARTITION "public"."braked_p2019" FOR VALUES FROM ('2019-01-01 00:00:00+00') TO ('2020-01-01 00:00:00+00');	0.6	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "90 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\xb1757c7f0b1ef7eb5da5c5585d98a6978682119ffcca7e56bf48c1ff896d7f6e
2	1	2027-01-02 03:02:11.811744+00	public.events	\N	hold	done	2017-03-01 00:00:00+00	2017-04-01 00:00:00+00	hold 1: case 4711: "Müller" v. O'Neil \\ 日本	INSERT INTO lifecycle.holds (id, relation, table_name, range_from, range_to, until, reason) OVERRIDING SYSTEM VALUE VALUES (1, 16388, 'public.events', '2017-03-01T00:00:00+00:00', '2017-04-01T00:00:00+00:00', NULL, E'case 4711: "Müller" v. O''Neil \\\\ 日本');	1.5	\N	\N	\N	lifecycle_owner	scheduler-1	\N	{"hold": 1, "until": null}	\\x949615edb2b51b847d5747ae9e92875066a047769d04968b6b44739693d23a3e
2	2	2027-01-02 03:02:12.111165+00	public.events	\N	hold	done	2016-01-01 00:00:00+00	2017-01-01 00:00:00+00	hold 2: case 12	INSERT INTO lifecycle.holds (id, relation, table_name, range_from, range_to, until, reason) OVERRIDING SYSTEM VALUE VALUES (2, 16388, 'public.events', '2016-01-01T00:00:00+00:00', '2017-01-01T00:00:00+00:00', NULL, 'case 12');	1.4	\N	\N	\N	lifecycle_owner	scheduler-1	\N	{"hold": 2, "until": null}	\\x6459eeb92a1ddf9108d90e72e24b42f503ed015014b5117ff9a1b17b42e94dce
2	3	2027-01-02 03:02:12.420663+00	public.events	\N	release	done	2016-01-01 00:00:00+00	2017-01-01 00:00:00+00	hold 2: case 12	WITH released AS (UPDATE lifecycle.holds SET released_at = now() WHERE id = 2 AND released_at IS NULL RETURNING id) SELECT lifecycle.expect(count(*) = 1, 'hold 2 is already released') FROM released;	1.6	\N	\N	\N	lifecycle_owner	scheduler-1	\N	{"hold": 2, "until": null}	\\xe04f8623f400d9fcf11804d1b9d44d8bb9df73f926fee14d69ca358c5adaa487
2	4	2027-01-02 03:02:12.783091+00	public.events	events_p2027	create	done	2027-01-01 00:00:00+00	2028-01-01 00:00:00+00	the current period	CREATE TABLE "public"."events_p2027" (LIKE "public"."events" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."events" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."events" ATTACH PARTITION "public"."events_p2027" FOR VALUES FROM ('2027-01-01 00:00:00+00') TO ('2028-01-01 00:00:00+00');	2.7	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x1d119d73eff37d80549a8798cf17efa79ae48ec6cfa4aa3c6a2821971ad6854f
2	5	2027-01-02 03:02:12.783471+00	public.events	events_p2028	create	done	2028-01-01 00:00:00+00	2029-01-01 00:00:00+00	within 1 year ahead	CREATE TABLE "public"."events_p2028" (LIKE "public"."events" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."events" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."events" ATTACH PARTITION "public"."events_p2028" FOR VALUES FROM ('2028-01-01 00:00:00+00') TO ('2029-01-01 00:00:00+00');	2.7	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x099470eba1a22b5824c0bf9c2816d7dd7d747a37ccf0e6bcef40dc37754c1be1
2	6	2027-01-02 03:02:12.783482+00	public.events	events_p2026	create	done	2026-01-01 00:00:00+00	2027-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "public"."events_p2026" (LIKE "public"."events" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."events" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."events" ATTACH PARTITION "public"."events_p2026" FOR VALUES FROM ('2026-01-01 00:00:00+00') TO ('2027-01-01 00:00:00+00');	2.7	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x20be7801ff8ab7abed58a08ed3849df605d131d49820bebc4e0b728a2b0d55d8
2	7	2027-01-02 03:02:12.783488+00	public.events	events_p2025	create	done	2025-01-01 00:00:00+00	2026-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "public"."events_p2025" (LIKE "public"."events" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."events" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."events" ATTACH PARTITION "public"."events_p2025" FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2026-01-01 00:00:00+00');	2.7	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x5bb2cc79800d70edb9f66ae8177941de338970bbcc3b62f101f0a521f56e91ba
3	1	2027-01-02 03:02:12.787037+00	"Büro 2"."Odd ""Name"""	Odd "Name"_p2027	create	done	2027-01-01 00:00:00+00	2028-01-01 00:00:00+00	the current period	CREATE TABLE "Büro 2"."Odd ""Name""_p2027" (LIKE "Büro 2"."Odd ""Name""" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "Büro 2"."Odd ""Name""" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "Büro 2"."Odd ""Name""" ATTACH PARTITION "Büro 2"."Odd ""Name""_p2027" FOR VALUES FROM ('2027-01-01 00:00:00+00') TO ('2028-01-01 00:00:00+00');	3.4	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "grace": "90 years", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\xefce438feba441ff0158e3b37ca9b8c0c381f51009b2796ef2469804a0e909ad
3	2	2027-01-02 03:02:12.787416+00	"Büro 2"."Odd ""Name"""	Odd "Name"_p2028	create	done	2028-01-01 00:00:00+00	2029-01-01 00:00:00+00	within 1 year ahead	CREATE TABLE "Büro 2"."Odd ""Name""_p2028" (LIKE "Büro 2"."Odd ""Name""" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "Büro 2"."Odd ""Name""" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "Büro 2"."Odd ""Name""" ATTACH PARTITION "Büro 2"."Odd ""Name""_p2028" FOR VALUES FROM ('2028-01-01 00:00:00+00') TO ('2029-01-01 00:00:00+00');	3.4	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "grace": "90 years", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\xe65adf482635c519497d086f0e3afd541619bc521689e2df0b032826c6510895
3	3	2027-01-02 03:02:12.787427+00	"Büro 2"."Odd ""Name"""	Odd "Name"_p2026	create	done	2026-01-01 00:00:00+00	2027-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "Büro 2"."Odd ""Name""_p2026" (LIKE "Büro 2"."Odd ""Name""" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "Büro 2"."Odd ""Name""" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "Büro 2"."Odd ""Name""" ATTACH PARTITION "Büro 2"."Odd ""Name""_p2026" FOR VALUES FROM ('2026-01-01 00:00:00+00') TO ('2027-01-01 00:00:00+00');	3.4	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "grace": "90 years", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x708bc8ca57d5db80843123cfc68f35ffdeacda824aae0acadb021db5201f75ea
3	4	2027-01-02 03:02:12.787433+00	"Büro 2"."Odd ""Name"""	Odd "Name"_p2025	create	done	2025-01-01 00:00:00+00	2026-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "Büro 2"."Odd ""Name""_p2025" (LIKE "Büro 2"."Odd ""Name""" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "Büro 2"."Odd ""Name""" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "Büro 2"."Odd ""Name""" ATTACH PARTITION "Büro 2"."Odd ""Name""_p2025" FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2026-01-01 00:00:00+00');	3.4	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "grace": "90 years", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x7f70d6e7c1ae54ae4d3a4f5d80687deced4be217194db3b17b3e84b2fd6c6049
4	1	2027-01-02 03:02:12.790024+00	public.kept	kept_p2027	create	done	2027-01-01 00:00:00+00	2028-01-01 00:00:00+00	the current period	CREATE TABLE "public"."kept_p2027" (LIKE "public"."kept" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."kept" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."kept" ATTACH PARTITION "public"."kept_p2027" FOR VALUES FROM ('2027-01-01 00:00:00+00') TO ('2028-01-01 00:00:00+00');	5.2	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "detach", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\xaa1551b02484a014681a958d0f334cc896b58394b95c78390910668249da945c
4	2	2027-01-02 03:02:12.79036+00	public.kept	kept_p2028	create	done	2028-01-01 00:00:00+00	2029-01-01 00:00:00+00	within 1 year ahead	CREATE TABLE "public"."kept_p2028" (LIKE "public"."kept" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."kept" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."kept" ATTACH PARTITION "public"."kept_p2028" FOR VALUES FROM ('2028-01-01 00:00:00+00') TO ('2029-01-01 00:00:00+00');	5.2	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "detach", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x31bdbb62efa0af26343cb8b2a093f35af7ae14ff1ca6ca7ce5744419bbbabbff
4	3	2027-01-02 03:02:12.79037+00	public.kept	kept_p2026	create	done	2026-01-01 00:00:00+00	2027-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "public"."kept_p2026" (LIKE "public"."kept" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."kept" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."kept" ATTACH PARTITION "public"."kept_p2026" FOR VALUES FROM ('2026-01-01 00:00:00+00') TO ('2027-01-01 00:00:00+00');	5.2	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "detach", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x2d3c3b695bcbd4efd8a982457512081df8ba12c3980372fed092286e618b3922
4	4	2027-01-02 03:02:12.790378+00	public.kept	kept_p2025	create	done	2025-01-01 00:00:00+00	2026-01-01 00:00:00+00	fills a gap inside retention	CREATE TABLE "public"."kept_p2025" (LIKE "public"."kept" INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING INDEXES);\nLOCK TABLE ONLY "public"."kept" IN SHARE UPDATE EXCLUSIVE MODE;\nALTER TABLE "public"."kept" ATTACH PARTITION "public"."kept_p2025" FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2026-01-01 00:00:00+00');	5.2	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "detach", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\xabb4e67cff9e9ecea99fe7048eb0675997df64f503e832c81bc98ed133b719b4
4	5	2027-01-02 03:02:12.843708+00	public.kept	kept_p2018	detach	done	2018-01-01 00:00:00+00	2019-01-01 00:00:00+00	ends by the cutoff 2025-01-02 03:02 UTC (retain 2 years); kept as a plain table	LOCK TABLE ONLY "public"."kept" IN ACCESS EXCLUSIVE MODE;\nLOCK TABLE ONLY "public"."kept_p2018" IN ACCESS EXCLUSIVE MODE;\nALTER TABLE "public"."kept" DETACH PARTITION "public"."kept_p2018";	2.0	16384	3	f	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "detach", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\xccdf2f6597cbfe6dc8cd2c75f263580ddd9bb50103131c1b2ac9e75f9da9b033
3	5	2027-01-02 03:02:12.835583+00	"Büro 2"."Odd ""Name"""	Odd "Name" 2018	detach	done	2018-01-01 00:00:00+00	2019-01-01 00:00:00+00	ends by the cutoff 2025-01-02 03:02 UTC (retain 2 years); dropped after 90 years	LOCK TABLE ONLY "Büro 2"."Odd ""Name""" IN ACCESS EXCLUSIVE MODE;\nLOCK TABLE ONLY "Büro 2"."Odd ""Name"" 2018" IN ACCESS EXCLUSIVE MODE;\nALTER TABLE "Büro 2"."Odd ""Name""" DETACH PARTITION "Büro 2"."Odd ""Name"" 2018";	2.6	16384	3	f	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "grace": "90 years", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\xb588f4d628e1643d12319d3ceccdea95ce0c60f8e9dceb00834554777a73a9e6
2	8	2027-01-02 03:02:12.859977+00	public.events	events_p2015	archive	done	2015-01-01 00:00:00+00	2016-01-01 00:00:00+00	copied to /tmp/released/archive/app/public.events/events_p2015.20270102_030212_8518daad.json	COPY "public"."events_p2015" ("device_id", "event_time", "detail", "note", "raw", "ratio", "tags", "took") TO STDOUT;	9.5	234	3	f	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	{"archive": "/tmp/released/archive/app/public.events/events_p2015.20270102_030212_8518daad.json", "sha256": "e8511cc592aae9e734196c13727cdfbb550541cc50e9514deac5c6d0fb11b642"}	\\x477bcb243104f2dd271f4ff445d0928c0eb09148efae425f36ecc984ebaf4080
2	9	2027-01-02 03:02:12.862562+00	public.events	events_p2015	drop	done	2015-01-01 00:00:00+00	2016-01-01 00:00:00+00	ends by the cutoff 2025-01-02 03:02 UTC (retain 2 years)	LOCK TABLE ONLY "public"."events" IN ACCESS EXCLUSIVE MODE;\nLOCK TABLE ONLY "public"."events_p2015" IN ACCESS EXCLUSIVE MODE;\nDROP TABLE "public"."events_p2015";	1.5	16384	3	f	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	{"archive": "/tmp/released/archive/app/public.events/events_p2015.20270102_030212_8518daad.json"}	\\x0837a5496a53090debc10beba22d4b33baae0ef4a672c50b0c1f3b75b503628e
2	10	2027-01-02 03:02:12.869619+00	public.events	events_p2016	archive	done	2016-01-01 00:00:00+00	2017-01-01 00:00:00+00	copied to /tmp/released/archive/app/public.events/events_p2016.20270102_030212_9065955d.json	COPY "public"."events_p2016" ("device_id", "event_time", "detail", "note", "raw", "ratio", "tags", "took") TO STDOUT;	5.6	234	3	f	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	{"archive": "/tmp/released/archive/app/public.events/events_p2016.20270102_030212_9065955d.json", "sha256": "4b4ada43e84ba93ee36768e4b2fee17d054cee92e990e195d13524e0af48f632"}	\\x46f0bd0551b37ebe106aff820c6ccea5a8b2cfdc877751743e066aac37911617
2	11	2027-01-02 03:02:12.87187+00	public.events	events_p2016	drop	done	2016-01-01 00:00:00+00	2017-01-01 00:00:00+00	ends by the cutoff 2025-01-02 03:02 UTC (retain 2 years)	LOCK TABLE ONLY "public"."events" IN ACCESS EXCLUSIVE MODE;\nLOCK TABLE ONLY "public"."events_p2016" IN ACCESS EXCLUSIVE MODE;\nDROP TABLE "public"."events_p2016";	1.3	16384	3	f	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	{"archive": "/tmp/released/archive/app/public.events/events_p2016.20270102_030212_9065955d.json"}	\\xecfcfccf202e87c7052d99777d7e370689d5b622898728d3e291fc1812facd23
2	12	2027-01-02 03:02:12.883828+00	public.events	events_p2018	archive	done	2018-01-01 00:00:00+00	2019-01-01 00:00:00+00	copied to /tmp/released/archive/app/public.events/events_p2018.20270102_030212_214a8cda.json	COPY "public"."events_p2018" ("device_id", "event_time", "detail", "note", "raw", "ratio", "tags", "took") TO STDOUT;	10.3	235	3	f	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	{"archive": "/tmp/released/archive/app/public.events/events_p2018.20270102_030212_214a8cda.json", "sha256": "f3b8da333cdc89534099d17c35d61c3cdb2721c0e4387ea0126783a662649dc7"}	\\xf6bf7402980330da9d0a9d231373d5b644ac514b757dd70b73b7daff270a4285
2	13	2027-01-02 03:02:12.888225+00	public.events	events_p2018	drop	done	2018-01-01 00:00:00+00	2019-01-01 00:00:00+00	ends by the cutoff 2025-01-02 03:02 UTC (retain 2 years)	LOCK TABLE ONLY "public"."events" IN ACCESS EXCLUSIVE MODE;\nLOCK TABLE ONLY "public"."events_p2018" IN ACCESS EXCLUSIVE MODE;\nDROP TABLE "public"."events_p2018";	1.3	16384	3	f	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	{"archive": "/tmp/released/archive/app/public.events/events_p2018.20270102_030212_214a8cda.json"}	\\x1db31c923b6ae1ddc6ba112c7252738a3ba83f95ab55c0d7854dd5cd78c47193
2	14	2027-01-02 03:02:12.898359+00	public.events	events_p2019	archive	done	2019-01-01 00:00:00+00	2020-01-01 00:00:00+00	copied to /tmp/released/archive/app/public.events/events_p2019.20270102_030212_423e1be2.json	COPY "public"."events_p2019" ("device_id", "event_time", "detail", "note", "raw", "ratio", "tags", "took") TO STDOUT;	9.1	235	3	f	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	{"archive": "/tmp/released/archive/app/public.events/events_p2019.20270102_030212_423e1be2.json", "sha256": "876320b4ddc34f96380e6fb2aece8d96e804e7956345d3aad5288920da1abbe6"}	\\xb225482652741689151b7295b6b363eb6b30e33afa91e72a73cbe17af4d2a9d8
2	15	2027-01-02 03:02:12.900721+00	public.events	events_p2019	drop	failed	2019-01-01 00:00:00+00	2020-01-01 00:00:00+00	refused by the DBA	\N	0.2	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x88b8bc9ddc98dec2cb8c9789d16d51e8d2d922678a72aa4deb2ac15d1f09acf2
1	11	2027-01-02 03:02:13.193089+00	public.braked	braked_p2017	vanish	done	2017-01-01 00:00:00+00	2018-01-01 00:00:00+00	was dropped by someone else	\N	1.6	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\xbbe1da35a8dfa810194658ed19d5586aa4cd4103e3aefd199ca24ad1972d1ea9
1	12	2027-01-02 03:02:13.233711+00	public.braked	\N	policy	done	\N	\N	retain: 90 years -> 2 years	\N	0.3	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	{"interval": "1 year", "retain": "90 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\\x1e3b38a7fce5a0062b9a25a8692a25b4b7cb1a18e85f07f3293b191c254db8ec
1	13	2027-01-02 03:02:13.236781+00	public.braked	\N	run	postponed	\N	\N	removing 7 partitions (64 kB) needs approval, because retain was shortened from 90 years to 2 years: braked_p2018, braked_p2019, braked_p2020, braked_p2021, braked_p2022, braked_p2023, braked_p2024. To approve: lifecycle run-now public.braked --yes	\N	0.2	\N	\N	\N	lifecycle_owner	scheduler-1	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	\N	\\x9114f7b777b208432cab4510fe2eecda4c072eda5fa0a312fa5a7ee7696ed241
\.


--
-- Data for Name: holds; Type: TABLE DATA; Schema: lifecycle; Owner: lifecycle_owner
--

COPY lifecycle.holds (id, relation, table_name, range_from, range_to, until, reason, placed_at, placed_by, released_at) FROM stdin;
1	public.events	public.events	2017-03-01 00:00:00+00	2017-04-01 00:00:00+00	\N	case 4711: "Müller" v. O'Neil \\ 日本	2027-01-02 03:02:11.810123+00	lifecycle_owner	\N
2	public.events	public.events	2016-01-01 00:00:00+00	2017-01-01 00:00:00+00	\N	case 12	2027-01-02 03:02:12.109639+00	lifecycle_owner	2027-01-02 03:02:12.418977+00
\.


--
-- Data for Name: migrations; Type: TABLE DATA; Schema: lifecycle; Owner: lifecycle_owner
--

COPY lifecycle.migrations (version, applied_at) FROM stdin;
1	2027-01-02 03:02:11.470767+00
\.


--
-- Data for Name: partitions; Type: TABLE DATA; Schema: lifecycle; Owner: lifecycle_owner
--

COPY lifecycle.partitions (table_id, relation, schema, name, bound, state, since, seal, archive) FROM stdin;
1	public.braked_p2018	public	braked_p2018	FOR VALUES FROM ('2018-01-01 00:00:00+00') TO ('2019-01-01 00:00:00+00')	attached	2027-01-02 03:02:11.496873+00	\N	\N
1	public.braked_p2027	public	braked_p2027	FOR VALUES FROM ('2027-01-01 00:00:00+00') TO ('2028-01-01 00:00:00+00')	attached	2027-01-02 03:02:11.507067+00	\N	\N
1	public.braked_p2028	public	braked_p2028	FOR VALUES FROM ('2028-01-01 00:00:00+00') TO ('2029-01-01 00:00:00+00')	attached	2027-01-02 03:02:11.507096+00	\N	\N
1	public.braked_p2026	public	braked_p2026	FOR VALUES FROM ('2026-01-01 00:00:00+00') TO ('2027-01-01 00:00:00+00')	attached	2027-01-02 03:02:11.507107+00	\N	\N
1	public.braked_p2025	public	braked_p2025	FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2026-01-01 00:00:00+00')	attached	2027-01-02 03:02:11.507117+00	\N	\N
1	public.braked_p2024	public	braked_p2024	FOR VALUES FROM ('2024-01-01 00:00:00+00') TO ('2025-01-01 00:00:00+00')	attached	2027-01-02 03:02:11.507129+00	\N	\N
1	public.braked_p2023	public	braked_p2023	FOR VALUES FROM ('2023-01-01 00:00:00+00') TO ('2024-01-01 00:00:00+00')	attached	2027-01-02 03:02:11.507153+00	\N	\N
1	public.braked_p2022	public	braked_p2022	FOR VALUES FROM ('2022-01-01 00:00:00+00') TO ('2023-01-01 00:00:00+00')	attached	2027-01-02 03:02:11.507164+00	\N	\N
1	public.braked_p2021	public	braked_p2021	FOR VALUES FROM ('2021-01-01 00:00:00+00') TO ('2022-01-01 00:00:00+00')	attached	2027-01-02 03:02:11.507173+00	\N	\N
1	public.braked_p2020	public	braked_p2020	FOR VALUES FROM ('2020-01-01 00:00:00+00') TO ('2021-01-01 00:00:00+00')	attached	2027-01-02 03:02:11.507184+00	\N	\N
1	public.braked_p2019	public	braked_p2019	FOR VALUES FROM ('2019-01-01 00:00:00+00') TO ('2020-01-01 00:00:00+00')	attached	2027-01-02 03:02:11.507192+00	\N	\N
2	public.events_p2017	public	events_p2017	FOR VALUES FROM ('2017-01-01 00:00:00+00') TO ('2018-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.762918+00	\N	\N
4	public.kept_p2027	public	kept_p2027	FOR VALUES FROM ('2027-01-01 00:00:00+00') TO ('2028-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.790858+00	\N	\N
4	public.kept_p2028	public	kept_p2028	FOR VALUES FROM ('2028-01-01 00:00:00+00') TO ('2029-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.790886+00	\N	\N
4	public.kept_p2026	public	kept_p2026	FOR VALUES FROM ('2026-01-01 00:00:00+00') TO ('2027-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.790897+00	\N	\N
4	public.kept_p2025	public	kept_p2025	FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2026-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.790906+00	\N	\N
2	public.events_p2027	public	events_p2027	FOR VALUES FROM ('2027-01-01 00:00:00+00') TO ('2028-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.796652+00	\N	\N
2	public.events_p2028	public	events_p2028	FOR VALUES FROM ('2028-01-01 00:00:00+00') TO ('2029-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.796717+00	\N	\N
2	public.events_p2026	public	events_p2026	FOR VALUES FROM ('2026-01-01 00:00:00+00') TO ('2027-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.796732+00	\N	\N
2	public.events_p2025	public	events_p2025	FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2026-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.796744+00	\N	\N
3	"Büro 2"."Odd ""Name""_p2027"	Büro 2	Odd "Name"_p2027	FOR VALUES FROM ('2027-01-01 00:00:00+00') TO ('2028-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.797448+00	\N	\N
3	"Büro 2"."Odd ""Name""_p2028"	Büro 2	Odd "Name"_p2028	FOR VALUES FROM ('2028-01-01 00:00:00+00') TO ('2029-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.797496+00	\N	\N
3	"Büro 2"."Odd ""Name""_p2026"	Büro 2	Odd "Name"_p2026	FOR VALUES FROM ('2026-01-01 00:00:00+00') TO ('2027-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.797508+00	\N	\N
4	public.kept_p2018	public	kept_p2018	FOR VALUES FROM ('2018-01-01 00:00:00+00') TO ('2019-01-01 00:00:00+00')	kept	2027-01-02 03:02:12.848263+00	\N	\N
2	public.events_p2019	public	events_p2019	FOR VALUES FROM ('2019-01-01 00:00:00+00') TO ('2020-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.762918+00	lifecycle_sealed_20270102_030212_423e1be2	/tmp/released/archive/app/public.events/events_p2019.20270102_030212_423e1be2.json
3	"Büro 2"."Odd ""Name""_p2025"	Büro 2	Odd "Name"_p2025	FOR VALUES FROM ('2025-01-01 00:00:00+00') TO ('2026-01-01 00:00:00+00')	attached	2027-01-02 03:02:12.797518+00	\N	\N
3	"Büro 2"."Odd ""Name"" 2018"	Büro 2	Odd "Name" 2018	FOR VALUES FROM ('2018-01-01 00:00:00+00') TO ('2019-01-01 00:00:00+00')	detached	2027-01-02 03:02:12.836021+00	\N	\N
\.


--
-- Data for Name: strays; Type: TABLE DATA; Schema: lifecycle; Owner: lifecycle_owner
--

COPY lifecycle.strays (relation, at) FROM stdin;
\.


--
-- Data for Name: tables; Type: TABLE DATA; Schema: lifecycle; Owner: lifecycle_owner
--

COPY lifecycle.tables (id, relation, name, policy, applied_retain, enrolled_at, last_run, last_success, attention, analyzed_at) FROM stdin;
2	public.events	public.events	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "archive": "/tmp/released/archive", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	2 years	2027-01-02 03:02:11.808223+00	2027-01-02 03:02:12.907153+00	\N	events_p2019 was not dropped: refused by the DBA. The next run tries again.	\N
3	"Büro 2"."Odd ""Name"""	"Büro 2"."Odd ""Name"""	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "grace": "90 years", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	2 years	2027-01-02 03:02:12.761567+00	2027-01-02 03:02:12.907153+00	2027-01-02 03:02:12.907153+00	\N	\N
4	public.kept	public.kept	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "detach", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	2 years	2027-01-02 03:02:12.761567+00	2027-01-02 03:02:12.907153+00	2027-01-02 03:02:12.907153+00	\N	\N
1	public.braked	public.braked	{"interval": "1 year", "retain": "2 years", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	90 years	2027-01-02 03:02:11.495446+00	2027-01-02 03:02:13.235739+00	2027-01-02 03:02:11.54768+00	removing 7 partitions (64 kB) needs approval, because retain was shortened from 90 years to 2 years: braked_p2018, braked_p2019, braked_p2020, braked_p2021, braked_p2022, braked_p2023, braked_p2024. To approve: lifecycle run-now public.braked --yes	\N
5	public.fenced	public.fenced	{"interval": "1 year", "retain": "forever", "ahead": "1 year", "timezone": "UTC", "expire": "drop", "create_with": "auto", "lock_timeout": "50 ms", "retry_for": "30 seconds"}	forever	2027-01-02 03:02:13.696196+00	\N	\N	\N	\N
\.


--
-- Data for Name: braked_p2018; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.braked_p2018 (device_id, event_time, detail) FROM stdin;
0	2018-06-01 00:00:00+00	{"n": 0}
1	2018-06-01 00:00:00.001+00	{"n": 1}
2	2018-06-01 00:00:00.002+00	{"n": 2}
\.


--
-- Data for Name: braked_p2019; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.braked_p2019 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: braked_p2020; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.braked_p2020 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: braked_p2021; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.braked_p2021 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: braked_p2022; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.braked_p2022 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: braked_p2023; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.braked_p2023 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: braked_p2024; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.braked_p2024 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: braked_p2025; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.braked_p2025 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: braked_p2026; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.braked_p2026 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: braked_p2027; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.braked_p2027 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: braked_p2028; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.braked_p2028 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: events_as_written; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.events_as_written (device_id, event_time, detail, note, raw, ratio, tags, took, twice) FROM stdin;
0	2015-06-01 00:00:00+00	{"n": 0}	tab\t, line\n, back\\slash, \\N and \\.	\\x00ff0a5c	0.30000000000000004	{"NULL",NULL,"a,b"}	-1 mons +2 days -00:00:03.000004	0
1	2015-06-01 00:00:00.001+00	{"n": 1}	żółć 日本語 🐘 'quoted' "twice"	\\x	NaN	{}	-1 mons +2 days -00:00:03.000004	2
2	2015-06-01 00:00:00.002+00	{"n": 2}		\N	-Infinity	\N	-1 mons +2 days -00:00:03.000004	4
0	2016-06-01 00:00:00+00	{"n": 0}	tab\t, line\n, back\\slash, \\N and \\.	\\x00ff0a5c	0.30000000000000004	{"NULL",NULL,"a,b"}	-1 mons +2 days -00:00:03.000004	0
1	2016-06-01 00:00:00.001+00	{"n": 1}	żółć 日本語 🐘 'quoted' "twice"	\\x	NaN	{}	-1 mons +2 days -00:00:03.000004	2
2	2016-06-01 00:00:00.002+00	{"n": 2}		\N	-Infinity	\N	-1 mons +2 days -00:00:03.000004	4
0	2017-06-01 00:00:00+00	{"n": 0}	tab\t, line\n, back\\slash, \\N and \\.	\\x00ff0a5c	0.30000000000000004	{"NULL",NULL,"a,b"}	-1 mons +2 days -00:00:03.000004	0
1	2017-06-01 00:00:00.001+00	{"n": 1}	żółć 日本語 🐘 'quoted' "twice"	\\x	NaN	{}	-1 mons +2 days -00:00:03.000004	2
2	2017-06-01 00:00:00.002+00	{"n": 2}		\N	-Infinity	\N	-1 mons +2 days -00:00:03.000004	4
0	2018-06-01 00:00:00+00	{"n": 0}	tab\t, line\n, back\\slash, \\N and \\.	\\x00ff0a5c	0.30000000000000004	{"NULL",NULL,"a,b"}	-1 mons +2 days -00:00:03.000004	0
1	2018-06-01 00:00:00.001+00	{"n": 1}	żółć 日本語 🐘 'quoted' "twice"	\\x	NaN	{}	-1 mons +2 days -00:00:03.000004	2
2	2018-06-01 00:00:00.002+00	{"n": 2}		\N	-Infinity	\N	-1 mons +2 days -00:00:03.000004	4
0	2019-06-01 00:00:00+00	{"n": 0}	tab\t, line\n, back\\slash, \\N and \\.	\\x00ff0a5c	0.30000000000000004	{"NULL",NULL,"a,b"}	-1 mons +2 days -00:00:03.000004	0
1	2019-06-01 00:00:00.001+00	{"n": 1}	żółć 日本語 🐘 'quoted' "twice"	\\x	NaN	{}	-1 mons +2 days -00:00:03.000004	2
2	2019-06-01 00:00:00.002+00	{"n": 2}		\N	-Infinity	\N	-1 mons +2 days -00:00:03.000004	4
\.


--
-- Data for Name: events_p2017; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.events_p2017 (device_id, event_time, detail, note, raw, ratio, tags, took) FROM stdin;
0	2017-06-01 00:00:00+00	{"n": 0}	tab\t, line\n, back\\slash, \\N and \\.	\\x00ff0a5c	0.30000000000000004	{"NULL",NULL,"a,b"}	-1 mons +2 days -00:00:03.000004
1	2017-06-01 00:00:00.001+00	{"n": 1}	żółć 日本語 🐘 'quoted' "twice"	\\x	NaN	{}	-1 mons +2 days -00:00:03.000004
2	2017-06-01 00:00:00.002+00	{"n": 2}		\N	-Infinity	\N	-1 mons +2 days -00:00:03.000004
\.


--
-- Data for Name: events_p2019; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.events_p2019 (device_id, event_time, detail, note, raw, ratio, tags, took) FROM stdin;
0	2019-06-01 00:00:00+00	{"n": 0}	tab\t, line\n, back\\slash, \\N and \\.	\\x00ff0a5c	0.30000000000000004	{"NULL",NULL,"a,b"}	-1 mons +2 days -00:00:03.000004
1	2019-06-01 00:00:00.001+00	{"n": 1}	żółć 日本語 🐘 'quoted' "twice"	\\x	NaN	{}	-1 mons +2 days -00:00:03.000004
2	2019-06-01 00:00:00.002+00	{"n": 2}		\N	-Infinity	\N	-1 mons +2 days -00:00:03.000004
\.


--
-- Data for Name: events_p2025; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.events_p2025 (device_id, event_time, detail, note, raw, ratio, tags, took) FROM stdin;
\.


--
-- Data for Name: events_p2026; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.events_p2026 (device_id, event_time, detail, note, raw, ratio, tags, took) FROM stdin;
\.


--
-- Data for Name: events_p2027; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.events_p2027 (device_id, event_time, detail, note, raw, ratio, tags, took) FROM stdin;
\.


--
-- Data for Name: events_p2028; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.events_p2028 (device_id, event_time, detail, note, raw, ratio, tags, took) FROM stdin;
\.


--
-- Data for Name: fenced_default; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.fenced_default (device_id, event_time, detail) FROM stdin;
1	2001-01-01 00:00:00+00	\N
\.


--
-- Data for Name: kept_p2018; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.kept_p2018 (device_id, event_time, detail) FROM stdin;
0	2018-06-01 00:00:00+00	{"n": 0}
1	2018-06-01 00:00:00.001+00	{"n": 1}
2	2018-06-01 00:00:00.002+00	{"n": 2}
\.


--
-- Data for Name: kept_p2025; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.kept_p2025 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: kept_p2026; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.kept_p2026 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: kept_p2027; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.kept_p2027 (device_id, event_time, detail) FROM stdin;
\.


--
-- Data for Name: kept_p2028; Type: TABLE DATA; Schema: public; Owner: lifecycle_owner
--

COPY public.kept_p2028 (device_id, event_time, detail) FROM stdin;
\.


--
-- Name: holds_id_seq; Type: SEQUENCE SET; Schema: lifecycle; Owner: lifecycle_owner
--

SELECT pg_catalog.setval('lifecycle.holds_id_seq', 2, true);


--
-- Name: tables_id_seq; Type: SEQUENCE SET; Schema: lifecycle; Owner: lifecycle_owner
--

SELECT pg_catalog.setval('lifecycle.tables_id_seq', 5, true);


--
-- Name: chains chains_pkey; Type: CONSTRAINT; Schema: lifecycle; Owner: lifecycle_owner
--

ALTER TABLE ONLY lifecycle.chains
    ADD CONSTRAINT chains_pkey PRIMARY KEY (table_id);


--
-- Name: history history_pkey; Type: CONSTRAINT; Schema: lifecycle; Owner: lifecycle_owner
--

ALTER TABLE ONLY lifecycle.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (table_id, number);


--
-- Name: holds holds_pkey; Type: CONSTRAINT; Schema: lifecycle; Owner: lifecycle_owner
--

ALTER TABLE ONLY lifecycle.holds
    ADD CONSTRAINT holds_pkey PRIMARY KEY (id);


--
-- Name: migrations migrations_pkey; Type: CONSTRAINT; Schema: lifecycle; Owner: lifecycle_owner
--

ALTER TABLE ONLY lifecycle.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);


--
-- Name: partitions partitions_pkey; Type: CONSTRAINT; Schema: lifecycle; Owner: lifecycle_owner
--

ALTER TABLE ONLY lifecycle.partitions
    ADD CONSTRAINT partitions_pkey PRIMARY KEY (table_id, relation);


--
-- Name: tables tables_pkey; Type: CONSTRAINT; Schema: lifecycle; Owner: lifecycle_owner
--

ALTER TABLE ONLY lifecycle.tables
    ADD CONSTRAINT tables_pkey PRIMARY KEY (id);


--
-- Name: events_p2019 lifecycle_sealed_20270102_030212_423e1be2; Type: CHECK CONSTRAINT; Schema: public; Owner: lifecycle_owner
--

ALTER TABLE public.events_p2019
    ADD CONSTRAINT lifecycle_sealed_20270102_030212_423e1be2 CHECK (false) NOT VALID;


--
-- Name: tables_name_idx; Type: INDEX; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE INDEX tables_name_idx ON lifecycle.tables USING btree (name);


--
-- Name: tables_relation_idx; Type: INDEX; Schema: lifecycle; Owner: lifecycle_owner
--

CREATE INDEX tables_relation_idx ON lifecycle.tables USING btree (relation);


--
-- Name: fenced_default lifecycle_fence_5e69bbdb127a; Type: TRIGGER; Schema: public; Owner: lifecycle_owner
--

CREATE TRIGGER lifecycle_fence_5e69bbdb127a AFTER INSERT OR UPDATE ON public.fenced_default FOR EACH ROW WHEN (((new.event_time IS NOT NULL) AND (new.event_time >= '2027-01-01 00:00:00+00'::timestamp with time zone) AND (new.event_time < '2028-01-01 00:00:00+00'::timestamp with time zone))) EXECUTE FUNCTION lifecycle.note_stray();

ALTER TABLE public.fenced_default ENABLE ALWAYS TRIGGER lifecycle_fence_5e69bbdb127a;


--
-- Name: SCHEMA "Büro 2"; Type: ACL; Schema: -; Owner: lifecycle_owner
--

GRANT USAGE ON SCHEMA "Büro 2" TO lifecycle_auditor;


--
-- Name: SCHEMA lifecycle; Type: ACL; Schema: -; Owner: lifecycle_owner
--

GRANT USAGE ON SCHEMA lifecycle TO lifecycle_auditor;


--
-- Name: COLUMN "Odd ""Name""".event_time; Type: ACL; Schema: Büro 2; Owner: lifecycle_owner
--

GRANT SELECT(event_time) ON TABLE "Büro 2"."Odd ""Name""" TO lifecycle_auditor;


--
-- Name: TABLE chains; Type: ACL; Schema: lifecycle; Owner: lifecycle_owner
--

GRANT SELECT ON TABLE lifecycle.chains TO lifecycle_auditor;


--
-- Name: TABLE history; Type: ACL; Schema: lifecycle; Owner: lifecycle_owner
--

GRANT SELECT ON TABLE lifecycle.history TO lifecycle_auditor;


--
-- Name: TABLE holds; Type: ACL; Schema: lifecycle; Owner: lifecycle_owner
--

GRANT SELECT ON TABLE lifecycle.holds TO lifecycle_auditor;


--
-- Name: TABLE migrations; Type: ACL; Schema: lifecycle; Owner: lifecycle_owner
--

GRANT SELECT ON TABLE lifecycle.migrations TO lifecycle_auditor;


--
-- Name: TABLE partitions; Type: ACL; Schema: lifecycle; Owner: lifecycle_owner
--

GRANT SELECT ON TABLE lifecycle.partitions TO lifecycle_auditor;


--
-- Name: TABLE strays; Type: ACL; Schema: lifecycle; Owner: lifecycle_owner
--

GRANT SELECT ON TABLE lifecycle.strays TO lifecycle_auditor;


--
-- Name: TABLE tables; Type: ACL; Schema: lifecycle; Owner: lifecycle_owner
--

GRANT SELECT ON TABLE lifecycle.tables TO lifecycle_auditor;


--
-- Name: COLUMN braked.event_time; Type: ACL; Schema: public; Owner: lifecycle_owner
--

GRANT SELECT(event_time) ON TABLE public.braked TO lifecycle_auditor;


--
-- Name: COLUMN events.event_time; Type: ACL; Schema: public; Owner: lifecycle_owner
--

GRANT SELECT(event_time) ON TABLE public.events TO lifecycle_auditor;


--
-- Name: COLUMN fenced.event_time; Type: ACL; Schema: public; Owner: lifecycle_owner
--

GRANT SELECT(event_time) ON TABLE public.fenced TO lifecycle_auditor;


--
-- Name: COLUMN kept.event_time; Type: ACL; Schema: public; Owner: lifecycle_owner
--

GRANT SELECT(event_time) ON TABLE public.kept TO lifecycle_auditor;


--
-- PostgreSQL database dump complete
--


