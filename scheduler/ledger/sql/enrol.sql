-- Gives a table its row, or follows it to a new name or, when it was replaced, to a new OID.
-- A table that does not exist has the OID 0.
WITH wanted AS (
    SELECT w.*, coalesce(
        (SELECT min(id) FROM lifecycle.tables WHERE relation = nullif(w.oid, 0)),
        (SELECT max(id) FROM lifecycle.tables t
         WHERE name = w.name AND NOT EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = t.relation)
           AND (relation = 0 OR relation <> ALL ({oids}))
           AND (w.oid = 0 OR NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = t.relation)))
    ) AS id
    FROM unnest({oids}, {names}::text[]) w (oid, name)
), followed AS (
    -- What was learned of one table's key and columns says nothing of another's.
    -- A plain partition that has lost its name keeps its row, so that its policy goes on keeping it.
    UPDATE lifecycle.tables t
    SET relation = coalesce(nullif(w.oid, 0), (SELECT oid FROM pg_class WHERE oid = t.relation), 0), name = w.name,
        key_confirmed = key_confirmed AND t.relation = w.oid,
        former_names = CASE t.name WHEN w.name THEN former_names
                       ELSE former_names || jsonb_build_object(t.name, clock_timestamp()) END
    FROM wanted w WHERE t.id = w.id
    RETURNING t.name, t.id
), renumbered AS (
    UPDATE lifecycle.partitions p SET columns = NULL FROM wanted w JOIN lifecycle.tables t USING (id)
    WHERE p.table_id = w.id AND t.relation <> w.oid AND p.columns IS NOT NULL
), added AS (
    INSERT INTO lifecycle.tables (relation, name) SELECT oid, name FROM wanted WHERE id IS NULL
    RETURNING name, id
), chained AS (
    INSERT INTO lifecycle.chains (table_id) SELECT id FROM added
)
SELECT name, id FROM followed UNION ALL SELECT name, id FROM added
