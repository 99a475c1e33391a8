-- Parents whose statistics are missing, a week old, or a fifth out in their count of rows.
SELECT parent.oid
FROM (
    SELECT i.inhparent, sum(greatest(c.reltuples, pg_stat_get_live_tuples(c.oid))) AS rows
    FROM pg_inherits i
    LEFT JOIN pg_inherits below ON below.inhparent = i.inhrelid
    JOIN pg_class c ON c.oid = coalesce(below.inhrelid, i.inhrelid)
    WHERE i.inhparent = ANY ({parents})
    GROUP BY 1
) held
JOIN pg_class parent ON parent.oid = held.inhparent
WHERE held.rows >= 100 AND (abs(held.rows - parent.reltuples) > 0.2 * held.rows
                            OR pg_stat_get_last_analyze_time(parent.oid) < now() - interval '7 days')
ORDER BY parent.reltuples >= 0, pg_stat_get_last_analyze_time(parent.oid), held.rows
