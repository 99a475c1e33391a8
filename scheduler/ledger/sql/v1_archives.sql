SELECT detail::json ->> 'archive' AS location, table_id, partition, range_from, range_to, NULL::numeric AS id_from,
       NULL::numeric AS id_to, bytes, row_count, detail::json ->> 'sha256' AS sha256, at AS written_at, 'stored' AS state,
       'copy' AS format, NULL::text AS contents
FROM lifecycle.history WHERE action = 'archive' AND outcome = 'done' AND starts_with(detail, '{{"archive"')
