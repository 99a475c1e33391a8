SELECT clock_timestamp(),
       current_setting('server_version_num')::int,
       pg_is_in_recovery(),
       current_user::text,
       (SELECT coalesce(json_object_agg(e.extname, n.nspname), json_build_object())
        FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
        WHERE e.extname IN ('citus', 'citus_columnar', 'pg_partman')),
       EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
               WHERE n.nspname = 'lifecycle' AND c.relname = 'migrations')
