-- By name, since a worker has other OIDs. There a query that came through the coordinator locks only shards.
SELECT coalesce(json_agg(json_build_array(
           l.pid, l.virtualtransaction, coalesce(nullif(a.application_name, ''), a.backend_type, a.usename, 'unknown'),
           extract(epoch FROM clock_timestamp() - a.xact_start), wanted.label)), '[]')
FROM unnest({names}::text[], {labels}::text[], {modes}::text[]) wanted (name, label, modes)
JOIN pg_class named ON named.oid = to_regclass(wanted.name)
JOIN pg_locks l ON l.granted AND l.pid IS DISTINCT FROM pg_backend_pid() AND strpos(modes, ' ' || l.mode || ' ') > 0
JOIN pg_class c ON c.oid = l.relation AND c.relnamespace = named.relnamespace
    AND (c.oid = named.oid OR regexp_replace(c.relname, '_[0-9]{{6,}}$', '') = named.relname)
LEFT JOIN pg_stat_activity a USING (pid)
WHERE l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
