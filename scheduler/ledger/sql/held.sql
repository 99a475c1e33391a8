-- The table that each unreleased hold is on. Once its OID is gone, that is the table with the name it last had.
-- `names` and `parts` only grow, so that no rename, swap or move of a partition takes rows out from under a hold.
-- A part may be at any depth. It is also known by its name, for when it is rebuilt. One that is gone stays while the ledger lists it.
SELECT h.id, h.relation AS stored, held.relation, held.last_name,
       ARRAY(SELECT unnest(h.names) UNION SELECT format('%I.%I', held.last_name[1], held.last_name[2]) ORDER BY 1) AS names,
       ARRAY(SELECT unnest(present.parts)
             UNION (SELECT unnest(h.parts) INTERSECT SELECT unnest(listed.parts)) ORDER BY 1) AS parts,
       present.names AS part_names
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
CROSS JOIN LATERAL (
    WITH RECURSIVE below (oid) AS (
        SELECT held.relation
        UNION ALL
        SELECT inhrelid FROM below, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = below.oid OFFSET 0) i)
    SELECT array_agg(oid) FROM below
) family (members)
CROSS JOIN LATERAL (
    SELECT array_agg(p.relation)
    FROM (SELECT ARRAY(SELECT id FROM {tables} t WHERE t.relation = ANY (family.members)),
                 ARRAY(SELECT id FROM {tables} t WHERE t.name = h.table_name) OFFSET 0) ids (of_family, of_name),
         LATERAL (SELECT * FROM {partitions} p WHERE table_id = ANY (of_family || of_name) OFFSET 0) p
    WHERE p.table_id = ANY (of_family) OR p.state <> 'attached'
) listed (parts)
CROSS JOIN LATERAL (
    SELECT array_agg(c.oid), array_agg(format('%I.%I', c.nspname, c.relname) ORDER BY c.oid)
    FROM (SELECT unnest(h.parts || listed.parts)
          UNION SELECT unnest(array_remove(family.members, held.relation))
          UNION SELECT (SELECT oid FROM pg_class WHERE relname = name[2]::name
                        AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = name[1]::name))
                FROM unnest(h.part_names) written, parse_ident(written) name) ever (part),
         LATERAL (SELECT oid, relname, (SELECT nspname FROM pg_namespace WHERE oid = relnamespace)
                  FROM pg_class WHERE oid = part OFFSET 0) c
) present (parts, names)
WHERE h.released_at IS NULL
