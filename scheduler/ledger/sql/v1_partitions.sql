SELECT table_id, relation::oid, schema, name, bound, CASE state WHEN 'detaching' THEN 'attached' ELSE state END AS state,
       since, false AS late, NULL::text AS columns, NULL::bigint AS table_bytes,
       false AS after_create_due, false AS before_expire_due, NULL::text AS processed,
       state = 'attached' AND (table_id, name) IN (
           SELECT table_id, partition::name FROM lifecycle.history
           WHERE partition IS NOT NULL AND outcome = 'done' AND (action = 'convert' OR reason LIKE '%, by relabelling it')
       ) AS unchecked
FROM lifecycle.partitions
