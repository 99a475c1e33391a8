SELECT table_id, table_name, partition, action, to_json(at) #>> ARRAY[]::text[],
       CASE WHEN id_from IS NULL OR isfinite(range_from) THEN to_json(range_from) #>> ARRAY[]::text[] END,
       CASE WHEN id_from IS NULL OR isfinite(range_from) THEN to_json(range_to) #>> ARRAY[]::text[] END,
       bytes, row_count, rows_estimated, role, host, reason,
       CASE WHEN starts_with(detail, '{{') AND strpos(detail, '"archive"') > 0 THEN detail::json ->> 'archive' END,
       to_json(nullif(id_from, -1e40)), to_json(nullif(id_to, 1e40))
FROM {history} history
WHERE action IN ('drop', 'detach', 'truncate', 'remove_archive') AND outcome = 'done' AND {period} AND {chosen}
ORDER BY table_id {order}, number {order}
