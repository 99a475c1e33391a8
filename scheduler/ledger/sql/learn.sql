INSERT INTO lifecycle.partitions (table_id, relation, schema, name, bound)
SELECT t.id, c.oid, n.nspname, c.relname, pg_get_expr(c.relpartbound, 0)
FROM lifecycle.tables t
JOIN pg_inherits i ON i.inhparent = t.relation
JOIN pg_class c ON c.oid = i.inhrelid
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE t.id = ANY ({ids})
ON CONFLICT DO NOTHING
