SELECT table_id, location, partition, range_from AS lower, range_to AS upper, id_from, id_to, bytes, row_count AS rows,
       sha256, written_at, state, {in_use} AS in_use, with_rows
FROM (
    SELECT *, count(*) FILTER (WHERE row_count > 0) OVER (PARTITION BY table_id) AS with_rows
    FROM {archives} a JOIN json_to_recordset({limits}) l (table_id integer, cutoff timestamptz) USING (table_id)
    WHERE state <> 'removed'
) stored
WHERE CASE range_to WHEN 'infinity' THEN written_at ELSE range_to END <= cutoff
ORDER BY range_to, written_at, location
