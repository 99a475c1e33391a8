SELECT (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname
FROM pg_partitioned_table, LATERAL (SELECT relnamespace, relname FROM pg_class WHERE oid = partrelid OFFSET 0) c
UNION ALL
SELECT schema, name FROM unnest({schemas}::name[], {names}::name[]) wanted (schema, name)
WHERE EXISTS (SELECT FROM pg_class
              WHERE relkind IN ('r', 'p', 'f') AND relname = name
                AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema) OFFSET 0)
