-- Each of `singles` alone, and each of `roots` with all that is below it. No table is locked.
WITH RECURSIVE wanted (oid, whole) AS (
    SELECT unnest({singles}), false
    UNION
    SELECT unnest({roots}), true
    UNION
    SELECT inhrelid, true
    FROM wanted, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = wanted.oid AND whole OFFSET 0) below
), by_schema AS MATERIALIZED (
    -- PostgreSQL 14 has no such catalog, so it is read through its dependencies.
    SELECT max(refobjid) FILTER (WHERE refclassid = 'pg_publication'::regclass) AS publication,
           max(refobjid) FILTER (WHERE refclassid = 'pg_namespace'::regclass) AS namespace
    FROM pg_depend WHERE classid = to_regclass('pg_catalog.pg_publication_namespace') GROUP BY objid
)
SELECT c.oid, whole, (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace) AS schema, c.relname AS name,
       coalesce((SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND inhseqno = 1), 0) AS parent,
       pg_get_expr(c.relpartbound, 0) AS bound, {kind} AS kind, c.relreplident AS identity,
       CASE WHEN whole THEN ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid ORDER BY inhrelid::bigint)
       END AS children,
       EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate) AS has_primary_key,
       (SELECT json_agg(json_build_array(attname, format_type(atttypid, atttypmod), attnum, attgenerated <> '') ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns,
       -- On PostgreSQL 14 a trigger that comes from the parent is marked internal, as those of foreign keys are.
       (SELECT json_agg(json_build_array(tgname, tgenabled, tgtype & 1 > 0, tgtype & 8 > 0) ORDER BY tgname)
        FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled <> 'D' AND NOT starts_with(tgname, 'lifecycle_fence_')
          AND (tgconstraint = 0 OR (SELECT contype FROM pg_constraint WHERE oid = tgconstraint) = 't')) AS triggers,
       ARRAY(SELECT rulename FROM pg_rewrite
             WHERE ev_class = c.oid AND ev_type IN ('3', '4') AND ev_enabled <> 'D' ORDER BY rulename) AS rules,
       (SELECT json_agg(json_build_array(pubname, pubviaroot, pubinsert, pubdelete,
                                         puballtables OR (p.oid, c.relnamespace) IN (SELECT * FROM by_schema)) ORDER BY pubname)
        FROM pg_publication p
        WHERE puballtables OR EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = c.oid AND prpubid = p.oid)
           OR (p.oid, c.relnamespace) IN (SELECT publication, namespace FROM by_schema)) AS publications,
       ({foreign_keys}) AS foreign_keys,
       {fingerprint} AS digest
FROM wanted, LATERAL (SELECT * FROM pg_class WHERE oid = wanted.oid OFFSET 0) c
