SELECT id, relation::oid, table_name, range_from, range_to, until, reason, placed_at, placed_by, released_at,
       NULL::text AS released_by, NULL::text AS release_reason, NULL::text[] AS last_name,
       NULL::text[] AS names, NULL::oid[] AS parts, NULL::text[] AS part_names
FROM lifecycle.holds
