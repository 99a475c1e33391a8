SELECT table_id, action, policy, count(*), coalesce(sum(bytes), 0)::bigint, coalesce(sum(row_count), 0)::bigint,
       coalesce(bool_or(rows_estimated), true), min(range_from), max(range_to),
       min(extract(epoch FROM at - range_to)) FILTER (WHERE isfinite(range_to))::float8
FROM lifecycle.history
WHERE action IN ('drop', 'detach', 'truncate', 'remove_archive') AND outcome = 'done' AND {period} AND {chosen}
GROUP BY 1, 2, 3
