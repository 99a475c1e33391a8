-- Every partitioned table, and whatever else has one of the given names. No table is locked.
-- Statistics on the catalog are often stale, and a join planned from them can take minutes. So here and in
-- the other catalog queries, OFFSET 0 pins a join as one index lookup for each row.
WITH chosen AS (
    SELECT partrelid AS oid FROM pg_partitioned_table WHERE NOT {only}
    UNION
    SELECT (SELECT oid FROM pg_class
            WHERE relname = name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema))
    FROM unnest({schemas}::name[], {names}::name[]) wanted (schema, name)
)
SELECT c.oid, (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace) AS schema, c.relname, c.relkind,
       (SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition),
       p.partstrat, coalesce(p.partnatts, 0), a.attname,
       (WITH RECURSIVE base (oid, name) AS (
            SELECT a.atttypid, NULL::name
            UNION ALL
            SELECT t.* FROM base, LATERAL (SELECT typbasetype, typname FROM pg_type WHERE oid = base.oid OFFSET 0) t)
        SELECT name FROM base WHERE oid = 0),
       format_type(a.atttypid, a.atttypmod),
       pg_get_userbyid(c.relowner), pg_has_role(c.relowner, 'USAGE'),
       d.oid, (SELECT nspname FROM pg_namespace WHERE oid = d.relnamespace), d.relname, d.relkind,
       indexes.count, indexes.cost
FROM chosen
CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = chosen.oid AND relpersistence <> 't' OFFSET 0) c
LEFT JOIN LATERAL (SELECT * FROM pg_partitioned_table WHERE partrelid = c.oid OFFSET 0) p ON true
LEFT JOIN LATERAL (
    SELECT * FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND coalesce(attnum = p.partattrs[0], attname = {column}::name) OFFSET 0
) a ON true
LEFT JOIN LATERAL (SELECT * FROM pg_class WHERE oid = p.partdefid OFFSET 0) d ON true
CROSS JOIN LATERAL (
    SELECT count(*), coalesce(sum((
        SELECT CASE amname WHEN 'btree' THEN 1 WHEN 'brin' THEN 0 ELSE 6 END FROM pg_am
        WHERE oid = (SELECT relam FROM pg_class WHERE oid = indexrelid))), 0)
    FROM pg_index WHERE indrelid = c.oid
) indexes (count, cost)
ORDER BY schema, c.relname
