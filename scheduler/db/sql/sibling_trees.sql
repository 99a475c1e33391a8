-- Each given partition and all below it, and whether each has anything that its table did not give it. No table is locked.
WITH RECURSIVE tree (subject, sibling, oid, parent) AS (
    SELECT subject, sibling, sibling, 0::oid FROM unnest({tables}, {siblings}) wanted (subject, sibling)
    UNION ALL
    SELECT subject, sibling, inhrelid, tree.oid
    FROM tree, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = tree.oid OFFSET 0) below
)
SELECT subject, sibling, tree.oid, parent, c.relname AS name, pg_get_expr(c.relpartbound, 0) AS bound,
       c.relkind = 'p' OR c.reloptions IS NOT NULL
       OR (SELECT reloptions IS NOT NULL FROM pg_class WHERE oid = c.reltoastrelid) IS TRUE
       OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid
                  AND NOT (SELECT relispartition FROM pg_class WHERE oid = indexrelid) OFFSET 0)
       OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('c', 'f') AND coninhcount = 0 OFFSET 0)
       OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgparentid = 0 AND NOT tgisinternal OFFSET 0)
       OR EXISTS (SELECT FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND attnotnull AND NOT (
                      SELECT attnotnull FROM pg_attribute WHERE attrelid = subject AND attname = a.attname) OFFSET 0)
           AS has_own
FROM tree, LATERAL (SELECT * FROM pg_class WHERE oid = tree.oid OFFSET 0) c
