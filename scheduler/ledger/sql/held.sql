-- The table that each unreleased hold is on. Once its OID is gone, that is the table with the name it last had.
-- `names` and `parts` only grow, so that no rename, swap or move of a partition takes rows out from under a hold.
SELECT h.id, h.relation AS stored, held.relation, held.last_name,
       ARRAY(SELECT unnest(h.names) UNION SELECT format('%I.%I', held.last_name[1], held.last_name[2]) ORDER BY 1) AS names,
       ARRAY(SELECT part FROM (
                 SELECT unnest(h.parts)
                 UNION SELECT inhrelid FROM pg_inherits WHERE inhparent = held.relation
                 UNION SELECT p.relation FROM {tables} t JOIN {partitions} p ON p.table_id = t.id
                       WHERE t.relation = held.relation OR t.name = h.table_name) ever (part)
             WHERE EXISTS (SELECT FROM pg_class WHERE oid = part OFFSET 0) ORDER BY 1) AS parts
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
CROSS JOIN LATERAL (
    SELECT coalesce(own.oid, namesake.oid, h.relation), coalesce(own.name, last.name)
) held (relation, last_name)
WHERE h.released_at IS NULL
