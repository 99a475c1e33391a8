-- The constraints that steps put on users' tables for a while. Seals and lifecycle_restored are release 0.1.0's.
SELECT conrelid, (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace), c.relname, conname
FROM pg_constraint, LATERAL (SELECT relnamespace, relname FROM pg_class WHERE oid = conrelid OFFSET 0) c
WHERE conname > 'lifecycle_' AND conname < 'lifecycle`' AND contype = 'c'
  AND conname ~ '^lifecycle_(fence_[0-9a-f]+|sealed_[0-9_a-f]+|bounds|loading|restored)$'
ORDER BY conrelid, conname
