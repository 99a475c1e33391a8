-- The columns that have XML or a tsquery in them, or an extension's type that is not known to print its values exactly.
WITH RECURSIVE types (name, type) AS (
    SELECT attname, atttypid FROM pg_attribute WHERE attrelid = {partition} AND attnum > 0 AND attgenerated = ''
    UNION
    SELECT name, unnest(ARRAY(
        SELECT unnest(ARRAY[typelem, typbasetype] || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid))
        FROM pg_type WHERE oid = type)) FROM types
)
SELECT DISTINCT name FROM types
WHERE (SELECT typname IN ('xml', 'tsquery')
           OR typtype = 'b' AND typelem = 0 AND typnamespace <> 'pg_catalog'::regnamespace
              AND typname NOT IN ('geometry', 'geography')
       FROM pg_type WHERE oid = type)
ORDER BY name
