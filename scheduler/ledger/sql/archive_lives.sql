SELECT table_id, action, at, partition, range_from, range_to, id_from, id_to, bytes, row_count, detail,
       CASE action WHEN 'remove_archive' THEN policy END AS policy
FROM {history} history
WHERE action IN ('archive', 'drop', 'remove_archive') AND outcome = 'done' AND strpos(detail, '"archive"') > 0
  AND {chosen}
ORDER BY table_id, number
