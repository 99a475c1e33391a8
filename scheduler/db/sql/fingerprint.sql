-- A digest of all that a step may rely on about the relation `c`. It takes no lock, and leaves out what is ours.
-- The planner reads it with this expression, and lifecycle.fingerprint with the same.
encode(sha256(convert_to(ROW(
    c.relkind, c.relowner, c.relacl, c.relpersistence, c.relam, c.reltablespace, c.reloptions, c.relreplident,
    c.relrowsecurity, c.relforcerowsecurity,
    (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = c.oid),
    ARRAY(SELECT ROW(attnum, attname, atttypid, atttypmod, attcollation, attnotnull, attidentity, attgenerated, attacl)
          FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
    ARRAY(SELECT ROW(oid, tgname, tgenabled, tgtype, tgfoid, encode(tgargs, 'hex'), tgattr, tgqual) FROM pg_trigger
          WHERE tgrelid = c.oid AND NOT starts_with(tgname, 'lifecycle_fence_')
            AND (tgconstraint = 0 OR (SELECT contype FROM pg_constraint WHERE oid = tgconstraint) = 't') ORDER BY tgname),
    ARRAY(SELECT ROW(indexrelid, indisvalid, indisreplident, named.relname)
          FROM pg_index, LATERAL (SELECT relname FROM pg_class WHERE oid = indexrelid OFFSET 0) named
          WHERE indrelid = c.oid AND NOT starts_with(named.relname, 'lifecycle_key_') ORDER BY indexrelid::bigint),
    -- Whatever depends on it: keys in and out, checks, defaults, rules, views, policies, statistics, sequences and
    -- publications. Replacing one writes its dependencies anew, and so changes their xmin.
    ARRAY(SELECT ROW(d.classid, d.objid, d.refobjsubid, d.xmin, more.facts)::text
          FROM pg_depend d, LATERAL (SELECT CASE d.classid
              WHEN 'pg_constraint'::regclass THEN (
                  SELECT ROW(conname, convalidated, condeferrable, condeferred)::text FROM pg_constraint
                  WHERE oid = d.objid AND conparentid = 0 AND NOT starts_with(conname, 'lifecycle_'))
              WHEN 'pg_rewrite'::regclass THEN (
                  SELECT ROW(ev_enabled, (SELECT ROW(relname, relowner, reloptions) FROM pg_class WHERE oid = ev_class))::text
                  FROM pg_rewrite WHERE oid = d.objid)
              WHEN 'pg_class'::regclass THEN (
                  SELECT ROW(xmin, (SELECT ROW(relname, relacl) FROM pg_class WHERE oid = seqrelid))::text
                  FROM pg_sequence WHERE seqrelid = d.objid)
              ELSE '' END OFFSET 0) more (facts)
          WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid AND d.classid <> 'pg_trigger'::regclass
            AND (d.classid <> 'pg_class'::regclass OR d.refobjsubid > 0) AND more.facts IS NOT NULL
          ORDER BY d.classid, d.objid, d.refobjsubid, d.deptype),
    ARRAY(SELECT xmin::text FROM pg_description WHERE objoid = c.oid AND classoid = 'pg_class'::regclass ORDER BY objsubid),
    ARRAY(SELECT ROW(defaclrole, defaclnamespace, defaclacl) FROM pg_default_acl
          WHERE defaclobjtype = 'r' AND defaclnamespace IN (0, c.relnamespace) ORDER BY oid),
    ARRAY(SELECT p::text FROM pg_publication p ORDER BY p.oid),
    ARRAY(SELECT objid FROM pg_depend WHERE classid = to_regclass('pg_catalog.pg_publication_namespace') ORDER BY objid)
)::text, 'UTF8')), 'hex')
