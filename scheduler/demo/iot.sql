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
FROM devices, generate_series(date_trunc('month', now()) - interval '17 months', now(), interval '8 hours') at;

CREATE TABLE readings (LIKE events INCLUDING ALL);
INSERT INTO readings SELECT * FROM events WHERE event_time >= date_trunc('month', now()) - interval '6 months';
