SELECT c.oid,
       (SELECT spcname FROM pg_tablespace WHERE oid = c.reltablespace),
       (SELECT amname FROM pg_am WHERE oid = c.relam),
       c.relowner <> (SELECT oid FROM pg_roles WHERE rolname = current_user),
       c.relrowsecurity, c.relforcerowsecurity,
       -- ALTER TABLE on the parent does not reach its partitions, so people often set this on those alone.
       CASE WHEN c.relreplident <> 'd' THEN c.relreplident ELSE coalesce(sibling.relreplident, 'd') END,
       coalesce(
           (SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = c.oid AND indisreplident),
           (SELECT inhparent::regclass::text FROM pg_index JOIN pg_inherits ON inhrelid = indexrelid
            WHERE indrelid = sibling.oid AND indisreplident)),
       ARRAY(SELECT attname FROM pg_attribute
             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum),
       -- What default privileges would grant on a new table, beyond what the parent grants.
       ARRAY(SELECT DISTINCT format('REVOKE %s%s ON %%s FROM %s', CASE WHEN has.it THEN 'GRANT OPTION FOR ' END,
                                    a.privilege_type, CASE a.grantee WHEN 0 THEN 'PUBLIC'
                                                      ELSE replace(a.grantee::regrole::text, '%', '%%') END)
             FROM pg_default_acl d, aclexplode(d.defaclacl) a,
                  LATERAL (SELECT has_table_privilege(a.grantee, c.oid, a.privilege_type)) has (it)
             WHERE d.defaclobjtype = 'r' AND d.defaclnamespace IN (0, c.relnamespace)
               AND d.defaclrole = (SELECT oid FROM pg_roles WHERE rolname = current_user)
               AND a.grantee <> d.defaclrole
               AND (NOT has.it OR a.is_grantable AND a.grantee <> 0
                    AND NOT has_table_privilege(a.grantee, c.oid, a.privilege_type || ' WITH GRANT OPTION'))),
       (SELECT coalesce(json_agg(json_build_array(tgname, tgenabled)), '[]') FROM pg_trigger
        WHERE tgrelid = c.oid AND tgtype & 5 = 5 AND tgenabled <> 'D' AND NOT tgisinternal),
       (SELECT coalesce(json_agg(json_build_array(tgname, tgenabled)), '[]') FROM pg_trigger
        WHERE tgrelid = source.oid AND tgtype & 8 = 8 AND tgenabled <> 'D' AND (tgconstraint = 0 OR NOT tgisinternal)),
       EXISTS (SELECT FROM pg_publication)
           AND EXISTS (SELECT FROM pg_publication_tables t JOIN pg_namespace n ON n.nspname = t.schemaname
                       WHERE (n.oid, t.tablename) IN ((c.relnamespace, c.relname), (source.relnamespace, source.relname))),
       source.relreplident = 'n' OR source.relreplident = 'd'
           AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = source.oid AND indisprimary),
       source.relfilenode,
       ARRAY(SELECT conname FROM pg_constraint WHERE conrelid = source.oid AND starts_with(conname, 'lifecycle_fence_')),
       (SELECT coalesce(json_agg(ARRAY(SELECT attname FROM pg_attribute
                                       WHERE attrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1]))), '[]')
        FROM pg_index WHERE indrelid = c.oid AND indisunique),
       ARRAY(SELECT DISTINCT amname FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_am am ON am.oid = i.relam
             WHERE indrelid = c.oid),
       EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 1 = 1 AND NOT tgisinternal)
FROM unnest({tables}, {siblings}) wanted (oid, sibling)
CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = wanted.oid OFFSET 0) c
LEFT JOIN LATERAL (SELECT * FROM pg_class WHERE oid = wanted.sibling OFFSET 0) sibling ON true
-- Where rows are moved from: the default partition, or a plain table itself.
LEFT JOIN LATERAL (
    SELECT * FROM pg_class
    WHERE oid = coalesce((SELECT partdefid FROM pg_partitioned_table WHERE partrelid = c.oid), c.oid) OFFSET 0
) source ON true
