-- Gives a table its row, or follows it to a new name or, when it was replaced, to a new OID.
-- A table that does not exist has the OID 0.
WITH wanted AS (
    SELECT w.*, coalesce(
        (SELECT min(id) FROM lifecycle.tables WHERE relation = nullif(w.oid, 0)),
        (SELECT max(id) FROM lifecycle.tables t
         WHERE name = w.name AND NOT EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = t.relation))
    ) AS id
    FROM unnest({oids}, {names}::text[]) w (oid, name)
), followed AS (
    UPDATE lifecycle.tables t SET relation = w.oid, name = w.name FROM wanted w WHERE t.id = w.id
    RETURNING t.name, t.id
), added AS (
    INSERT INTO lifecycle.tables (relation, name) SELECT oid, name FROM wanted WHERE id IS NULL
    RETURNING name, id
), chained AS (
    INSERT INTO lifecycle.chains (table_id) SELECT id FROM added
)
SELECT name, id FROM followed UNION ALL SELECT name, id FROM added
