-- Those of the given relations that take up space for rows, there or below. Of one that is locked, that is not known.
WITH RECURSIVE tree (root, oid) AS (
    SELECT oid, oid FROM unnest({relations}) oid
    UNION ALL
    SELECT root, inhrelid FROM tree, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = tree.oid OFFSET 0) below
)
SELECT coalesce(array_agg(root) FILTER (WHERE stored), ARRAY[]::oid[]),
       coalesce(array_agg(root) FILTER (WHERE stored IS NULL), ARRAY[]::oid[])
FROM (SELECT root, CASE WHEN oid NOT IN (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation > 0)
                        THEN coalesce(pg_relation_size(oid) > 0, false) END FROM tree OFFSET 0) each (root, stored)
