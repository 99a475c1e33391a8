-- All but the ordinary partitions, which are attached as we left them.
WITH unusual AS MATERIALIZED (
    SELECT p.*, i.inhrelid IS NOT NULL AS attached
    FROM {partitions} p
    JOIN {tables} t ON t.id = p.table_id
    LEFT JOIN pg_inherits i ON i.inhrelid = p.relation AND i.inhparent = t.relation
    WHERE {chosen} AND (i.inhrelid IS NULL OR p.state <> 'attached' OR p.unchecked OR p.late
                        OR p.after_create_due OR p.processed IS NOT NULL)
)
SELECT p.table_id, p.relation, known.schema, known.name, p.bound, p.state, p.since, p.unchecked, p.late, p.columns,
       p.table_bytes, p.after_create_due, p.before_expire_due, p.processed IS NOT NULL AS processed, {kind} AS kind,
       CASE WHEN c.oid IS NULL THEN (
           SELECT oid FROM pg_class WHERE relname = p.name AND relkind = 'r' AND NOT relispartition
             AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = p.schema)) END AS namesake,
       CASE WHEN p.attached THEN 'attached'
            WHEN c.oid IS NULL THEN 'gone'
            WHEN (c.relname, c.nspname) = (known.name, known.schema)
                 AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) THEN 'detached'
            ELSE 'elsewhere' END AS found
FROM unusual p
LEFT JOIN LATERAL (
    SELECT *, (SELECT nspname FROM pg_namespace WHERE oid = relnamespace)
    FROM pg_class WHERE oid = p.relation AND relkind IN ('r', 'p', 'f') OFFSET 0
) c ON true
-- Whoever renames a table that we detached has taken it over. Any other is followed to its new name.
CROSS JOIN LATERAL (SELECT p.state IN ('attached', 'displaced') AND c.oid IS NOT NULL) followed (it)
CROSS JOIN LATERAL (
    SELECT CASE WHEN it THEN c.nspname ELSE p.schema END, CASE WHEN it THEN c.relname ELSE p.name END
) known (schema, name)
ORDER BY p.since, p.name
