-- The archives that are not removed, of a table and of every other that has had its name since they were written.
SELECT location, partition, range_from AS lower, range_to AS upper, id_from, id_to, bytes, row_count AS rows, sha256,
       written_at, state
FROM {archives} a JOIN {tables} t ON t.id = a.table_id
WHERE state <> 'removed'
  AND (t.id = {id} OR t.name = {table} OR (t.former_names ->> {table})::timestamptz >= written_at)
ORDER BY range_to, written_at, location
