-- What a plain table has that cannot carry over to a partitioned one, each with its remedy.
WITH t AS (SELECT * FROM pg_class WHERE oid = {table}),
key AS (SELECT * FROM pg_attribute WHERE attrelid = {table} AND attname = {column})
SELECT 'it is unlogged. Run ALTER TABLE ... SET LOGGED first' FROM t WHERE relpersistence = 'u'
UNION ALL
SELECT 'it is a typed table. Run ALTER TABLE ... NOT OF first' FROM t WHERE reloftype <> 0
UNION ALL
SELECT format('%I is a generated column, which cannot be a partition key. Choose another', attname)
FROM key WHERE attgenerated <> ''
UNION ALL
SELECT format('%s inherits from %s. Run ALTER TABLE ... NO INHERIT first', inhrelid::regclass, inhparent::regclass)
FROM pg_inherits WHERE {table} IN (inhrelid, inhparent)
UNION ALL
SELECT CASE WHEN confrelid = {table} THEN format(
                'the foreign key %I of %s refers to it. The SQL that convert prints drops that, and adds it again afterwards',
                conname, conrelid::regclass)
            WHEN contype = 'x' THEN format('the exclusion constraint %I cannot span partitions. Drop it', conname)
            WHEN temporal THEN format(
                'the key %I is WITHOUT OVERLAPS, and its index would be built anew while the table is locked. Drop it. '
                'It can be added again afterwards if %I is among its other columns', conname, {column})
            WHEN unchecked THEN format('the constraint %I is NOT VALID. Validate or drop it', conname)
            ELSE format('the constraint %I is NO INHERIT. Add it again without that', conname) END
-- PostgreSQL 18 brought conperiod and conenforced. What is NOT ENFORCED is never valid, and carries over.
FROM pg_constraint k, LATERAL (
    SELECT contype IN ('p', 'u') AND to_jsonb(k) @> '{{"conperiod": true}}',
           NOT convalidated AND NOT to_jsonb(k) @> '{{"conenforced": false}}') facts (temporal, unchecked)
WHERE k.oid = ANY ({referring}) AND confrelid = {table} AND conparentid = 0 OR conrelid = {table} AND NOT starts_with(conname, 'lifecycle_fence_')
    AND (contype = 'x' OR temporal OR unchecked OR contype IN ('c', 'n') AND connoinherit)
UNION ALL
-- A query may show columns that it does not group by, as long as it groups by the whole primary key.
SELECT DISTINCT format('%s groups by the primary key, which is to gain %I. Add to its GROUP BY every column of the table '
                       'that it uses outside an aggregate',
    coalesce((SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite
              WHERE d.classid = 'pg_rewrite'::regclass AND oid = d.objid AND rulename = '_RETURN'),
             pg_describe_object(d.classid, d.objid, 0)), key.attname)
FROM key, pg_constraint k JOIN pg_depend d ON d.refclassid = 'pg_constraint'::regclass AND d.refobjid = k.oid
WHERE k.conrelid = {table} AND k.contype = 'p' AND key.attnum <> ALL (k.conkey) AND d.deptype = 'n'
UNION ALL
SELECT format('the index %s is invalid. Rebuild or drop it', indexrelid::regclass)
FROM pg_index JOIN pg_class x ON x.oid = indexrelid
WHERE indrelid = {table} AND NOT indisvalid AND NOT starts_with(x.relname, 'lifecycle_key_')
UNION ALL
SELECT format('the row trigger %I has a transition table, which partitions cannot. Make it FOR EACH STATEMENT', tgname)
FROM pg_trigger WHERE tgrelid = {table} AND tgtype & 1 = 1 AND coalesce(tgoldtable, tgnewtable) IS NOT NULL
UNION ALL
-- Nothing shows for sure what a trigger does.
SELECT format('the BEFORE INSERT trigger %I may set %I after the row is routed, and then inserts would fail. '
              'Use a column default. If you know that it never does, drop it and create it again afterwards',
              tgname, key.attname)
FROM key, pg_trigger WHERE tgrelid = {table} AND tgtype & 7 = 7 AND tgenabled <> 'D'
UNION ALL
SELECT format('the subscription %I writes to it. Convert it while that is dropped', subname)
FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid WHERE srrelid = {table}
UNION ALL
SELECT CASE WHEN pg_has_role(p.pubowner, 'USAGE')
            THEN format('the publication %I has other partitioned tables. Set its publish_via_partition_root first', p.pubname)
            ELSE format('the publication %I belongs to %s. Convert as a member of that role', p.pubname, p.pubowner::regrole) END
FROM t JOIN pg_namespace n ON n.oid = t.relnamespace
JOIN pg_publication_tables listed ON (listed.schemaname, listed.tablename) = (n.nspname, t.relname)
JOIN pg_publication p USING (pubname)
WHERE NOT pg_has_role(p.pubowner, 'USAGE')
          AND (NOT p.pubviaroot OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = t.oid))
   OR NOT p.pubviaroot AND EXISTS (
          SELECT FROM pg_publication_tables other
          JOIN pg_class c ON c.relname = other.tablename AND c.relispartition
          JOIN pg_namespace cn ON cn.oid = c.relnamespace AND cn.nspname = other.schemaname
          WHERE other.pubname = p.pubname)
UNION ALL
SELECT DISTINCT format('%s %s. %s',
    CASE WHEN r.rulename = '_RETURN' THEN pg_describe_object('pg_class'::regclass, v.oid, 0)
         ELSE pg_describe_object(d.classid, d.objid, d.objsubid) END,
    CASE WHEN v.relkind = 'v' AND r.rulename = '_RETURN' AND NOT pg_has_role(v.relowner, 'USAGE')
         THEN 'belongs to another role' ELSE 'would stay tied to the first partition' END,
    CASE WHEN v.relkind = 'm' THEN 'The SQL that convert prints drops it, and creates it again afterwards'
         ELSE 'Drop it, and create it again afterwards' END)
FROM t JOIN pg_type row_type ON row_type.oid = t.reltype
JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = t.oid
                 OR d.refclassid = 'pg_type'::regclass AND d.refobjid IN (row_type.oid, row_type.typarray)
LEFT JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
LEFT JOIN pg_class v ON v.oid = r.ev_class
WHERE CASE WHEN d.deptype = 'i' THEN false
           WHEN d.refclassid = 'pg_type'::regclass THEN true
           WHEN r.oid IS NOT NULL THEN NOT (v.relkind = 'v' AND r.rulename = '_RETURN' AND pg_has_role(v.relowner, 'USAGE'))
           WHEN d.classid = 'pg_policy'::regclass THEN (SELECT polrelid FROM pg_policy WHERE oid = d.objid) <> t.oid
           ELSE d.classid = 'pg_proc'::regclass END
UNION ALL
SELECT DISTINCT format('its security labels for %I would stay with the first partition. '
                       'Remove them, and put them on again afterwards', provider)
FROM pg_seclabel WHERE classoid = 'pg_class'::regclass AND objoid = {table}
UNION ALL
SELECT DISTINCT format('it belongs to the extension %I. Leave it to that', extname)
FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
WHERE classid = 'pg_class'::regclass AND objid = {table} AND deptype = 'e'
