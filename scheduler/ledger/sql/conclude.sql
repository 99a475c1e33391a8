-- A run that left some of a table's work to another can raise attention, but not clear it.
WITH concluded AS (
    UPDATE lifecycle.tables t
    SET last_run = now(),
        last_success = CASE WHEN r.whole AND r.attention IS NULL THEN now() ELSE t.last_success END,
        attention = CASE WHEN r.whole THEN r.attention ELSE coalesce(r.attention, t.attention) END
    FROM json_to_recordset({results}) r (id integer, attention text, whole boolean)
    JOIN lifecycle.tables before USING (id)
    WHERE t.id = r.id
    RETURNING t.id, t.attention, before.attention AS earlier
)
SELECT id, attention FROM concluded WHERE (attention IS NULL) <> (earlier IS NULL)
