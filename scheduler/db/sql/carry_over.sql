-- Statements that move what the application sees to the new parent, which has taken the table's name.
-- The stages are those of ddl/conversion.py. Publications come before the rows that move, and triggers after them.
WITH t AS (
    SELECT c.*, c.oid::regclass::text AS name, n.nspname
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = {table}
), views AS (
    SELECT DISTINCT v.oid, v.relowner, v.reloptions
    FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class
    WHERE d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid = {table}
), columns AS (
    SELECT * FROM pg_attribute WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped
), triggers AS (
    SELECT * FROM pg_trigger WHERE tgrelid = {table} AND NOT tgisinternal AND NOT starts_with(tgname, 'lifecycle_fence_')
), sequences AS (
    SELECT s.*, s.seqrelid::regclass::text AS name, c.relacl, c.relowner, a.attname, a.attidentity,
           format('%s.lifecycle_%s', c.relnamespace::regnamespace, s.seqrelid) AS aside
    FROM pg_depend d JOIN pg_sequence s ON s.seqrelid = d.objid JOIN pg_class c ON c.oid = s.seqrelid
    JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
    WHERE d.classid = 'pg_class'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid = {table}
), publications AS (
    SELECT p.*, r.oid AS member, to_jsonb(listed) AS listed, to_jsonb(r) ->> 'prattrs' IS NOT NULL AS has_columns
    FROM t JOIN pg_publication_tables listed ON (listed.schemaname, listed.tablename) = (t.nspname, t.relname)
    JOIN pg_publication p USING (pubname)
    LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = t.oid
), statements (stage, place, text) AS (
    -- Queries lock a view before its table, so we must too. This changes nothing but takes the lock.
    SELECT 0, -oid::bigint, format('ALTER VIEW %s OWNER TO %s', oid::regclass, relowner::regrole) FROM views
    UNION ALL
    SELECT 3, 9, format('CREATE OR REPLACE VIEW %s %s AS %s', oid::regclass,
                        'WITH (' || array_to_string(reloptions, ', ') || ')', rtrim(pg_get_viewdef(oid), ';')) FROM views
    UNION ALL
    SELECT 1, 1, format('DROP TRIGGER %I ON %s', tgname, t.name) FROM t, triggers
    UNION ALL
    SELECT 3, 1, pg_get_triggerdef(oid) FROM triggers
    UNION ALL
    SELECT 3, 2, format('ALTER TABLE %s %s TRIGGER %I', t.name,
                        CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END, tgname)
    FROM t, triggers WHERE tgenabled <> 'O'
    UNION ALL
    SELECT 2, 1, format('ALTER TABLE %s ADD CONSTRAINT %I %s', t.name, conname, pg_get_constraintdef(k.oid))
    FROM t JOIN pg_constraint k ON k.conrelid = t.oid AND k.contype = 'f' AND k.conparentid = 0
    UNION ALL
    SELECT 4, 1, format('ALTER TABLE %s ALTER %I SET STATISTICS %s', {parent}::text, attname, attstattarget)
    FROM columns WHERE attstattarget >= 0
    UNION ALL
    -- Of a partitioned table, ANALYZE heeds only n_distinct_inherited.
    SELECT 4, 2 + (option_name = 'n_distinct_inherited')::int,
           format('ALTER TABLE %s ALTER %I SET (%I = %L)', {parent}::text, attname, name, option_value)
    FROM columns, pg_options_to_table(attoptions),
         LATERAL (SELECT option_name UNION SELECT 'n_distinct_inherited' WHERE option_name = 'n_distinct') given (name)
    WHERE starts_with(option_name, 'n_distinct')
    UNION ALL
    SELECT 2, 2, format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', indexrelid::regclass, attnum, attstattarget)
    FROM pg_index JOIN pg_attribute ON attrelid = indexrelid WHERE indrelid = {table} AND attstattarget >= 0
    UNION ALL
    SELECT 2, 2 + step.number, step.text FROM t, sequences s, unnest(ARRAY[
        format('ALTER SEQUENCE %s RENAME TO lifecycle_%s', s.name, seqrelid),
        format('ALTER TABLE %s ALTER %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s START %s INCREMENT %s '
               'MINVALUE %s MAXVALUE %s CACHE %s %sCYCLE)', t.name, attname,
               CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.name, seqstart, seqincrement,
               seqmin, seqmax, seqcache, CASE WHEN NOT seqcycle THEN 'NO ' END),
        format('SELECT setval(%L, last_value, is_called) FROM %s', s.name, aside),
        format('ALTER TABLE %s ALTER %I DROP IDENTITY', {first}::text, attname)
    ]) WITH ORDINALITY step (text, number) WHERE attidentity <> ''
    UNION ALL
    SELECT 3, 3, format('GRANT %s ON SEQUENCE %s TO %s%s', a.privilege_type, s.name,
                        CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                        CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END)
    FROM sequences s, aclexplode(s.relacl) a WHERE attidentity <> '' AND a.grantee <> s.relowner
    UNION ALL
    -- Left on the first partition, a grant would outlive a REVOKE on the table. This takes those on columns too.
    SELECT DISTINCT 3, 3, format('REVOKE ALL ON %s FROM %s CASCADE', {first}::text,
                                 CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
    FROM t, LATERAL (SELECT t.relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = t.oid) granted (acl),
         aclexplode(granted.acl) a WHERE a.grantee <> t.relowner
    UNION ALL
    SELECT 3, 4, format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', policyname, t.name, permissive, cmd,
                        (SELECT string_agg(CASE role WHEN 'public' THEN 'PUBLIC' ELSE quote_ident(role) END, ', ')
                         FROM unnest(roles) role), ' USING (' || qual || ')', ' WITH CHECK (' || with_check || ')')
    FROM t JOIN pg_policies p ON (p.schemaname, p.tablename) = (t.nspname, t.relname)
    UNION ALL
    SELECT step.* FROM pg_statistic_ext, format('STATISTICS %s.%I', stxnamespace::regnamespace, stxname) label, LATERAL (VALUES
        (1, 5, 'DROP ' || label), (3, 5, pg_get_statisticsobjdef(oid)),
        (3, 6, 'ALTER ' || label || ' SET STATISTICS ' || nullif(stxstattarget, -1)),
        (3, 6, 'COMMENT ON ' || label || ' IS ' || quote_literal(obj_description(oid, 'pg_statistic_ext'))),
        (3, 7, 'ALTER ' || label || ' OWNER TO ' || nullif(stxowner::regrole::text, quote_ident(current_user)))
    ) step (stage, place, text) WHERE stxrelid = {table} AND step.text IS NOT NULL
    UNION ALL
    SELECT 2, 7, format('ALTER PUBLICATION %I SET (publish_via_partition_root = true)', pubname)
    FROM publications WHERE NOT pubviaroot
    UNION ALL
    SELECT 2, 7 + step.number, step.text FROM t, publications, unnest(ARRAY[
        format('ALTER PUBLICATION %I DROP TABLE %s', pubname, {first}::text),
        format('ALTER PUBLICATION %I ADD TABLE %s%s%s', pubname, t.name,
               (SELECT ' (' || string_agg(quote_ident(attname), ', ') || ')'
                FROM jsonb_array_elements_text(listed -> 'attnames') attname WHERE has_columns),
               ' WHERE (' || (listed ->> 'rowfilter') || ')')
    ]) WITH ORDINALITY step (text, number) WHERE member IS NOT NULL
    UNION ALL
    SELECT 3, 10, format('COMMENT ON %s IS %L', object.label, d.description)
    FROM t, LATERAL (
        SELECT 'pg_class'::regclass, t.oid, 'TABLE ' || t.name
        UNION ALL
        SELECT 'pg_class'::regclass, indexrelid, 'INDEX ' || indexrelid::regclass FROM pg_index WHERE indrelid = t.oid
        UNION ALL
        SELECT 'pg_constraint'::regclass, oid, format('CONSTRAINT %I ON %s', conname, t.name)
        FROM pg_constraint WHERE conrelid = t.oid
        UNION ALL
        SELECT 'pg_trigger'::regclass, oid, format('TRIGGER %I ON %s', tgname, t.name) FROM triggers
        UNION ALL
        SELECT 'pg_policy'::regclass, oid, format('POLICY %I ON %s', polname, t.name) FROM pg_policy WHERE polrelid = t.oid
    ) object (catalog, oid, label)
    JOIN pg_description d ON (d.classoid, d.objoid, d.objsubid) = (object.catalog, object.oid, 0)
)
SELECT coalesce(jsonb_agg(jsonb_build_array(stage, text) ORDER BY stage, place, text COLLATE "C"), '[]') FROM statements
