-- A table that has been detached has no bound in the catalog any more, so the planned one is kept.
INSERT INTO lifecycle.partitions AS p (table_id, relation, schema, name, bound, state, since)
SELECT {id}, c.oid, e.schema, e.name, coalesce(pg_get_expr(c.relpartbound, 0), e.bound), {state}, clock_timestamp()
FROM json_to_recordset({partitions}) e (schema name, name name, bound text)
CROSS JOIN LATERAL (
    SELECT oid, relpartbound FROM pg_class WHERE oid = to_regclass(format('%I.%I', e.schema, e.name)) OFFSET 0
) c
ON CONFLICT (table_id, relation) DO UPDATE
SET schema = excluded.schema, name = excluded.name, bound = excluded.bound, state = excluded.state,
    since = excluded.since
