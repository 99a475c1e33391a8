-- The foreign keys from and to some relations, as one JSON value.
SELECT json_agg(json_build_array(
    k.conname,
    json_build_array(k.conrelid::bigint, (SELECT nspname FROM pg_namespace WHERE oid = r.relnamespace), r.relname),
    json_build_array(k.confrelid::bigint, (SELECT nspname FROM pg_namespace WHERE oid = t.relnamespace), t.relname),
    ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = number)
          FROM unnest(k.conkey) number),
    ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = number)
          FROM unnest(k.confkey) number),
    pg_get_constraintdef(k.oid)) ORDER BY k.oid)
FROM (SELECT DISTINCT linked.oid FROM unnest({relations}) subject, LATERAL (
          SELECT oid FROM pg_constraint WHERE conrelid = subject AND contype = 'f'
          UNION ALL
          SELECT unnest({referring})
          OFFSET 0) linked) found,
     LATERAL (SELECT * FROM pg_constraint WHERE oid = found.oid OFFSET 0) k,
     LATERAL (SELECT relnamespace, relname FROM pg_class WHERE oid = k.conrelid OFFSET 0) r,
     LATERAL (SELECT relnamespace, relname FROM pg_class WHERE oid = k.confrelid OFFSET 0) t
WHERE k.contype = 'f' AND k.conparentid = 0
