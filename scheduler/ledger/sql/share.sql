-- What a migration adds has the owner and the grants that the history has, so that the same roles can use it.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH history AS (SELECT relnamespace, relowner, relacl FROM pg_class WHERE oid = 'lifecycle.history'::regclass)
        SELECT pg_catalog.format('ALTER FUNCTION %s OWNER TO %s', f.oid::regprocedure, relowner::regrole)
        FROM history JOIN pg_proc f ON f.pronamespace = relnamespace AND f.proowner <> relowner
        UNION ALL
        SELECT change FROM history h JOIN pg_class c ON c.relnamespace = h.relnamespace AND c.relkind = 'r', LATERAL (
            SELECT pg_catalog.format('ALTER TABLE %s OWNER TO %s', c.oid::regclass, h.relowner::regrole)
            WHERE c.relowner <> h.relowner
            UNION ALL
            SELECT pg_catalog.format('GRANT %s ON %s TO %s', privilege_type, c.oid::regclass,
                          CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
            FROM aclexplode(h.relacl) WHERE grantee <> h.relowner AND c.oid <> ALL ({earlier})) changes (change)
    LOOP
        EXECUTE statement;
    END LOOP;
END $$
