-- All but the ordinary partitions, which are attached as we left them.
WITH unusual AS MATERIALIZED (
    SELECT p.*, i.inhrelid IS NOT NULL AS attached
    FROM {partitions} p
    JOIN {tables} t ON t.id = p.table_id
    LEFT JOIN pg_inherits i ON i.inhrelid = p.relation AND i.inhparent = t.relation
    WHERE {chosen} AND (i.inhrelid IS NULL OR p.state <> 'attached' OR p.unchecked)
)
SELECT p.table_id, p.relation, p.schema, p.name, p.bound, p.state, p.since, p.unchecked, p.columns, {kind} AS kind,
       CASE WHEN p.attached THEN 'attached'
            WHEN c.oid IS NULL THEN 'gone'
            WHEN c.relname = p.name AND (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace) = p.schema
                 AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) THEN 'detached'
            ELSE 'elsewhere' END AS found
FROM unusual p
LEFT JOIN LATERAL (SELECT * FROM pg_class WHERE oid = p.relation AND relkind IN ('r', 'p', 'f') OFFSET 0) c ON true
ORDER BY p.since, p.name
