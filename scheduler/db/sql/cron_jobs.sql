SELECT jobid, concat_ws(';', command, (
           SELECT string_agg(prosrc, ';') FROM pg_proc p
           WHERE proname = ANY (regexp_split_to_array(lower(command), '[^[:alnum:]_]+')::name[])
             AND pronamespace <> 'pg_catalog'::regnamespace
             AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')))
FROM cron.job WHERE active AND database = current_database() ORDER BY jobid
