SELECT t.id, t.relation, t.name, t.policy, t.approved_terms, t.key_confirmed, t.moved, t.default_unchecked,
       t.enrolled_at, t.last_run, t.last_success, t.attention, t.analyzed_at, t.policy_file,
       t.root, t.id_marks, t.due_since, t.former_names::text,
       (SELECT ARRAY[(SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname]
        FROM pg_class WHERE oid = t.relation AND relkind = 'p') AS name_now
FROM {tables} t
WHERE {chosen}
ORDER BY t.id
