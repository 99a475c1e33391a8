-- A table with no link is found by its name.
SELECT c.oid AS relation, t.schema, t.name, (t.processed::jsonb - 'relation')::text AS processed
FROM lifecycle.tallies t
LEFT JOIN {links} link ON link.stored = t.relation
JOIN pg_class c ON c.oid = coalesce(link.relation::oid, (
    SELECT oid FROM pg_class
    WHERE relname = t.name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = t.schema)))
