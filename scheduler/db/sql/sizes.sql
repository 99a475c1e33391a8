-- For each chosen relation, with all that is below it: bytes, bytes of rows alone, estimated rows, whether it is
-- locked, and bytes without dead rows and invalid indexes, as lifecycle.expect_over counts them.
-- The size functions would wait for an exclusive lock, so there the last vacuum's figures stand in.
WITH RECURSIVE tree (root, oid, kind, toast, pages, tuples) AS (
    SELECT {root}, oid, relkind, reltoastrelid, relpages, reltuples FROM pg_class WHERE {chosen}
    UNION ALL
    SELECT root, c.oid, relkind, reltoastrelid, relpages, reltuples
    FROM tree, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = tree.oid AND kind = 'p' OFFSET 0) below,
         LATERAL (SELECT * FROM pg_class WHERE oid = inhrelid OFFSET 0) c
), seen AS MATERIALIZED (
    SELECT *, CASE WHEN locked THEN greatest(pages, 0) * 8192::bigint ELSE coalesce(pg_relation_size(oid), 0) END AS heap
    FROM (SELECT *, oid IN (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation > 0) AS locked
          FROM tree OFFSET 0) marked
), sized AS MATERIALIZED (
    -- Opening each index is most of the cost, and the catalog knows the size of one that has no rows.
    SELECT *, pg_stat_get_dead_tuples(oid) AS dead,
           CASE WHEN heap > 0 AND NOT locked THEN coalesce(pg_total_relation_size(seen.oid), 0)
                ELSE heap + 8192 * (
                    SELECT coalesce(sum((SELECT relpages FROM pg_class WHERE oid = indexrelid)), 0)
                    FROM pg_index WHERE indrelid IN (seen.oid, toast)) END AS bytes
    FROM seen
), totals AS (
    SELECT root, sum(heap) AS heap, bool_or(locked) AS locked, sum(bytes) AS bytes,
           sum((bytes - CASE WHEN heap > 0 AND NOT locked THEN (
                    SELECT coalesce(sum(pg_relation_size(indexrelid)), 0)
                    FROM pg_index WHERE indrelid IN (sized.oid, toast) AND NOT indisvalid) ELSE 0 END)
               * (1 - dead / greatest(pg_stat_get_live_tuples(sized.oid) + dead, tuples::numeric, 1))) AS live,
           sum(CASE WHEN heap = 0 THEN 0
                    WHEN tuples > 0 AND pages > 0 THEN tuples / pages * heap / 8192
                    ELSE coalesce(nullif(pg_stat_get_live_tuples(sized.oid), 0), heap / 128) END) AS rows
    FROM sized GROUP BY root
)
SELECT coalesce(json_agg(json_build_array(root::bigint, bytes, heap, rows::bigint, locked, live::bigint)), '[]')
FROM totals
