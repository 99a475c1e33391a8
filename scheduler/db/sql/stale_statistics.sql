-- Parents whose statistics are missing, a week old, or a fifth out in their count of rows.
SELECT parent.oid
FROM (
    SELECT i.inhparent, sum(CASE c.relkind
        WHEN 'p' THEN (SELECT sum(pg_stat_get_live_tuples(inhrelid)) FROM pg_inherits WHERE inhparent = c.oid)
        ELSE greatest(c.reltuples, pg_stat_get_live_tuples(c.oid)) END) AS rows
    FROM pg_inherits i,
         LATERAL (SELECT oid, relkind, reltuples FROM pg_class WHERE oid = i.inhrelid OFFSET 0) c
    WHERE i.inhparent = ANY ({parents})
    GROUP BY 1
) held, LATERAL (SELECT oid, reltuples FROM pg_class WHERE oid = held.inhparent OFFSET 0) parent
WHERE held.rows >= 100 AND (abs(held.rows - parent.reltuples) > 0.2 * held.rows
                            OR pg_stat_get_last_analyze_time(parent.oid) < now() - interval '7 days')
ORDER BY parent.reltuples >= 0, pg_stat_get_last_analyze_time(parent.oid), held.rows
