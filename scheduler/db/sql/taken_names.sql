-- A new table's name must be free among both relations and types. Each range is of names that begin alike.
SELECT nspname, found.name
FROM unnest({schemas}::name[], {firsts}::name[], {ends}::name[]) wanted (nspname, first, beyond),
     LATERAL (SELECT oid FROM pg_namespace n WHERE n.nspname = wanted.nspname OFFSET 0) n,
     LATERAL (SELECT relname, relnamespace FROM pg_class WHERE relname >= first AND relname < beyond
              UNION ALL
              SELECT relname, relnamespace FROM pg_class WHERE relname >= first AND beyond IS NULL
              UNION ALL
              SELECT typname, typnamespace FROM pg_type WHERE typname >= first AND typname < beyond AND typrelid = 0 AND typelem = 0
              UNION ALL
              SELECT typname, typnamespace FROM pg_type WHERE typname >= first AND beyond IS NULL AND typrelid = 0 AND typelem = 0
              OFFSET 0) found (name, namespace)
WHERE found.namespace = n.oid AND ({any_form} OR found.name ~ '_(pm?[0-9][0-9_qwh]*|default[0-9_]*)$')
