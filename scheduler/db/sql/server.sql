SELECT clock_timestamp() AS now,
       current_setting('server_version_num')::int AS version,
       pg_is_in_recovery() AS standby,
       current_user::text AS role,
       current_database() AS database,
       concat((SELECT system_identifier FROM pg_control_system()), '/',
              (SELECT oid FROM pg_database WHERE datname = current_database())) AS identity,
       pg_postmaster_start_time() AS started_at,
       current_setting('server_encoding') AS encoding,
       current_setting('track_activities')::boolean AND pg_has_role(session_user, 'USAGE') AND pg_backend_pid() = {pid}
           AS tracks_activity,
       (SELECT coalesce(json_object_agg(e.extname, n.nspname), json_build_object())
        FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
        WHERE e.extname IN ('citus', 'citus_columnar', 'pg_partman', 'pg_cron')) AS extensions,
       (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = 'lifecycle' AND c.relname = 'migrations') AS ledger_oid,
       EXISTS (SELECT FROM pg_proc WHERE proname = 'fingerprint'
               AND pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'lifecycle')) AS has_routines,
       ARRAY(SELECT quote_ident(pubname) FROM pg_publication WHERE puballtables ORDER BY 1) AS publications_of_all_tables
