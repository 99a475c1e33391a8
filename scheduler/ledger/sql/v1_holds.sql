SELECT id, relation::oid, table_name, range_from, range_to, until, reason, placed_at, placed_by, released_at,
       NULL::text AS released_by, NULL::text AS release_reason, NULL::text[] AS last_name,
       NULL::text[] AS names, NULL::oid[] AS parts, NULL::text[] AS part_names,
       NULL::numeric AS id_from, NULL::numeric AS id_to
FROM lifecycle.holds
