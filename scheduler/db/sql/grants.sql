-- Each GRANT on a relation and its columns, with %s in place of the relation.
SELECT format('GRANT %s%s ON %%s TO %s%s', a.privilege_type, replace(granted.columns, '%', '%%'),
              CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE replace(a.grantee::regrole::text, '%', '%%') END,
              CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END)
FROM pg_class c,
     LATERAL (SELECT '', c.relacl
              UNION ALL
              SELECT format(' (%I)', attname), attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped)
         granted (columns, acl),
     aclexplode(granted.acl) a
WHERE c.oid = {relation} AND a.grantee <> c.relowner
