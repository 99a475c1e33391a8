-- One step at a time on each table, among all runs.
CREATE OR REPLACE FUNCTION lifecycle.claim(parent oid) RETURNS void
LANGUAGE plpgsql SET search_path = '' AS $$
BEGIN
    PERFORM lifecycle.expect(
        pg_try_advisory_xact_lock(1818846821, parent::int), 'another lifecycle run is working on the table', 'LC003');
END $$;

-- For a long copy, during which the table's other steps go on.
CREATE OR REPLACE FUNCTION lifecycle.claim_copy(subject oid) RETURNS void
LANGUAGE plpgsql SET search_path = '' AS $$
BEGIN
    PERFORM lifecycle.expect(
        pg_try_advisory_xact_lock(1818846822, subject::int), 'another lifecycle run is copying the partition', 'LC003');
END $$;

-- Slow work gives up as soon as someone waits for it. Only vacuum and other maintenance may.
CREATE OR REPLACE FUNCTION lifecycle.give_way() RETURNS void
LANGUAGE plpgsql SET search_path = '' AS $$
DECLARE
    wanted text;
BEGIN
    SELECT locktype INTO wanted FROM pg_locks
    WHERE NOT granted AND mode <> 'ShareUpdateExclusiveLock' AND locktype IN ('relation', 'transactionid')
      AND pg_backend_pid() = ANY (pg_blocking_pids(pid));
    PERFORM lifecycle.expect(wanted IS DISTINCT FROM 'transactionid', 'the rows to be moved are being changed', 'LC004');
    PERFORM lifecycle.expect(wanted IS NULL, 'someone else is waiting for the table', '55P03');
END $$;

-- Those who hold a lock that conflicts with one we want. `modes` has a list of conflicts for each relation.
CREATE OR REPLACE FUNCTION lifecycle.holders(relations oid[], modes text[]) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = '' SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT l.virtualtransaction
    FROM pg_locks l JOIN unnest(relations, modes) wanted (relation, modes) USING (relation)
    WHERE l.granted AND l.pid IS DISTINCT FROM pg_backend_pid() AND strpos(wanted.modes, ' ' || l.mode || ' ') > 0
      AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database());
END $$;

-- Whoever asks for a lock after us queues behind us. So first watch, outside the queue, whether those who hold it
-- now let go within `patience`. Work that would be costly to do again watches several `rounds`.
CREATE OR REPLACE FUNCTION lifecycle.await_quiet(relations oid[], modes text[], patience interval, rounds integer)
RETURNS void LANGUAGE plpgsql SET search_path = '' AS $$
DECLARE
    first text[];
    deadline timestamptz;
BEGIN
    FOR round IN 1 .. rounds LOOP
        first := ARRAY(SELECT lifecycle.holders(relations, modes));
        deadline := clock_timestamp() + patience;
        WHILE cardinality(first) > 0 AND clock_timestamp() < deadline LOOP
            PERFORM lifecycle.give_way(), pg_sleep(0.002);
            first := ARRAY(SELECT held FROM lifecycle.holders(relations, modes) held WHERE held = ANY (first));
        END LOOP;
        IF cardinality(first) = 0 THEN
            RETURN;
        END IF;
    END LOOP;
    RAISE lock_not_available USING MESSAGE = 'the table is in use';
END $$;

-- The other transactions of this database that have a snapshot. `whose` is as Snapshots in model/phase.py.
-- No view shows an isolation level, so a statement that is running counts as a REPEATABLE READ one does.
CREATE OR REPLACE FUNCTION lifecycle.snapshots(whose text)
RETURNS TABLE (transaction text, pid integer, application text, queued boolean)
LANGUAGE plpgsql SET search_path = '' AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    RETURN QUERY
    SELECT l.virtualtransaction, a.pid, a.application_name,
           a.application_name IS DISTINCT FROM 'pg_dump' AND pg_backend_pid() = ANY (pg_blocking_pids(a.pid))
    FROM pg_stat_activity a
    JOIN pg_locks l ON l.pid = a.pid AND l.locktype = 'virtualxid' AND l.virtualxid = l.virtualtransaction
    WHERE a.datname = current_database() AND a.backend_xmin IS NOT NULL AND a.pid <> pg_backend_pid()
      AND a.usesysid IS NOT NULL AND a.pid NOT IN (SELECT v.pid FROM pg_stat_progress_vacuum v)
      AND CASE WHEN a.application_name = 'pg_dump' THEN whose <> 'readers'
               WHEN a.application_name IN ('lifecycle', 'Citus Maintenance Daemon') THEN false
               ELSE whose <> 'dumps' END;
END $$;

CREATE OR REPLACE FUNCTION lifecycle.note_snapshots(whose text) RETURNS void
LANGUAGE plpgsql SET search_path = '' AS $$
BEGIN
    PERFORM set_config('lifecycle.snapshots', ARRAY(SELECT transaction FROM lifecycle.snapshots(whose))::text, true);
END $$;

-- Waits for the snapshots that exist now to end. One that is queued behind our locks cannot end. It is let through
-- if it was taken after note_snapshots, since any statement that waits for a lock has such a snapshot.
CREATE OR REPLACE FUNCTION lifecycle.await_snapshots(whose text, patience interval) RETURNS void
LANGUAGE plpgsql SET search_path = '' AS $$
DECLARE
    noted text[] := nullif(current_setting('lifecycle.snapshots', true), '');
    deadline timestamptz := clock_timestamp() + patience;
    awaited text[];
    who text;
BEGIN
    LOOP
        SELECT array_agg(transaction), min(format('pid %s (%s)', pid, coalesce(nullif(application, ''), 'unnamed')))
        INTO awaited, who FROM lifecycle.snapshots(whose)
        WHERE (awaited IS NULL OR transaction = ANY (awaited)) AND (NOT queued OR transaction = ANY (noted));
        EXIT WHEN awaited IS NULL;
        PERFORM lifecycle.expect(clock_timestamp() < deadline, who || ' has an older snapshot, and would miss rows', 'LC005');
        IF noted IS NULL THEN  -- The locks are yet to be taken.
            PERFORM lifecycle.give_way();
        END IF;
        PERFORM pg_sleep(0.001);
    END LOOP;
END $$;

-- Watches our own concurrent detach from a second connection. It cancels it when it waits for a table's lock for over
-- `patience`, blocks writers of the tables that it refers to for over `pause`, or runs for over `most`.
-- It is called until the detach has 'begun', while the caller's lock on the partition keeps anyone from finishing
-- one, and then until it is 'done'. So someone else's detach is never taken for ours.
CREATE OR REPLACE FUNCTION lifecycle.await_detach(subject oid, patience interval, pause interval, most interval, goal text)
RETURNS void LANGUAGE plpgsql SET search_path = '' AS $$
DECLARE
    blocking_since timestamptz;
    began timestamptz := clock_timestamp();
    watched integer := current_setting('lifecycle.watched');
    running boolean;
    seen boolean := goal = 'done';
BEGIN
    LOOP
        PERFORM pg_stat_clear_snapshot();
        running := EXISTS (SELECT FROM pg_stat_activity WHERE pid = watched AND state = 'active');
        IF goal = 'done' THEN
            EXIT WHEN NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = subject);
        ELSE  -- It waits for either only after it has marked the partition as pending.
            EXIT WHEN EXISTS (
                SELECT FROM pg_locks WHERE pid = watched AND NOT granted
                  AND (locktype = 'virtualxid' OR relation = subject AND mode = 'AccessExclusiveLock'));
        END IF;
        IF NOT running AND (seen OR clock_timestamp() > began + interval '3 seconds') THEN
            PERFORM pg_terminate_backend(watched) WHERE NOT seen;  -- Else the statement could yet arrive, unwatched.
            RAISE lock_not_available USING MESSAGE = CASE WHEN clock_timestamp() > blocking_since + pause
                THEN 'a concurrent detach held up writers for over max_pause'
                ELSE 'a concurrent detach waited too long for other transactions' END;
        END IF;
        seen := seen OR running;
        IF blocking_since IS NULL
           AND EXISTS (SELECT FROM pg_locks WHERE pid = watched AND granted AND mode = 'ShareRowExclusiveLock') THEN
            blocking_since := clock_timestamp();
        END IF;
        IF clock_timestamp() > least(began + most, blocking_since + pause) OR EXISTS (
            SELECT FROM pg_locks
            WHERE locktype = 'relation' AND NOT granted AND waitstart < clock_timestamp() - patience
              AND (pid = watched OR goal = 'begun' AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))
        ) THEN
            PERFORM pg_cancel_backend(watched);
        END IF;
        PERFORM pg_sleep(0.002);
    END LOOP;
END $$;
