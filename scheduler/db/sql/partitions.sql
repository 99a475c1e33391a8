-- Each parent's partitions but for its default, as parallel arrays. What is usual is NULL, since most is.
-- Given 0 in place of the OID, pg_get_expr takes no lock on the partition.
SELECT parent.oid, (SELECT nspname FROM pg_namespace WHERE oid = parent.relnamespace),
       listed.oids, listed.schemas, listed.names, listed.bounds, listed.kinds, children.pending,
       -- Its statistics are missing, a week old, or a fifth out in their count of rows.
       (listed.rows >= 100 AND (abs(listed.rows - parent.reltuples) > 0.2 * listed.rows
                                OR pg_stat_get_last_analyze_time(parent.oid) < now() - interval '7 days')) IS TRUE
FROM unnest({parents}) wanted (oid),
     LATERAL (SELECT oid, relnamespace, reltuples, (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = c.oid)
              FROM pg_class c WHERE oid = wanted.oid OFFSET 0) parent,
     LATERAL (SELECT array_agg(inhrelid), array_agg(inhrelid) FILTER (WHERE inhdetachpending)
              FROM pg_inherits WHERE inhparent = parent.oid) children (oids, pending),
     LATERAL (
         SELECT array_agg(c.oid) FILTER (WHERE bounded), array_agg(schema) FILTER (WHERE bounded),
                array_agg(relname::text) FILTER (WHERE bounded),
                array_agg(pg_get_expr(relpartbound, 0)) FILTER (WHERE bounded), array_agg(kind) FILTER (WHERE bounded),
                sum(CASE WHEN NOT {statistics} THEN 0
                         WHEN relkind = 'p' THEN (SELECT sum(pg_stat_get_live_tuples(inhrelid))
                                                  FROM pg_inherits WHERE inhparent = c.oid)
                         ELSE greatest(reltuples, pg_stat_get_live_tuples(c.oid)) END)
         FROM pg_class c, LATERAL (
             SELECT c.oid IS DISTINCT FROM parent.partdefid,
                    CASE WHEN relnamespace <> parent.relnamespace
                         THEN (SELECT nspname FROM pg_namespace WHERE oid = relnamespace) END,
                    CASE WHEN relkind = 'r' THEN
                             CASE WHEN relam = (SELECT oid FROM pg_am WHERE amname = 'columnar') THEN 'columnar' END
                         WHEN EXISTS (
                             WITH RECURSIVE family (oid) AS (
                                 SELECT c.oid
                                 UNION ALL
                                 SELECT inhrelid FROM family,
                                        LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = family.oid OFFSET 0) i)
                             SELECT FROM family WHERE EXISTS (SELECT FROM pg_foreign_table)
                                AND EXISTS (SELECT FROM pg_foreign_table WHERE ftrelid = family.oid OFFSET 0))
                         THEN 'foreign' ELSE 'partitioned' END) facts (bounded, schema, kind)
         WHERE c.oid = ANY (children.oids)
     ) listed (oids, schemas, names, bounds, kinds, rows)
