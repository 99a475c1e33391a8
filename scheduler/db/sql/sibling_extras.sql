-- For the table and each given partition: how it is partitioned, and what it has of its own.
-- Printing these locks it for a moment.
SELECT json_object_agg(c.oid, json_build_object(
    'key', pg_get_partkeydef(c.oid),
    'same_key', pg_get_partkeydef(c.oid) = pg_get_partkeydef({table}),
    'identity', c.relreplident,
    'identity_columns', ARRAY(SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid
                              WHERE indrelid = c.oid AND indisreplident AND attnum = ANY (indkey[0:indnkeyatts - 1])),
    'extras', (SELECT json_agg(json_build_array(kind, definition, name, target, forbidden OR EXISTS (
        SELECT FROM pg_depend, pg_identify_object(refclassid, refobjid, 0) used
        WHERE classid = catalog AND objid = object AND deptype = 'n' AND (
            NOT has_schema_privilege({role}, used.schema::regnamespace, 'USAGE')
            OR CASE WHEN kind = 'trigger' AND refclassid = 'pg_proc'::regclass
                    THEN NOT has_function_privilege({role}, refobjid, 'EXECUTE') END)))) FROM (
        SELECT 'index', CASE WHEN indisunique THEN 'UNIQUE ' ELSE '' END || substr(pg_get_indexdef(x.oid), length(format(
                   'CREATE %sINDEX %I ON %s%s ', CASE WHEN indisunique THEN 'UNIQUE ' END, x.relname,
                   CASE x.relkind WHEN 'I' THEN 'ONLY ' END, indrelid::regclass)) + 1), x.relname, NULL::json,
               'pg_class'::regclass, x.oid, false
        FROM pg_index, LATERAL (SELECT * FROM pg_class WHERE oid = indexrelid OFFSET 0) x
        WHERE indrelid = c.oid AND (c.oid = {table} OR indisvalid AND NOT x.relispartition) AND NOT EXISTS (
            SELECT FROM pg_constraint WHERE conrelid = c.oid AND conindid = x.oid AND contype IN ('p', 'u', 'x'))
        UNION ALL
        SELECT CASE contype WHEN 'c' THEN 'check' WHEN 'f' THEN 'foreign key' ELSE 'key' END,
               regexp_replace(pg_get_constraintdef(k.oid), ' NOT VALID$', ''), conname,
               (SELECT json_build_array(t.oid::bigint, nspname, relname, relispartition)
                FROM pg_class t JOIN pg_namespace n ON n.oid = relnamespace WHERE t.oid = confrelid),
               'pg_constraint'::regclass, k.oid,
               EXISTS (SELECT FROM unnest(confkey) number
                       WHERE NOT has_column_privilege({role}, confrelid, number, 'REFERENCES'))
        FROM pg_constraint k
        WHERE conrelid = c.oid AND contype IN ('p', 'u', 'x', 'c', 'f')
          AND (c.oid = {table} OR conparentid = 0 AND coninhcount = 0)
        UNION ALL
        SELECT 'trigger', json_build_array(pg_get_triggerdef(oid), quote_ident(tgname), tgrelid::regclass, tgenabled)::text,
               tgname, NULL, 'pg_trigger'::regclass, oid, false
        FROM pg_trigger WHERE tgrelid = c.oid AND tgparentid = 0 AND NOT tgisinternal
        UNION ALL
        SELECT 'NOT NULL', quote_ident(attname), '', NULL, NULL, NULL, false FROM pg_attribute a
        WHERE attrelid = c.oid AND attnum > 0 AND attnotnull
          AND NOT (SELECT attnotnull FROM pg_attribute WHERE attrelid = {table} AND attname = a.attname)
        UNION ALL
        SELECT 'option', format('%s%I = %L', prefix, option_name, option_value), '', NULL, NULL, NULL, false
        FROM (VALUES ('', c.oid), ('toast.', c.reltoastrelid)) part (prefix, oid),
             pg_options_to_table((SELECT reloptions FROM pg_class WHERE oid = part.oid))
    ) own (kind, definition, name, target, catalog, object, forbidden)
    WHERE name !~ '^lifecycle_((fence|sealed)_[0-9a-f]+(_|$)|(bounds(_[0-9])?|loading|restored|fence_copy(_all)?|copy_.*_lookup)$)')))
FROM unnest({relations} || {table}) wanted (oid), LATERAL (SELECT * FROM pg_class WHERE oid = wanted.oid OFFSET 0) c
