-- A run that left some of a table's work to another can note a failure, but not clear one.
WITH results AS (
    SELECT * FROM json_to_recordset({results})
        r (id integer, attention text, whole boolean, standing text[], removals_left boolean, id_marks text)
), ended AS (
    DELETE FROM lifecycle.setbacks s USING results r
    WHERE s.table_id = ANY ({ids}) AND s.table_id = r.id AND r.whole AND s.step <> ALL (r.standing)
      AND (r.attention IS NULL OR starts_with(s.step, 'finding '))
)
UPDATE lifecycle.tables t
SET last_run = now(),
    last_success = CASE WHEN r.whole AND r.attention IS NULL AND cardinality(r.standing) = 0 THEN now()
                        ELSE t.last_success END,
    attention = CASE WHEN r.whole THEN r.attention ELSE coalesce(r.attention, t.attention) END,
    due_since = CASE WHEN r.removals_left THEN coalesce(t.due_since, now()) END,
    id_marks = coalesce(r.id_marks, t.id_marks),
    policy_file = {policy_file}
FROM results r WHERE t.id = ANY ({ids}) AND t.id = r.id
