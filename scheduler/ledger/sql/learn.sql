-- A parent that was swapped out is no longer answerable for the partitions that its successor took over.
WITH taken_over AS (
    DELETE FROM lifecycle.partitions p USING lifecycle.tables t, lifecycle.tables earlier, pg_inherits i
    WHERE t.id = ANY ({ids}) AND earlier.name = t.name AND earlier.id <> t.id AND p.table_id = earlier.id
      AND p.state = 'attached' AND (i.inhrelid, i.inhparent) = (p.relation, t.relation)
    RETURNING p.relation, p.after_create_due
), counted AS (
    SELECT relation, max(processed) AS processed
    FROM (SELECT relation, processed FROM lifecycle.partitions WHERE processed IS NOT NULL
          UNION ALL SELECT relation, processed FROM lifecycle.tallies) anywhere
    GROUP BY relation
)
INSERT INTO lifecycle.partitions (table_id, relation, schema, name, bound, after_create_due, processed)
SELECT t.id, c.oid, n.nspname, c.relname, pg_get_expr(c.relpartbound, 0), after_create_due IS TRUE, processed
FROM lifecycle.tables t
JOIN pg_inherits i ON i.inhparent = t.relation
JOIN pg_class c ON c.oid = i.inhrelid
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN taken_over ON taken_over.relation = c.oid
LEFT JOIN counted ON counted.relation = c.oid
WHERE t.id = ANY ({ids})
ON CONFLICT DO NOTHING
