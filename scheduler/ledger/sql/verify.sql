-- Works every hash out again. It calls nothing in the lifecycle schema, which its owner could replace.
WITH checked AS (
    SELECT table_id, count(*) AS length, min(number) FILTER (WHERE NOT sound) AS first_bad
    FROM (
        SELECT table_id, number, number = row_number() OVER chain AND hash = sha256(
            lag(hash, 1, '') OVER chain || convert_to(CASE hash_version
                WHEN 1 THEN CASE WHEN id_from IS NULL AND id_to IS NULL THEN ROW(
                    table_id, number, at, table_name, partition, action, outcome, range_from, range_to, reason,
                    sql, duration_ms, bytes, row_count, rows_estimated, role, host, policy, detail)::text ELSE '' END
                ELSE ROW(
                    table_id, number, at, table_name, partition, action, outcome, range_from, range_to, reason,
                    sql, duration_ms, bytes, row_count, rows_estimated, role, host, policy, detail,
                    id_from, id_to, hash_version)::text END, 'UTF8')
        ) AS sound
        FROM {history} history
        WHERE {chosen}
        WINDOW chain AS (PARTITION BY table_id ORDER BY number)
    ) records
    GROUP BY table_id
)
SELECT table_id, coalesce(t.name, last.table_name, 'table ' || table_id), coalesce(checked.length, 0),
       coalesce(encode(last.hash, 'hex'), ''), first_bad, c.length, encode(c.head, 'hex')
FROM checked
FULL JOIN (SELECT * FROM lifecycle.chains WHERE {chosen}) c USING (table_id)
LEFT JOIN lifecycle.tables t ON t.id = table_id
LEFT JOIN LATERAL (
    SELECT hash, table_name FROM lifecycle.history h WHERE h.table_id = checked.table_id ORDER BY number DESC LIMIT 1
) last ON true
ORDER BY table_id
