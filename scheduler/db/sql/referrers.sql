-- Of each foreign key that refers to a table: what adding it again takes, beyond its definition.
WITH actions (code, action) AS (
    VALUES ('a', 'NO ACTION'), ('r', 'RESTRICT'), ('c', 'CASCADE'), ('n', 'SET NULL'), ('d', 'SET DEFAULT'))
SELECT conrelid, conname, c.relkind = 'p', convalidated, NOT to_jsonb(k) @> '{{"conenforced": false}}',
       obj_description(k.oid, 'pg_constraint'),
       ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = conrelid
             UNION SELECT conname FROM pg_constraint WHERE conrelid = k.conrelid),
       (SELECT action FROM actions WHERE code = confdeltype::text),
       (SELECT action FROM actions WHERE code = confupdtype::text),
       (SELECT attname FROM pg_attribute WHERE attrelid = conrelid AND attnum > 0 AND NOT attisdropped
        ORDER BY attgenerated <> '' OR attidentity <> '', attnum LIMIT 1),
       EXISTS (SELECT FROM pg_publication_tables JOIN pg_namespace n ON nspname = schemaname
               JOIN pg_class t ON (t.relnamespace, t.relname) = (n.oid, tablename)
               WHERE t.oid = ANY (tree) OR t.oid = pg_partition_root(c.oid)),
       ARRAY(SELECT format('that would fire the trigger %I for every row. Disable it until the column is filled', tgname)
             FROM pg_trigger WHERE tgrelid = ANY (tree) AND tgtype & 16 = 16 AND tgattr = '' AND tgenabled <> 'D'
                               AND NOT tgisinternal AND NOT starts_with(tgname, 'lifecycle_')
             UNION SELECT format('that would fire the rule %I. Disable it until the column is filled', rulename)
             FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '2' AND ev_enabled <> 'D'
             UNION SELECT format('rows may break the NOT VALID check %I. Validate or drop it', own.conname)
             FROM pg_constraint own WHERE own.conrelid = ANY (tree) AND own.contype = 'c' AND NOT own.convalidated
                 AND NOT to_jsonb(own) @> '{{"conenforced": false}}' AND NOT starts_with(own.conname, 'lifecycle_')
             UNION SELECT 'it is a partition, a typed table or inherited from. Drop the key, and replace it yourself'
             WHERE c.relispartition OR c.reloftype <> 0
                OR c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
             ORDER BY 1)
FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid,
     LATERAL (SELECT c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid))) below (tree)
WHERE k.oid = ANY ({referring}) AND confrelid = {table} AND contype = 'f' AND conparentid = 0 ORDER BY k.oid
