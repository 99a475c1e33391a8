SELECT nspname AS schema, proname AS name, pg_get_function_identity_arguments(f.oid) AS arguments,
       pronargs = 1 AND proargtypes[0] = 'regclass'::regtype AS takes_regclass,
       prokind = 'f' AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype) AS is_function,
       ARRAY(SELECT role::text FROM unnest({roles}::name[]) role
             WHERE has_function_privilege(role, f.oid, 'EXECUTE') AND has_schema_privilege(role, n.oid, 'USAGE')) AS allowed
FROM unnest({schemas}::name[], {names}::name[]) wanted (nspname, proname)
JOIN pg_namespace n USING (nspname)
JOIN pg_proc f USING (proname)
WHERE pronamespace = n.oid
ORDER BY f.oid
