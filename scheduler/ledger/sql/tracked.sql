-- All but the ordinary partitions, which are attached as we left them. A table that has any which the ledger does
-- not list gets one more row, with no relation. A FULL JOIN is never a nested loop, whatever the statistics say.
WITH chosen AS MATERIALIZED (
    SELECT id, relation FROM {tables} t WHERE {chosen}
), unusual AS MATERIALIZED (
    SELECT DISTINCT ON (1, p.relation) coalesce(p.table_id, i.id) AS owner, p.*, i.inhrelid IS NOT NULL AS attached
    FROM (SELECT * FROM {partitions} p WHERE table_id = ANY (ARRAY(SELECT id FROM chosen)) OFFSET 0) p
    FULL JOIN (
        SELECT id, inhrelid
        FROM chosen, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = chosen.relation OFFSET 0) below
    ) i ON (i.id, i.inhrelid) = (p.table_id, p.relation)
    WHERE p.relation IS NULL OR i.inhrelid IS NULL OR p.state <> 'attached' OR p.unchecked OR p.late
       OR p.after_create_due OR p.processed IS NOT NULL
)
SELECT p.owner AS table_id, p.relation, known.schema, known.name, p.bound, p.state, p.since, p.unchecked, p.late, p.columns,
       p.table_bytes, p.after_create_due, p.before_expire_due, p.processed IS NOT NULL AS processed, {kind} AS kind,
       CASE WHEN c.oid IS NULL THEN (
           SELECT oid FROM pg_class WHERE relname = p.name AND relkind = 'r' AND NOT relispartition
             AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = p.schema)) END AS namesake,
       CASE WHEN p.attached THEN 'attached'
            WHEN c.oid IS NULL THEN 'gone'
            WHEN (c.relname, c.nspname) = (known.name, known.schema)
                 AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid OFFSET 0) THEN 'detached'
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
