-- Every partitioned table, and whatever else has one of the given names. No table is locked.
-- Statistics on the catalog are often stale, and a join planned from them can take minutes. So here and in
-- the other catalog queries, OFFSET 0 pins a join as one index lookup for each row.
WITH RECURSIVE looked_up AS (
    SELECT (SELECT oid FROM pg_class
            WHERE relname = name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema)) AS oid, place
    FROM unnest({schemas}::name[], {names}::name[]) WITH ORDINALITY wanted (schema, name, place)
), named AS (
    SELECT oid FROM looked_up WHERE place <= {count}
), upwards AS (
    SELECT oid FROM named WHERE {family}
    UNION
    SELECT inhparent FROM upwards, LATERAL (SELECT inhparent FROM pg_inherits WHERE inhrelid = upwards.oid OFFSET 0) i
), downwards AS (
    SELECT oid FROM named WHERE {family}
    UNION
    SELECT inhrelid FROM downwards, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = downwards.oid OFFSET 0) i
    WHERE EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = inhrelid OFFSET 0)
       OR inhrelid IN (SELECT oid FROM looked_up)
), chosen AS (
    SELECT partrelid AS oid FROM pg_partitioned_table WHERE NOT {only}
    UNION SELECT oid FROM named UNION SELECT oid FROM upwards UNION SELECT oid FROM downwards
)
SELECT c.oid, (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace) AS schema, c.relname AS name, {kind} AS kind,
       p.partstrat AS strategy, coalesce(p.partnatts, 0) AS key_columns, a.attname AS column,
       (WITH RECURSIVE base (oid, name) AS (
            SELECT coalesce(a.atttypid, (SELECT opcintype FROM pg_opclass WHERE oid = p.partclass[0])), NULL::name
            UNION ALL
            SELECT t.* FROM base, LATERAL (SELECT typbasetype, typname FROM pg_type WHERE oid = base.oid OFFSET 0) t)
        SELECT name FROM base WHERE oid = 0) AS column_type,
       format_type(a.atttypid, a.atttypmod) AS declared_type,
       pg_get_userbyid(c.relowner) AS owner, pg_has_role(c.relowner, 'USAGE') AS owned,
       CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN current_user ELSE pg_get_userbyid(coalesce((
           SELECT ledger.relowner FROM pg_class ledger
           WHERE ledger.relname = 'migrations' AND pg_has_role(ledger.relowner, c.relowner, 'USAGE')
             AND ledger.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'lifecycle')
       ), c.relowner)) END AS maintainer,
       c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid OFFSET 0) AS has_heirs,
       indexes.count AS indexes, indexes.cost AS index_cost,
       CASE WHEN p.partdefid <> 0 THEN (
           SELECT json_build_object(
               'oid', c.oid::bigint, 'kind', {kind},
               'name', ARRAY[(SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace), c.relname],
               'readable', has_schema_privilege(c.relnamespace, 'USAGE')
                           AND coalesce(has_column_privilege(c.oid, a.attname, 'SELECT'), has_table_privilege(c.oid, 'SELECT')))
           FROM pg_class c WHERE c.oid = p.partdefid) END AS default,
       ({foreign_keys}) AS foreign_keys,
       CASE WHEN c.relispartition THEN (
           SELECT json_agg(json_build_object(
                      'oid', line.oid::bigint, 'strategy', partstrat,
                      'name', ARRAY[(SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname],
                      'time_column', (
                          SELECT coalesce((SELECT attname::text FROM pg_attribute
                                           WHERE attrelid = line.oid AND attnum = partattrs[0]), line.oid::text)
                          FROM pg_opclass o JOIN pg_type t ON t.oid = opcintype
                          WHERE o.oid = partclass[0] AND t.typcategory = 'D'))
                  ORDER BY depth)
           FROM unnest(above.oids) WITH ORDINALITY line (oid, depth),
                LATERAL (SELECT relnamespace, relname FROM pg_class WHERE oid = line.oid OFFSET 0) named,
                LATERAL (SELECT * FROM pg_partitioned_table WHERE partrelid = line.oid OFFSET 0) keyed) END AS ancestors
FROM chosen
CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = chosen.oid AND relpersistence <> 't' OFFSET 0) c
CROSS JOIN LATERAL (
    SELECT CASE WHEN c.relispartition THEN ARRAY(
        WITH RECURSIVE line (oid, depth) AS (
            SELECT c.oid, 0
            UNION ALL
            SELECT inhparent, depth + 1
            FROM line, LATERAL (SELECT inhparent FROM pg_inherits WHERE inhrelid = line.oid OFFSET 0) i)
        SELECT oid FROM line WHERE depth > 0 ORDER BY depth) END
    OFFSET 0
) above (oids)
LEFT JOIN LATERAL (SELECT * FROM pg_partitioned_table WHERE partrelid = c.oid OFFSET 0) p ON true
LEFT JOIN LATERAL (
    SELECT * FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND coalesce(attnum = p.partattrs[0], attname = {column}::name) OFFSET 0
) a ON true
CROSS JOIN LATERAL (
    SELECT count(*), coalesce(sum((
        SELECT CASE amname WHEN 'btree' THEN 1 WHEN 'brin' THEN 0 ELSE 6 END FROM pg_am
        WHERE oid = (SELECT relam FROM pg_class WHERE oid = indexrelid))), 0)
    FROM pg_index WHERE indrelid = c.oid
) indexes (count, cost)
ORDER BY schema, c.relname
