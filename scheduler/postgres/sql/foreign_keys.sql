SELECT k.conname,
       k.conrelid, (SELECT nspname FROM pg_namespace WHERE oid = r.relnamespace), r.relname,
       k.confrelid, (SELECT nspname FROM pg_namespace WHERE oid = t.relnamespace), t.relname,
       ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = number)
             FROM unnest(k.conkey) number),
       ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = number)
             FROM unnest(k.confkey) number)
FROM pg_constraint k,
     LATERAL (SELECT relnamespace, relname FROM pg_class WHERE oid = k.conrelid OFFSET 0) r,
     LATERAL (SELECT relnamespace, relname FROM pg_class WHERE oid = k.confrelid OFFSET 0) t
WHERE k.contype = 'f' AND k.conparentid = 0
