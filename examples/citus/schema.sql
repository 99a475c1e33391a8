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
