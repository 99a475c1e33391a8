-- IoT telemetry on Citus: devices and events share shards by device_id, and events is partitioned by month.

CREATE TABLE event_types (
    event_type smallint PRIMARY KEY,
    name text NOT NULL
);
SELECT create_reference_table('event_types');

CREATE TABLE devices (
    device_id bigint PRIMARY KEY,
    name text NOT NULL
);
SELECT create_distributed_table('devices', 'device_id');

CREATE TABLE events (
    device_id bigint NOT NULL,
    event_time timestamptz NOT NULL,
    event_type smallint NOT NULL DEFAULT 1,
    detail jsonb,
    PRIMARY KEY (device_id, event_time)
) PARTITION BY RANGE (event_time);
SELECT create_distributed_table('events', 'device_id', colocate_with => 'devices');

ALTER TABLE events ADD CONSTRAINT events_device FOREIGN KEY (device_id) REFERENCES devices;
ALTER TABLE events ADD CONSTRAINT events_type FOREIGN KEY (event_type) REFERENCES event_types;

-- What is kept of events once they have expired. It shares their shards, so each worker rolls up its own rows.
CREATE TABLE events_hourly (
    device_id bigint NOT NULL,
    hour timestamptz NOT NULL,
    events bigint NOT NULL,
    min_temperature numeric,
    max_temperature numeric,
    PRIMARY KEY (device_id, hour)
);
SELECT create_distributed_table('events_hourly', 'device_id', colocate_with => 'devices');

-- It adds to an hour that is there already, since late rows come in a partition of their own.
CREATE FUNCTION roll_up_events(expired regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        INSERT INTO public.events_hourly AS old
        SELECT device_id, date_trunc('hour', event_time), count(*), min(temperature), max(temperature)
        FROM (SELECT device_id, event_time,
                     CASE WHEN jsonb_typeof(detail -> 'temperature') = 'number'
                          THEN (detail ->> 'temperature')::numeric END AS temperature
              FROM %s) readings
        GROUP BY 1, 2
        ON CONFLICT (device_id, hour) DO UPDATE
        SET events = old.events + excluded.events,
            min_temperature = least(old.min_temperature, excluded.min_temperature),
            max_temperature = greatest(old.max_temperature, excluded.max_temperature)$sql$, expired);
END $$;
