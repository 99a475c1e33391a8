-- The materialized views on a table, and the views that rest on those. Each row is a statement for 'before' or
-- 'after' the conversion, in order, or an 'obstacle': something else that rests on them.
WITH RECURSIVE readers (oid, depth) AS (
    SELECT {table}, 0
    UNION
    SELECT v.oid, depth + 1
    FROM readers JOIN pg_class read USING (oid) JOIN pg_type row_type ON row_type.oid = read.reltype
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND (
        d.refclassid = 'pg_class'::regclass AND d.refobjid = read.oid
        OR d.refclassid = 'pg_type'::regclass AND d.refobjid IN (row_type.oid, row_type.typarray))
    JOIN pg_rewrite r ON r.oid = d.objid AND r.rulename = '_RETURN'
    JOIN pg_class v ON v.oid = r.ev_class AND v.oid <> read.oid
    WHERE (depth > 0 OR v.relkind = 'm') AND depth < 100  -- Views can be made to read each other.
), views AS (
    SELECT c.*, depth, c.oid::regclass::text AS name, CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END AS kind
    FROM (SELECT oid, max(depth) AS depth FROM readers WHERE depth > 0 GROUP BY oid) deepest JOIN pg_class c USING (oid)
), columns AS (
    SELECT a.* FROM views JOIN pg_attribute a ON attrelid = oid WHERE attnum > 0
), indexes AS (
    SELECT i.*, x.relname, x.reltablespace FROM views v JOIN pg_index i ON indrelid = v.oid JOIN pg_class x ON x.oid = indexrelid
), statements (view, place, text) AS (
    SELECT oid, 1, format('CREATE %s %s%s%s%s AS%s%s', kind, name,
        (SELECT ' USING ' || quote_ident(amname) FROM pg_am WHERE oid = relam AND amname <> 'heap'),
        (SELECT ' WITH (' || string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ') || ')'
         FROM (VALUES ('', v.oid), ('toast.', v.reltoastrelid)) part (prefix, oid)
         JOIN pg_class c USING (oid), pg_options_to_table(c.reloptions)),
        (SELECT ' TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace WHERE oid = reltablespace),
        rtrim(pg_get_viewdef(oid), ';'), CASE relkind WHEN 'm' THEN ' WITH NO DATA' END)
    FROM views v
    UNION ALL
    -- Default privileges may give the new one more than the old one had.
    SELECT DISTINCT v.oid, 2, format('REVOKE ALL ON %s FROM %s', name,
                                     CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
    FROM views v, pg_default_acl d, aclexplode(d.defaclacl) a
    WHERE d.defaclobjtype = 'r' AND d.defaclnamespace IN (0, v.relnamespace) AND a.grantee NOT IN (d.defaclrole, v.relowner)
    UNION ALL
    SELECT oid, 3, format('ALTER %s %s OWNER TO %s', kind, name, relowner::regrole) FROM views
    UNION ALL
    SELECT v.oid, 4, format('GRANT %s%s ON %s TO %s%s', a.privilege_type, granted.columns, name,
                            CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                            CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END)
    FROM views v, LATERAL (SELECT '', v.relacl UNION ALL
                           SELECT format(' (%I)', attname), attacl FROM columns WHERE attrelid = v.oid) granted (columns, acl),
         aclexplode(granted.acl) a
    WHERE a.grantee <> v.relowner
    UNION ALL
    SELECT v.oid, 5, format('ALTER %s %s ALTER %I %s', kind, name, attname, change)
    FROM views v JOIN columns ON attrelid = v.oid, unnest(ARRAY[
        'SET STATISTICS ' || nullif(attstattarget, -1),
        (SELECT 'SET (' || string_agg(one, ', ') || ')' FROM unnest(attoptions) one WHERE starts_with(one, 'n_distinct')),
        'SET COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
        (SELECT 'SET STORAGE ' || CASE attstorage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END
         FROM pg_type WHERE oid = atttypid AND typstorage <> attstorage),
        (SELECT 'SET DEFAULT ' || pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum))
    ]) change WHERE change IS NOT NULL
    UNION ALL
    -- A refresh runs as the owner, whose row security then applies as it did.
    SELECT oid, 6, 'REFRESH MATERIALIZED VIEW ' || name FROM views WHERE relkind = 'm' AND relispopulated
    UNION ALL
    SELECT indrelid, 7, pg_get_indexdef(indexrelid) FROM indexes
    UNION ALL
    SELECT indrelid, 8, format('ALTER INDEX %s SET TABLESPACE %I', indexrelid::regclass, spcname)
    FROM indexes JOIN pg_tablespace s ON s.oid = reltablespace
    UNION ALL
    SELECT indrelid, 8, format('ALTER MATERIALIZED VIEW %s CLUSTER ON %I', indrelid::regclass, relname)
    FROM indexes WHERE indisclustered
    UNION ALL
    SELECT v.oid, 8, pg_get_statisticsobjdef(s.oid) FROM views v JOIN pg_statistic_ext s ON stxrelid = v.oid
    UNION ALL
    -- From here on they come after all the views, since a rule may name any of those.
    SELECT v.oid, 10, pg_get_triggerdef(t.oid) FROM views v JOIN pg_trigger t ON tgrelid = v.oid
    UNION ALL
    SELECT v.oid, 10, rtrim(pg_get_ruledef(r.oid), ';') FROM views v JOIN pg_rewrite r ON ev_class = v.oid AND rulename <> '_RETURN'
    UNION ALL
    SELECT v.oid, 11, format('COMMENT ON %s IS %L', object.label, d.description)
    FROM views v, LATERAL (
        SELECT 'pg_class'::regclass, v.oid, 0, kind || ' ' || name
        UNION ALL
        SELECT 'pg_class'::regclass, v.oid, attnum, format('COLUMN %s.%I', name, attname) FROM columns WHERE attrelid = v.oid
        UNION ALL
        SELECT 'pg_class'::regclass, indexrelid, 0, 'INDEX ' || indexrelid::regclass FROM indexes WHERE indrelid = v.oid
        UNION ALL
        SELECT 'pg_trigger'::regclass, oid, 0, format('TRIGGER %I ON %s', tgname, name) FROM pg_trigger WHERE tgrelid = v.oid
        UNION ALL
        SELECT 'pg_rewrite'::regclass, oid, 0, format('RULE %I ON %s', rulename, name) FROM pg_rewrite WHERE ev_class = v.oid
    ) object (catalog, oid, number, label)
    JOIN pg_description d ON (d.classoid, d.objoid, d.objsubid) = (object.catalog, object.oid, object.number)
), others (text) AS (
    SELECT format('%s rests on %s, which must be dropped. Drop it first, and create it again afterwards',
                  pg_describe_object(d.classid, d.objid, d.objsubid), v.name)
    FROM views v JOIN pg_type row_type ON row_type.oid = v.reltype
    JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = v.oid
                     OR d.refclassid = 'pg_type'::regclass AND d.refobjid IN (row_type.oid, row_type.typarray)
    WHERE d.deptype = 'n' AND NOT EXISTS (SELECT FROM views WHERE oid = CASE d.classid
        WHEN 'pg_class'::regclass THEN d.objid
        WHEN 'pg_rewrite'::regclass THEN (SELECT ev_class FROM pg_rewrite WHERE oid = d.objid)
        WHEN 'pg_trigger'::regclass THEN (SELECT tgrelid FROM pg_trigger WHERE oid = d.objid) END)
    UNION
    SELECT format('the SQL below leaves out the security labels of %s. Put them on again afterwards', name)
    FROM views JOIN pg_seclabel ON classoid = 'pg_class'::regclass AND objoid = oid
)
SELECT part, text FROM (
    SELECT 'before', ARRAY[-depth, oid::bigint], format('DROP %s %s', kind, name) FROM views
    UNION ALL
    SELECT 'after', ARRAY[greatest(place, 9), depth, oid::bigint, place], text FROM statements JOIN views ON oid = view
    UNION ALL
    SELECT 'obstacle', NULL, text FROM others
) listed (part, place, text) ORDER BY place, text COLLATE "C"
