SELECT t.id, t.relation::oid, t.name, t.policy, t.applied_retain, t.enrolled_at, t.last_run, t.last_success,
       t.attention, t.analyzed_at, coalesce(known.count, 0),
       EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = t.relation)
FROM lifecycle.tables t
LEFT JOIN (SELECT table_id, count(*) FROM lifecycle.partitions WHERE state IN ('attached', 'detaching') GROUP BY 1)
    known ON known.table_id = t.id
ORDER BY t.id
