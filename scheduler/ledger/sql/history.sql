-- Times leave as ISO 8601 text, which every format prints as it is.
SELECT to_json(at) #>> ARRAY[]::text[], table_name, partition, action, outcome,
       to_json(range_from) #>> ARRAY[]::text[], to_json(range_to) #>> ARRAY[]::text[],
       reason, sql, duration_ms::float8, bytes, row_count, rows_estimated, role, host, policy, detail,
       number, encode(hash, 'hex')
FROM lifecycle.history
WHERE {conditions}
ORDER BY at, table_id, number
