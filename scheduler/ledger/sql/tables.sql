SELECT t.id, t.relation::oid, t.name, t.policy, t.applied_retain, t.enrolled_at, t.last_run, t.last_success,
       t.attention, t.analyzed_at, count(p.table_id),
       EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = t.relation)
FROM lifecycle.tables t
LEFT JOIN lifecycle.partitions p ON p.table_id = t.id AND p.state IN ('attached', 'detaching')
WHERE {chosen}
GROUP BY t.id
ORDER BY t.id
