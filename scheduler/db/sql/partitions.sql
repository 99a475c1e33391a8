-- Given 0 in place of the OID, pg_get_expr takes no lock on the partition.
WITH RECURSIVE has_foreign (oid) AS (
    SELECT ftrelid FROM pg_foreign_table
    UNION
    SELECT inhparent FROM pg_inherits JOIN has_foreign ON inhrelid = has_foreign.oid
)
SELECT i.inhparent, c.oid, (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace), c.relname,
       pg_get_expr(c.relpartbound, 0),
       CASE WHEN c.relkind <> 'r' THEN
                CASE WHEN c.oid IN (SELECT oid FROM has_foreign) THEN 'foreign' ELSE 'partitioned' END
            WHEN c.relam = (SELECT oid FROM pg_am WHERE amname = 'columnar') THEN 'columnar'
            ELSE 'plain' END,
       i.inhdetachpending
FROM pg_inherits i,
     LATERAL (SELECT oid, relnamespace, relname, relpartbound, relkind, relam FROM pg_class WHERE oid = inhrelid OFFSET 0) c
WHERE i.inhparent = ANY ({parents})
