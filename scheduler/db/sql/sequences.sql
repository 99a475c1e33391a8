-- The sequence that fills each key column: as its default, as its identity, or as the one that it owns.
-- An identity belongs to the topmost table alone, so each table comes with its ancestors.
SELECT DISTINCT ON (wanted.subject) wanted.subject, (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace), c.relname,
       s.seqstart, s.seqincrement, s.seqcache, s.seqmax, s.seqcycle
FROM unnest({tables}, {lines}, {columns}::name[]) WITH ORDINALITY wanted (subject, relation, name, place)
CROSS JOIN LATERAL (SELECT attnum FROM pg_attribute WHERE attrelid = relation AND attname = name OFFSET 0) a
LEFT JOIN LATERAL (SELECT oid, adbin FROM pg_attrdef WHERE adrelid = relation AND adnum = a.attnum OFFSET 0) d ON true
CROSS JOIN LATERAL (
    SELECT refobjid FROM pg_depend
    WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid AND refclassid = 'pg_class'::regclass
      AND pg_get_expr(d.adbin, 0) ~ '^\(?nextval\(''([^'']|'''')+''::regclass\)(\)::[a-z]+)?$'
    UNION ALL
    SELECT objid FROM pg_depend
    WHERE refclassid = 'pg_class'::regclass AND refobjid = relation AND refobjsubid = a.attnum
      AND classid = 'pg_class'::regclass AND d.oid IS NULL
    OFFSET 0
) found (oid)
CROSS JOIN LATERAL (SELECT * FROM pg_sequence WHERE seqrelid = found.oid OFFSET 0) s
CROSS JOIN LATERAL (SELECT relnamespace, relname FROM pg_class WHERE oid = found.oid OFFSET 0) c
ORDER BY wanted.subject, place DESC
