-- The table that each unreleased hold is on. Once its OID is gone, that is the table with the name it last had.
SELECT h.id, h.relation AS stored, coalesce(own.oid, namesake.oid, h.relation) AS relation,
       coalesce(own.name, last.name) AS last_name
FROM {holds} h
CROSS JOIN LATERAL (SELECT coalesce(h.last_name, parse_ident(h.table_name))) last (name)
LEFT JOIN LATERAL (
    SELECT c.oid, ARRAY[nspname, relname]::text[] FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = h.relation AND relkind IN ('r', 'p') OFFSET 0
) own (oid, name) ON true
LEFT JOIN LATERAL (
    SELECT oid FROM pg_class
    WHERE relname = last.name[2]::name AND relkind IN ('r', 'p')
      AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = last.name[1]::name) OFFSET 0
) namesake ON true
WHERE h.released_at IS NULL
