-- A table that is not attached has no bound in the catalog, so the planned one is kept.
INSERT INTO lifecycle.partitions AS p
    (table_id, relation, schema, name, bound, state, since, unchecked, late, columns, table_bytes, after_create_due,
     before_expire_due, contents, processed)
SELECT {id}, c.oid, e.schema, e.name, coalesce(pg_catalog.pg_get_expr(c.relpartbound, 0), e.bound), e.state,
       pg_catalog.clock_timestamp(), e.unchecked, e.late, e.columns, e.table_bytes, e.after_create_due,
       e.before_expire_due, nullif(pg_catalog.current_setting('lifecycle.contents', true), ''),
       lifecycle.tally_for(c.oid, nullif(pg_catalog.current_setting('lifecycle.processed', true), '')::jsonb)::text
FROM pg_catalog.json_to_recordset({partitions}::json)
    e (relation regclass, schema name, name name, bound text, state text, unchecked boolean, late boolean,
       columns text, table_bytes bigint, after_create_due boolean, before_expire_due boolean)
CROSS JOIN LATERAL (SELECT oid, relpartbound FROM pg_catalog.pg_class WHERE oid = e.relation::oid OFFSET 0) c
ON CONFLICT (table_id, relation) DO UPDATE
SET (schema, name, bound, state, since, unchecked, columns, table_bytes, contents) = (
    excluded.schema, excluded.name, excluded.bound, excluded.state, excluded.since, excluded.unchecked,
    excluded.columns, excluded.table_bytes, excluded.contents),
    after_create_due = p.after_create_due OR excluded.after_create_due,
    before_expire_due = excluded.before_expire_due,
    processed = coalesce(p.processed, excluded.processed)
