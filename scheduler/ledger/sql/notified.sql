WITH looks AS (
    SELECT * FROM jsonb_to_recordset({looks}) l (id integer, found jsonb, unjudged text[])
), began AS (
    INSERT INTO lifecycle.notified AS n (table_id, finding, message)
    SELECT id, key, value FROM looks, jsonb_each_text(found)
    ON CONFLICT (table_id, finding) DO UPDATE SET message = excluded.message WHERE n.message = ''
    RETURNING table_id, finding
), ended AS (
    DELETE FROM lifecycle.notified n USING looks
    WHERE n.table_id = id AND NOT found ? n.finding AND n.finding <> ALL (unjudged) RETURNING table_id
)
SELECT id, ARRAY(SELECT finding FROM began WHERE table_id = id),
       found = jsonb_build_object() AND NOT EXISTS (
           SELECT FROM lifecycle.notified WHERE table_id = id AND finding = ANY (unjudged))
FROM looks WHERE id IN (SELECT table_id FROM began UNION SELECT table_id FROM ended)
