SELECT k.conname AS name,
       k.conrelid AS referrer, ARRAY[(SELECT nspname FROM pg_namespace WHERE oid = r.relnamespace), r.relname] AS referrer_name,
       k.confrelid AS target, ARRAY[(SELECT nspname FROM pg_namespace WHERE oid = t.relnamespace), t.relname] AS target_name,
       ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = number)
             FROM unnest(k.conkey) number) AS columns,
       ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = number)
             FROM unnest(k.confkey) number) AS target_columns,
       pg_get_constraintdef(k.oid) AS definition
FROM pg_constraint k,
     LATERAL (SELECT relnamespace, relname FROM pg_class WHERE oid = k.conrelid OFFSET 0) r,
     LATERAL (SELECT relnamespace, relname FROM pg_class WHERE oid = k.confrelid OFFSET 0) t
WHERE k.contype = 'f' AND k.conparentid = 0
ORDER BY k.oid
