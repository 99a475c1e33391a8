-- Those of the given partitions that are partitioned by hash, and have no place for some rows.
SELECT partrelid FROM pg_partitioned_table
WHERE partrelid = ANY ({partitions}) AND partstrat = 'h' AND 0.999999999 > (
    SELECT coalesce(sum(1.0 / substring(pg_get_expr(relpartbound, 0) FROM 'modulus ([0-9]+)')::int), 0)
    FROM pg_inherits, LATERAL (SELECT relpartbound FROM pg_class WHERE oid = inhrelid OFFSET 0) c
    WHERE inhparent = partrelid)
