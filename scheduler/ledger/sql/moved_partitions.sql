-- An attached partition is found by its name, or else learned again. A table that is not attached, and that only
-- its name identifies, may be another one. So it is kept for good, or forgotten if it was half made.
-- A dump numbers the columns anew, so the
-- numbers that were noted say nothing here.
SELECT p.table_id, coalesce(link.relation::oid, named.oid) AS relation, p.schema, p.name, p.bound,
       CASE WHEN link.relation IS NULL AND p.state NOT IN ('attached', 'displaced') THEN 'kept' ELSE p.state END AS state,
       p.since, p.unchecked, NULL::text AS columns, NULL::text AS contents
FROM lifecycle.partitions p
LEFT JOIN {links} link ON link.stored = p.relation AND p.state <> 'attached'
LEFT JOIN LATERAL (
    SELECT oid FROM pg_class
    WHERE relname = p.name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = p.schema) OFFSET 0
) named ON true
WHERE link.relation IS NOT NULL OR named.oid IS NOT NULL AND p.state NOT IN ('loading', 'building')
