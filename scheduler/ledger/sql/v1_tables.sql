SELECT t.id, t.relation::oid, t.name, t.policy, t.enrolled_at, t.last_run, t.last_success, t.attention, t.analyzed_at,
       NULL::text AS policy_file, NULL::text AS root, NULL::text AS id_marks, NULL::timestamptz AS due_since,
       '{{}}'::jsonb AS former_names,
       CASE WHEN applied_retain IS NOT NULL
            THEN (coalesce(t.policy, '{{}}')::jsonb || jsonb_build_object('retain', applied_retain))::text
       END AS approved_terms,
       removed IS TRUE AS key_confirmed, false AS moved, fenced IS TRUE AS default_unchecked
FROM lifecycle.tables t,
     LATERAL (SELECT bool_or(action IN ('drop', 'detach') AND row_count > 0), bool_or(strpos(sql, 'lifecycle_fence_') > 0)
              FROM lifecycle.history WHERE table_id = t.id AND outcome = 'done') seen (removed, fenced)
