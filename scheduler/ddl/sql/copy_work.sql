-- `tables` has the partition, its log, the copy, and then the copy's pieces. On Citus they are one shard of each.
DECLARE
    log text := tables[2];
    state integer;
    noted text;
    version text;
    places integer[];
    place integer;
    missed bigint;
    raced boolean;
    sound boolean;
BEGIN
    EXECUTE format('SELECT place, image FROM %s WHERE place IN ({watching}, {copied}) FOR UPDATE', log) INTO state, noted;
    IF task = 'watch' AND state IS NULL THEN
        EXECUTE (SELECT format({create_trigger}, tables[1], relnamespace::regnamespace, '.' || quote_ident(relname))
                 FROM pg_class WHERE oid = log::regclass);
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER {trigger}', tables[1]);
    END IF;
    -- TRUNCATE and a rewrite fire no row trigger, but give the table a new file. To switch the trigger off, even for
    -- a while, gives it a new row in the catalog. So it does to rename an enum's value. A crash empties the log.
    WITH RECURSIVE types (type) AS (
        SELECT reltype FROM pg_class WHERE oid = tables[1]::regclass
        UNION
        SELECT unnest(ARRAY(
            SELECT unnest(ARRAY[typelem, typbasetype] || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid)
                          || ARRAY(SELECT rngsubtype FROM pg_range WHERE type IN (rngtypid, rngmultitypid)))
            FROM pg_type WHERE oid = type)) FROM types)
    SELECT concat_ws(' ', pg_relation_filenode(tgrelid), xmin, ARRAY(
        SELECT unnest(ARRAY(SELECT e.xmin::text FROM pg_enum e WHERE enumtypid = type)) FROM types ORDER BY 1))
    INTO version FROM pg_trigger WHERE tgrelid = tables[1]::regclass AND tgname = '{trigger}' AND tgenabled = 'A';
    IF task = 'watch' THEN
        EXECUTE format('INSERT INTO %s (place, image) SELECT {watching}, $1 WHERE $2', log) USING version, state IS NULL;
        RETURN;
    END IF;
    sound := noted = version;
    IF sound AND task = 'copy' AND state = {watching} THEN
        -- One statement has one snapshot, so the log keeps exactly the changes that the copy lacks.
        EXECUTE format({copy}, log, tables[3], tables[1]);
        EXECUTE format('UPDATE %s SET place = {copied} WHERE place = {watching}', log);
    ELSIF sound AND task IN ('apply', 'count') THEN
        sound := state = {copied};
        IF sound AND task = 'count' THEN
            EXECUTE format('SELECT (SELECT count(*) FROM %s) = (SELECT coalesce(sum(sign), 0) FROM %s) + %s', tables[1], log,
                           (SELECT string_agg(format('(SELECT count(*) FROM %s)', leaf), ' + ') FROM unnest(tables[4:]) leaf))
            INTO sound;
        END IF;
        -- The log is mostly dead rows, which only a plain index scan learns to pass over.
        PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
                set_config('{applying}', 'on', true);
        BEGIN
            EXECUTE format({take}, log, tables[4]) INTO places;
            FOREACH place IN ARRAY coalesce(places, ARRAY[]::integer[]) LOOP
                EXECUTE format({delete}, log, tables[place + 3]) INTO missed USING place;
                CONTINUE WHEN missed = 0;
                EXECUTE format('SELECT EXISTS (SELECT FROM %1$s WHERE place = {new} AND sign > 0 '
                               'AND image IN (SELECT image FROM %1$s WHERE place = $1 AND sign < 0))', log) INTO raced USING place;
                IF raced THEN
                    RAISE lock_not_available USING MESSAGE = 'a writer took a row from its copy at the same moment';
                END IF;
                sound := false;
            END LOOP;
            FOREACH place IN ARRAY CASE WHEN sound THEN coalesce(places, ARRAY[]::integer[]) ELSE ARRAY[]::integer[] END LOOP
                EXECUTE format({insert}, log, tables[place + 3]) USING place;
            END LOOP;
            EXECUTE format('DELETE FROM %s WHERE place > {new}', log);
        EXCEPTION
            WHEN foreign_key_violation THEN
                RAISE lock_not_available USING MESSAGE = 'one of its rows refers to a row that was deleted meanwhile';
            WHEN unique_violation THEN
                EXECUTE format('SELECT EXISTS (SELECT FROM %1$s WHERE place = {new} AND sign < 0 AND image IN '
                               '(SELECT image FROM %1$s WHERE place = {new} AND sign > 0))', log) INTO raced;
                IF raced THEN
                    RAISE lock_not_available USING MESSAGE = 'one of its rows was replaced meanwhile';
                END IF;
                sound := false;
            WHEN data_exception OR integrity_constraint_violation OR undefined_table OR undefined_object THEN
                sound := false;  -- A logged row no longer reads back, so no later try would do better.
        END;
    END IF;
    IF sound IS NOT TRUE THEN
        EXECUTE format('INSERT INTO %s (place) VALUES ({broken})', log);
    END IF;
END
