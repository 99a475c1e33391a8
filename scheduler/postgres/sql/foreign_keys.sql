SELECT k.conname,
       k.conrelid, rn.nspname, r.relname,
       k.confrelid, tn.nspname, t.relname,
       ARRAY(SELECT attname FROM unnest(k.conkey) WITH ORDINALITY c (number, place)
             JOIN pg_attribute ON attrelid = k.conrelid AND attnum = c.number ORDER BY place),
       ARRAY(SELECT attname FROM unnest(k.confkey) WITH ORDINALITY c (number, place)
             JOIN pg_attribute ON attrelid = k.confrelid AND attnum = c.number ORDER BY place)
FROM pg_constraint k
JOIN pg_class r ON r.oid = k.conrelid
JOIN pg_namespace rn ON rn.oid = r.relnamespace
JOIN pg_class t ON t.oid = k.confrelid
JOIN pg_namespace tn ON tn.oid = t.relnamespace
WHERE k.contype = 'f' AND k.conparentid = 0
