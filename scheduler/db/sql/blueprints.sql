SELECT c.oid,
       (SELECT spcname FROM pg_tablespace WHERE oid = c.reltablespace) AS tablespace,
       (SELECT amname FROM pg_am WHERE oid = c.relam) AS access_method,
       c.relowner <> (SELECT oid FROM pg_roles WHERE rolname = current_user) AS other_owner,
       c.relrowsecurity AS row_security, c.relforcerowsecurity AS forced_row_security,
       -- ALTER TABLE on the parent does not reach its partitions, so people often set this on those alone.
       CASE WHEN c.relreplident <> 'd' THEN c.relreplident ELSE coalesce(sibling.relreplident, 'd') END AS identity,
       coalesce(
           (SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = c.oid AND indisreplident),
           (SELECT inhparent::regclass::text FROM pg_index JOIN pg_inherits ON inhrelid = indexrelid
            WHERE indrelid = sibling.oid AND indisreplident)) AS identity_index,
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
                    AND NOT has_table_privilege(a.grantee, c.oid, a.privilege_type || ' WITH GRANT OPTION'))) AS revokes,
       (SELECT coalesce(json_agg(ARRAY(SELECT attname FROM pg_attribute
                                       WHERE attrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1]))), '[]')
        FROM pg_index WHERE indrelid = c.oid AND indisunique) AS unique_keys,
       ARRAY(SELECT DISTINCT amname FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_am am ON am.oid = i.relam
             WHERE indrelid = c.oid) AS index_methods
FROM unnest({tables}, {siblings}) wanted (oid, sibling)
CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = wanted.oid OFFSET 0) c
LEFT JOIN LATERAL (SELECT * FROM pg_class WHERE oid = wanted.sibling OFFSET 0) sibling ON true
