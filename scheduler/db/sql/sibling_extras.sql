-- For each given table: how it is partitioned, and what it has of its own. Printing these locks it for a moment.
SELECT json_object_agg(c.oid, json_build_object(
    'key', pg_get_partkeydef(c.oid),
    'same_key', pg_get_partkeydef(c.oid) = pg_get_partkeydef({table}),
    'by_time', (SELECT partstrat = 'r' AND (SELECT typcategory = 'D' FROM pg_type WHERE oid = opcintype)
                FROM pg_partitioned_table, pg_opclass o WHERE partrelid = c.oid AND o.oid = partclass[0]),
    'extras', (SELECT json_agg(json_build_array(kind, definition, name, target)) FROM (
        SELECT 'index', CASE WHEN indisunique THEN 'UNIQUE ' ELSE '' END || substr(pg_get_indexdef(x.oid), length(format(
                   'CREATE %sINDEX %I ON %s%s ', CASE WHEN indisunique THEN 'UNIQUE ' END, x.relname,
                   CASE x.relkind WHEN 'I' THEN 'ONLY ' END, indrelid::regclass)) + 1), x.relname, NULL::json
        FROM pg_index, LATERAL (SELECT * FROM pg_class WHERE oid = indexrelid OFFSET 0) x
        WHERE indrelid = c.oid AND indisvalid AND NOT x.relispartition AND NOT EXISTS (
            SELECT FROM pg_constraint WHERE conrelid = c.oid AND conindid = x.oid AND contype IN ('p', 'u', 'x'))
        UNION ALL
        SELECT CASE contype WHEN 'c' THEN 'check' WHEN 'f' THEN 'foreign key' ELSE 'key' END,
               regexp_replace(pg_get_constraintdef(k.oid), ' NOT VALID$', ''), conname,
               (SELECT json_build_array(t.oid::bigint, (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname)
                FROM pg_class t WHERE t.oid = confrelid)
        FROM pg_constraint k
        WHERE conrelid = c.oid AND contype IN ('p', 'u', 'x', 'c', 'f') AND conparentid = 0 AND coninhcount = 0
        UNION ALL
        SELECT 'trigger', json_build_array(pg_get_triggerdef(oid), quote_ident(tgname), tgrelid::regclass, tgenabled)::text,
               tgname, NULL
        FROM pg_trigger WHERE tgrelid = c.oid AND tgparentid = 0 AND NOT tgisinternal
        UNION ALL
        SELECT 'NOT NULL', quote_ident(attname), '', NULL FROM pg_attribute a
        WHERE attrelid = c.oid AND attnum > 0 AND attnotnull
          AND NOT (SELECT attnotnull FROM pg_attribute WHERE attrelid = {table} AND attname = a.attname)
        UNION ALL
        SELECT 'option', format('%s%I = %L', prefix, option_name, option_value), '', NULL
        FROM (VALUES ('', c.oid), ('toast.', c.reltoastrelid)) part (prefix, oid),
             pg_options_to_table((SELECT reloptions FROM pg_class WHERE oid = part.oid))
    ) own (kind, definition, name, target) WHERE NOT starts_with(name, 'lifecycle_'))))
FROM unnest({relations}) wanted (oid), LATERAL (SELECT * FROM pg_class WHERE oid = wanted.oid OFFSET 0) c
