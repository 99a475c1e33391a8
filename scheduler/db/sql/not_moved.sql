-- For each table: whether its owner may use the tablespace, and its partitions that have a part outside that.
SELECT t.oid = d.dattablespace OR has_tablespace_privilege((SELECT relowner FROM pg_class WHERE oid = parent), t.oid, 'CREATE'),
       ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = parent AND EXISTS (
                 SELECT FROM (SELECT inhrelid UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = inhrelid) part (oid)
                 WHERE (SELECT coalesce(nullif(reltablespace, 0), d.dattablespace) FROM pg_class WHERE oid = part.oid) <> t.oid
                 OFFSET 0))
FROM unnest({tables}, {names}::name[]) WITH ORDINALITY wanted (parent, name, place)
LEFT JOIN pg_tablespace t ON t.spcname = name
JOIN pg_database d ON d.datname = current_database()
ORDER BY place
