-- Every partitioned table that is not a partition, and whatever else has one of the given names.
-- No table is locked.
WITH RECURSIVE chosen AS (
    SELECT partrelid AS oid FROM pg_partitioned_table
    UNION
    SELECT oid FROM pg_class WHERE relname = ANY ({names}::name[])
), base (oid, name) AS (
    SELECT d.oid, t.typname FROM pg_type d JOIN pg_type t ON t.oid = d.typbasetype WHERE t.typtype <> 'd'
    UNION ALL
    SELECT d.oid, base.name FROM pg_type d JOIN base ON base.oid = d.typbasetype
)
SELECT c.oid, n.nspname, c.relname, c.relkind,
       (SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition),
       p.partstrat, coalesce(p.partnatts, 0), a.attname,
       coalesce(base.name, (SELECT typname FROM pg_type WHERE oid = a.atttypid)),
       format_type(a.atttypid, a.atttypmod),
       pg_get_userbyid(c.relowner), pg_has_role(c.relowner, 'USAGE'),
       d.oid, (SELECT nspname FROM pg_namespace WHERE oid = d.relnamespace), d.relname, d.relkind,
       indexes.count, indexes.cost
FROM chosen
JOIN pg_class c USING (oid)
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_partitioned_table p ON p.partrelid = c.oid
LEFT JOIN pg_attribute a ON a.attrelid = c.oid
    AND CASE WHEN p.partrelid IS NULL THEN a.attname = {column}::name AND a.attnum > 0
             ELSE a.attnum = p.partattrs[0] END
LEFT JOIN base ON base.oid = a.atttypid
LEFT JOIN pg_class d ON d.oid = p.partdefid
CROSS JOIN LATERAL (
    SELECT count(*), coalesce(sum(CASE am.amname WHEN 'btree' THEN 1 WHEN 'brin' THEN 0 ELSE 6 END), 0)
    FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am am ON am.oid = x.relam
    WHERE i.indrelid = c.oid
) indexes (count, cost)
WHERE c.relpersistence <> 't' AND n.nspname <> 'lifecycle'
ORDER BY n.nspname, c.relname
