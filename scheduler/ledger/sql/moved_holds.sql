SELECT id, coalesce(link.relation::oid, 0) AS relation, table_name, range_from, range_to, until, reason, placed_at,
       placed_by, released_at, released_by, release_reason, last_name, names, NULL::oid[] AS parts, part_names,
       id_from, id_to
FROM lifecycle.holds h LEFT JOIN {links} link ON link.stored = h.relation
