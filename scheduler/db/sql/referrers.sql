-- Of each foreign key that refers to a table: what adding it again takes, beyond its definition.
SELECT conrelid, conname, c.relkind = 'p', convalidated, NOT to_jsonb(k) @> '{{"conenforced": false}}',
       obj_description(k.oid, 'pg_constraint'),
       ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = conrelid
             UNION SELECT conname FROM pg_constraint WHERE conrelid = k.conrelid)
FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid
WHERE confrelid = {table} AND contype = 'f' AND conparentid = 0 ORDER BY k.oid
