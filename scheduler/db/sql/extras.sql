-- What a partition has of its own, and a columnar copy would lose.
SELECT format('the %s index %I', amname, x.relname)
FROM pg_index JOIN pg_class x ON x.oid = indexrelid JOIN pg_am am ON am.oid = x.relam
WHERE indrelid = {partition} AND amname NOT IN ('btree', 'hash')
UNION ALL
SELECT format('the foreign key %I', conname) FROM pg_constraint
WHERE {partition} IN (conrelid, confrelid) AND contype = 'f'
UNION ALL
SELECT format('the trigger %I', tgname) FROM pg_trigger WHERE tgrelid = {partition} AND NOT tgisinternal
UNION ALL
SELECT format('the row security policy %I', polname) FROM pg_policy WHERE polrelid = {partition}
UNION ALL
SELECT 'a publication' FROM pg_publication_rel WHERE prrelid = {partition}
UNION ALL
SELECT DISTINCT pg_describe_object(classid, objid, 0) FROM pg_depend
WHERE refobjid = {partition} AND refclassid = 'pg_class'::regclass AND classid = 'pg_rewrite'::regclass
