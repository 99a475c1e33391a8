SELECT t.id, t.relation, t.name, t.policy, t.approved_terms, t.key_confirmed, t.moved, t.default_unchecked,
       t.enrolled_at, t.last_run, t.last_success, t.attention, t.analyzed_at, t.policy_file, coalesce(p.count, 0) AS known,
       t.root, t.id_marks, t.due_since, t.former_names::text,
       (SELECT ARRAY[(SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname]
        FROM pg_class WHERE oid = t.relation AND relkind = 'p') AS name_now
FROM {tables} t
LEFT JOIN (
    SELECT table_id, count(*) FROM {partitions} p
    WHERE state = 'attached' AND table_id IN (SELECT id FROM {tables} t WHERE {chosen}) GROUP BY 1
) p ON p.table_id = t.id
WHERE {chosen}
ORDER BY t.id
