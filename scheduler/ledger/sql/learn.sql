-- A parent that was swapped out is no longer answerable for the partitions that its successor took over.
WITH attached AS MATERIALIZED (
    SELECT t.id, t.name, inhrelid
    FROM lifecycle.tables t, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = t.relation OFFSET 0) i
    WHERE t.id = ANY ({ids})
), elsewhere AS MATERIALIZED (
    SELECT p.* FROM attached a,
         LATERAL (SELECT * FROM lifecycle.partitions WHERE relation = a.inhrelid OFFSET 0) p
    WHERE p.table_id <> a.id AND p.state = 'attached' AND (SELECT name FROM lifecycle.tables WHERE id = p.table_id) = a.name
), taken_over AS (
    DELETE FROM lifecycle.partitions
    WHERE relation = ANY (ARRAY(SELECT relation FROM elsewhere)) AND state = 'attached'
      AND ((table_id, relation) IN (SELECT table_id, relation FROM elsewhere)) IS TRUE
)
INSERT INTO lifecycle.partitions (table_id, relation, schema, name, bound, after_create_due, processed)
SELECT a.id, c.oid, (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace), c.relname,
       pg_get_expr(c.relpartbound, 0), c.oid IN (SELECT relation FROM elsewhere WHERE after_create_due),
       greatest((SELECT max(processed) FROM (SELECT processed FROM lifecycle.partitions WHERE relation = c.oid OFFSET 0) p),
                (SELECT processed FROM lifecycle.tallies WHERE relation = c.oid))
FROM attached a, LATERAL (SELECT * FROM pg_class WHERE oid = a.inhrelid OFFSET 0) c
ON CONFLICT DO NOTHING
