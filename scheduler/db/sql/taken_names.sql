-- A new table's name must be free among both relations and types.
SELECT n.nspname, found.name
FROM (SELECT relnamespace, relname FROM pg_class
      UNION ALL
      SELECT typnamespace, typname FROM pg_type WHERE typrelid = 0 AND typelem = 0) found (namespace, name)
JOIN pg_namespace n ON n.oid = found.namespace
WHERE n.nspname = ANY ({schemas}::name[]) AND ({any_form} OR found.name ~ '_(pm?[0-9][0-9_qwh]*|default[0-9_]*)$')
