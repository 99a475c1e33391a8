SET TimeZone = 'UTC';

CREATE TABLE devices (device_id bigint PRIMARY KEY, name text NOT NULL);
INSERT INTO devices SELECT n, 'sensor-' || n FROM generate_series(1, 50) n;

CREATE TABLE events (
    device_id bigint NOT NULL,
    event_time timestamptz NOT NULL,
    detail jsonb NOT NULL,
    PRIMARY KEY (device_id, event_time)
) PARTITION BY RANGE (event_time);

DO $$
DECLARE
    month timestamptz;
BEGIN
    FOR month IN SELECT date_trunc('month', now()) - n * interval '1 month' FROM generate_series(0, 17) n LOOP
        EXECUTE format('CREATE TABLE %I PARTITION OF events FOR VALUES FROM (%L) TO (%L)',
                       'events_p' || to_char(month, 'YYYY_MM'), month, month + interval '1 month');
    END LOOP;
END $$;

INSERT INTO events
SELECT device_id, at, jsonb_build_object('temperature', round((15 + 10 * random())::numeric, 1), 'battery', 100 - device_id)
FROM devices, generate_series(date_trunc('month', now()) - interval '17 months', now(), interval '16 hours') woken,
     LATERAL (VALUES (woken), (woken + interval '20 minutes')) sent (at)
WHERE at <= now();

CREATE TABLE events_hourly (
    device_id bigint NOT NULL,
    hour timestamptz NOT NULL,
    events bigint NOT NULL,
    max_temperature numeric,
    PRIMARY KEY (device_id, hour)
);

CREATE FUNCTION roll_up_events(expired regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        INSERT INTO public.events_hourly AS old
        SELECT device_id, date_trunc('hour', event_time), count(*), max((detail ->> 'temperature')::numeric)
        FROM %s GROUP BY 1, 2
        ON CONFLICT (device_id, hour) DO UPDATE
        SET events = old.events + excluded.events,
            max_temperature = greatest(old.max_temperature, excluded.max_temperature)$sql$, expired);
END $$;

CREATE TABLE readings (LIKE events INCLUDING ALL);
INSERT INTO readings SELECT * FROM events WHERE event_time >= date_trunc('month', now()) - interval '6 months';
