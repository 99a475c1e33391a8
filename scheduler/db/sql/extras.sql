-- What a partition has of its own, and a copy would lose. The first column is true of what only a columnar one would.
SELECT true, format('the %s index %I', amname, x.relname)
FROM pg_index JOIN pg_class x ON x.oid = indexrelid JOIN pg_am am ON am.oid = x.relam
WHERE indrelid = {partition} AND amname NOT IN ('btree', 'hash')
UNION ALL
SELECT true, format('the foreign key %I', conname) FROM pg_constraint WHERE conrelid = {partition} AND contype = 'f'
UNION ALL
SELECT true, format('the trigger %I', tgname) FROM pg_trigger
WHERE tgrelid = {partition} AND NOT tgisinternal AND NOT starts_with(tgname, 'lifecycle_')
UNION ALL
SELECT false, format('the foreign key %I', conname) FROM pg_constraint
WHERE oid = ANY ({referring}) AND confrelid = {partition} AND contype = 'f' AND conparentid = 0
UNION ALL
-- Without a grant on the partition itself, only its owner could meet the policy, and only if it is forced.
SELECT false, format('the row security policy %I', polname) FROM pg_policy
WHERE polrelid = {partition} AND (SELECT relforcerowsecurity FROM pg_class WHERE oid = polrelid) OR polrelid = {partition} AND EXISTS (
    SELECT FROM pg_class c, LATERAL (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid) granted (acl),
                aclexplode(acl) a WHERE c.oid = polrelid AND a.grantee <> c.relowner)
UNION ALL
SELECT false, format('the trigger %I switched on or off as it is here', tgname) FROM pg_trigger t
WHERE tgrelid = {partition} AND tgconstrrelid = 0 AND NOT starts_with(tgname, 'lifecycle_')
  AND tgenabled <> coalesce((SELECT tgenabled FROM pg_trigger WHERE oid = t.tgparentid), 'O')
UNION ALL
SELECT false, format('the constraint %I as NOT VALID', conname) FROM pg_constraint k
WHERE conrelid = {partition} AND NOT convalidated AND NOT starts_with(conname, 'lifecycle_')
  AND NOT to_jsonb(k) @> '{{"conenforced": false}}'
UNION ALL
SELECT false, 'a publication' FROM pg_publication_rel WHERE prrelid = {partition}
UNION ALL
SELECT false, 'its security label' FROM pg_seclabel WHERE classoid = 'pg_class'::regclass AND objoid = {partition}
UNION ALL
SELECT DISTINCT false, pg_describe_object(classid, objid, 0) FROM pg_depend
WHERE refobjid = {partition} AND refclassid = 'pg_class'::regclass
  AND (classid IN ('pg_rewrite'::regclass, 'pg_statistic_ext'::regclass, 'pg_proc'::regclass)
       OR classid = 'pg_class'::regclass AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = objid))
