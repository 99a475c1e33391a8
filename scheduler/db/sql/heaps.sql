-- Those of the given relations that take up space for rows, there or below. One that is locked is taken to.
WITH RECURSIVE tree (root, oid) AS (
    SELECT oid, oid FROM unnest({relations}) oid
    UNION ALL
    SELECT root, inhrelid FROM tree, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = tree.oid OFFSET 0) below
)
SELECT ARRAY(
    SELECT root FROM tree
    WHERE CASE WHEN oid IN (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation > 0) THEN true
               ELSE pg_relation_size(oid) > 0 END)
