-- An attached partition is found by its name, or else learned again by its bound. With neither it is gone, and gets
-- an OID that nothing has. A table that is not attached, and that only its name identifies, may be another one. So
-- it is kept for good, or forgotten if it was half made.
-- A dump numbers the columns anew, so the numbers that were noted say nothing here.
SELECT p.table_id,
       coalesce(link.relation::oid, named.oid, (4294967296 - row_number() OVER (ORDER BY p.table_id, p.relation))::oid)
           AS relation,
       p.schema, p.name, p.bound,
       CASE WHEN link.relation IS NULL AND named.oid IS NOT NULL AND p.state = 'detached' THEN 'kept' ELSE p.state END
           AS state,
       p.since, p.unchecked, p.late, NULL::text AS columns, NULL::text AS contents, p.table_bytes,
       p.after_create_due, p.before_expire_due, (p.processed::jsonb - 'relation')::text AS processed
FROM lifecycle.partitions p
LEFT JOIN {links} link ON link.stored = p.relation AND (p.state <> 'attached' OR p.processed IS NOT NULL)
LEFT JOIN LATERAL (
    SELECT oid FROM pg_class
    WHERE relname = p.name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = p.schema) OFFSET 0
) named ON true
WHERE CASE WHEN link.relation IS NOT NULL THEN true
           WHEN p.state IN ('loading', 'building') THEN false
           WHEN named.oid IS NOT NULL THEN true
           ELSE NOT EXISTS (
               SELECT FROM lifecycle.tables t
               LEFT JOIN {links} parent ON parent.stored = t.relation
               JOIN pg_inherits i ON i.inhparent = coalesce(parent.relation::oid, (
                   SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                   WHERE relname = (parse_ident(t.name))[2]::name AND nspname = (parse_ident(t.name))[1]::name))
               JOIN pg_class c ON c.oid = i.inhrelid
               WHERE t.id = p.table_id AND pg_get_expr(c.relpartbound, 0) = p.bound) END
