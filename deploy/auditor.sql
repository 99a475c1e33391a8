-- A role that can run audit, status, plan and history, and can change nothing. First:
--   CREATE ROLE lifecycle_auditor LOGIN;
-- Then run this as the role that runs lifecycle, after its first run.

GRANT USAGE ON SCHEMA lifecycle TO lifecycle_auditor;
GRANT SELECT ON ALL TABLES IN SCHEMA lifecycle TO lifecycle_auditor;

-- The partition key and any time_column, of each table with a policy: enough to date the rows without seeing them.
-- On its default partition too, since a query through the table would not find rows that are hidden there.
-- And on its detached tables, and the tenants beside it that are plain tables.
-- Run this again if the audit says that it cannot read a later one.
DO $$
DECLARE
    managed record;
BEGIN
    FOR managed IN
        SELECT c.oid::regclass AS relation, c.relnamespace::regnamespace AS schema, a.attname
        FROM lifecycle.tables t
        JOIN pg_partitioned_table p ON p.partrelid = t.relation
        JOIN pg_class c ON c.oid IN (p.partrelid, p.partdefid)
            OR c.oid IN (SELECT relation FROM lifecycle.partitions WHERE table_id = t.id AND state <> 'attached')
            OR c.relkind = 'r' AND c.oid IN (
                SELECT beside.inhrelid FROM pg_inherits own JOIN pg_inherits beside USING (inhparent)
                WHERE own.inhrelid = p.partrelid
            )
        JOIN pg_attribute a ON a.attrelid = p.partrelid
            AND (a.attname = (parse_ident(t.policy::json ->> 'time_column'))[1] OR a.attnum IN (
                -- A column of the key depends on its own table, also one that is inside an expression.
                SELECT objsubid FROM pg_depend
                WHERE classid = 'pg_class'::regclass AND objid = p.partrelid
                    AND (refclassid, refobjid, deptype) = (classid, objid, 'i')
            ))
        WHERE EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = a.attname)
    LOOP
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO lifecycle_auditor', managed.schema);
        BEGIN
            EXECUTE format('GRANT SELECT (%I) ON %s TO lifecycle_auditor', managed.attname, managed.relation);
        EXCEPTION WHEN feature_not_supported THEN  -- Older Citus has no grants on columns.
            EXECUTE format('GRANT SELECT ON %s TO lifecycle_auditor', managed.relation);
        END;
    END LOOP;
    -- The sequence behind each key of ids. SELECT shows where it stands, and cannot move it.
    FOR managed IN
        SELECT DISTINCT s.oid::regclass AS relation, s.relnamespace::regnamespace AS schema
        FROM lifecycle.tables t
        JOIN pg_partitioned_table p ON p.partrelid = t.relation
        JOIN pg_attribute k ON k.attrelid = p.partrelid AND k.attnum = p.partattrs[0]
        JOIN pg_attribute a ON a.attrelid = ANY (lifecycle.line_of(t.relation)) AND a.attname = k.attname
        CROSS JOIN LATERAL (
            SELECT objid FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND (refclassid, refobjid, refobjsubid) = (classid, a.attrelid, a.attnum)
            UNION ALL
            SELECT refobjid FROM pg_attrdef d JOIN pg_depend ON (classid, objid) = (d.tableoid, d.oid)
            WHERE (adrelid, adnum) = (a.attrelid, a.attnum) AND refclassid = 'pg_class'::regclass
        ) found (oid)
        JOIN pg_class s ON s.oid = found.oid AND s.relkind = 'S'
        WHERE t.policy::json ->> 'key' = 'id'
    LOOP
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO lifecycle_auditor', managed.schema);
        EXECUTE format('GRANT SELECT ON SEQUENCE %s TO lifecycle_auditor', managed.relation);
    END LOOP;
END $$;
