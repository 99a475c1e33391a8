-- A table that a reshard or a dump has copied has its own numbers for the columns.
UPDATE lifecycle.partitions SET processed = lifecycle.tally_for(relation, processed::jsonb)::text
WHERE table_id = ANY ({ids}) AND processed IS NOT NULL AND processed::jsonb ->> 'relation' IS DISTINCT FROM relation::text
