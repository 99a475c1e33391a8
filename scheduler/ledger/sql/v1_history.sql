SELECT *, NULL::numeric AS id_from, NULL::numeric AS id_to, 1::smallint AS hash_version FROM lifecycle.history
