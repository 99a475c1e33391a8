-- The tables that each partition, any below it or a copy of it refers to by a foreign key that does not come from its parent.
WITH RECURSIVE tree (root, oid) AS (
    SELECT oid, oid FROM unnest({partitions}) oid
    UNION ALL
    SELECT source, (SELECT oid FROM pg_class
                    WHERE relname = name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema))
    FROM unnest({sources}, {schemas}::name[], {names}::name[]) copies (source, schema, name)
    UNION ALL
    SELECT root, inhrelid FROM tree, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = tree.oid OFFSET 0) below
)
SELECT DISTINCT root, target.oid, (SELECT nspname FROM pg_namespace WHERE oid = target.relnamespace), target.relname
FROM tree,
     LATERAL (SELECT confrelid FROM pg_constraint WHERE conrelid = tree.oid AND contype = 'f' AND conparentid = 0 OFFSET 0) k,
     LATERAL (SELECT * FROM pg_class WHERE oid = k.confrelid OFFSET 0) target
ORDER BY 1, 2
