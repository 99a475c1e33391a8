-- Each index, with its definition cut free of its name and its table.
SELECT i.indrelid, x.relname, i.indisunique,
       substr(pg_get_indexdef(x.oid), length(format(
           'CREATE %sINDEX %I ON %s%s ', CASE WHEN i.indisunique THEN 'UNIQUE ' END, x.relname,
           CASE x.relkind WHEN 'I' THEN 'ONLY ' END, i.indrelid::regclass)) + 1),
       pg_get_constraintdef(k.oid), i.indisvalid, i.indisprimary, am.amname,
       ARRAY(SELECT attname FROM unnest(i.indkey[0:i.indnkeyatts - 1]) WITH ORDINALITY c (number, place)
             LEFT JOIN pg_attribute ON attrelid = i.indrelid AND attnum = number ORDER BY place),
       x.relispartition, i.indisreplident
FROM pg_index i
JOIN pg_class x ON x.oid = i.indexrelid
JOIN pg_am am ON am.oid = x.relam
LEFT JOIN pg_constraint k ON k.conindid = x.oid AND k.conrelid = i.indrelid AND k.contype IN ('p', 'u', 'x')
WHERE i.indrelid = ANY ({tables})
ORDER BY x.oid
