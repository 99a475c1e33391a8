-- For db/shards.py: what Citus cannot do in converting a plain table, each with its remedy.
WITH t AS (
    SELECT *, logicalrelid::text AS name, 'Create a partitioned twin, distribute it, and copy the rows' AS twin
    FROM pg_dist_partition WHERE logicalrelid = {table}
)
SELECT CASE WHEN repmodel = 't' THEN format(
                'it is a reference table, which Citus cannot partition. To keep it on the coordinator instead, '
                'drop the foreign keys to and from it, and run SELECT undistribute_table(%L)', name)
            WHEN colocationid <> 0 THEN 'it is a Citus table of one shard, with no distribution column. ' || twin
            ELSE format('it is a local table that Citus manages. Drop its foreign keys to and from reference tables, '
                        'run SELECT undistribute_table(%L) if it is still in citus_tables, and add them again afterwards',
                        name) END
FROM t WHERE partmethod = 'n'
UNION ALL
SELECT 'it is not distributed by hash, as a partitioned table must be. ' || twin FROM t WHERE partmethod NOT IN ('h', 'n')
UNION ALL
SELECT 'its shards are replicated, and Citus then refuses writes that name a partition. ' || twin
       || ', with citus.shard_replication_factor = 1'
FROM t WHERE partmethod = 'h' AND repmodel = 'c'
UNION ALL
SELECT format('%I is an identity column, which Citus can neither add to a distributed table nor take from one. %s',
              attname, twin)
FROM t JOIN pg_attribute ON attrelid = logicalrelid WHERE attidentity <> '' AND NOT attisdropped AND partmethod = 'h'
UNION ALL
SELECT format('the publication %I sends its rows from the shards, whose names change. %s, and subscribe anew afterwards',
              pubname, CASE WHEN r.oid IS NULL THEN 'Drop the publication'
                            ELSE format('Run ALTER PUBLICATION %I DROP TABLE %s', pubname, name) END)
FROM t JOIN pg_class c ON c.oid = logicalrelid JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_publication_tables listed ON (listed.schemaname, listed.tablename) = (n.nspname, c.relname)
JOIN pg_publication p USING (pubname)
LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
