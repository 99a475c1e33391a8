SELECT table_id, number, (SELECT relation FROM {tables} t WHERE t.id = table_id), table_name, at, action, partition,
       range_from, range_to, reason, role, id_from, id_to, detail
FROM {history} history
WHERE outcome = 'done' AND {condition}
ORDER BY table_id, number
