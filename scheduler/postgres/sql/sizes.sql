-- For each chosen relation, with all that is below it: bytes, bytes of rows alone, estimated rows, and whether
-- it is locked. The size functions would wait for an exclusive lock, so there the last vacuum's figures stand in.
WITH RECURSIVE tree (root, oid, kind) AS (
    SELECT {root}, oid, relkind FROM pg_class WHERE {chosen}
    UNION ALL
    SELECT root, c.oid, c.relkind FROM tree JOIN pg_inherits ON inhparent = tree.oid AND kind = 'p'
    JOIN pg_class c ON c.oid = inhrelid
), locked AS MATERIALIZED (
    SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL
), measured AS MATERIALIZED (
    SELECT root, c.oid, reltuples, relpages, c.oid IN (SELECT * FROM locked) AS locked,
           CASE WHEN c.oid IN (SELECT * FROM locked) THEN relpages * 8192::bigint
                ELSE pg_total_relation_size(c.oid) END AS bytes,
           CASE WHEN c.oid IN (SELECT * FROM locked) THEN relpages * 8192::bigint
                ELSE pg_relation_size(c.oid) END AS heap
    FROM tree JOIN pg_class c USING (oid)
)
SELECT coalesce(json_agg(json_build_array(root::bigint, bytes, heap, rows::bigint, locked)), '[]')
FROM (
    SELECT root, coalesce(sum(bytes), 0) AS bytes, coalesce(sum(heap), 0) AS heap, bool_or(locked) AS locked,
           sum(CASE WHEN coalesce(heap, 0) = 0 THEN 0
                    WHEN reltuples > 0 AND relpages > 0 THEN reltuples / relpages * heap / 8192
                    ELSE coalesce(nullif(pg_stat_get_live_tuples(oid), 0), heap / 128) END) AS rows
    FROM measured GROUP BY root
) totals
