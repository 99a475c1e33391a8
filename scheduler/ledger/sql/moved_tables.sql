-- A table with no link gets the OID 0, and is then found by its name.
SELECT id, coalesce(link.relation::oid, 0) AS relation, name, policy, enrolled_at, last_run, last_success, attention,
       analyzed_at, approved_terms, key_confirmed, true AS moved, default_unchecked, policy_file, root, id_marks,
       due_since, former_names
FROM lifecycle.tables t LEFT JOIN {links} link ON link.stored = t.relation
