-- Times leave as ISO 8601 text, which every format prints as it is. A range of ids has none unless its rows' were read.
SELECT to_json(at) #>> ARRAY[]::text[], table_name, partition, action, outcome,
       CASE WHEN id_from IS NULL OR isfinite(range_from) THEN to_json(range_from) #>> ARRAY[]::text[] END,
       CASE WHEN id_from IS NULL OR isfinite(range_from) THEN to_json(range_to) #>> ARRAY[]::text[] END,
       reason, sql, duration_ms::float8, bytes, row_count, rows_estimated, role, host, policy, detail,
       number, encode(hash, 'hex'), to_json(nullif(id_from, -1e40)), to_json(nullif(id_to, 1e40))
FROM {history} history
WHERE {conditions}
ORDER BY at, table_id, number
