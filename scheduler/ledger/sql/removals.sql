SELECT table_id, table_name, partition, action, to_json(at) #>> ARRAY[]::text[],
       to_json(range_from) #>> ARRAY[]::text[], to_json(range_to) #>> ARRAY[]::text[],
       bytes, row_count, rows_estimated, role, host, reason,
       CASE WHEN starts_with(detail, '{{') AND strpos(detail, '"archive"') > 0 THEN detail::json ->> 'archive' END
FROM lifecycle.history
WHERE action IN ('drop', 'detach', 'truncate') AND outcome = 'done' AND {period} AND {chosen}
ORDER BY table_id {order}, number {order}
