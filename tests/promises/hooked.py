"""Functions for `before_expire` and `after_create`, which note what they were called with."""

ROLL_UP = {"before_expire": "roll_up"}


def rollup(world, then="NULL"):
    """`roll_up` counts rows by month, and then runs `then`. A second call on the same rows doubles their count."""
    world.sql(
        "CREATE SCHEMA IF NOT EXISTS hooks",
        "CREATE TABLE IF NOT EXISTS hooks.counts (month timestamptz, n bigint)",
        f"""CREATE OR REPLACE FUNCTION roll_up(part regclass) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
                EXECUTE format(
                    'INSERT INTO hooks.counts SELECT date_trunc(%L, event_time), count(*) FROM %s GROUP BY 1',
                    'month', part);
                {then};
            END $$""",
    )


def counted(world):
    return dict(world.sql("SELECT month, sum(n)::int FROM hooks.counts GROUP BY 1"))


def greeting(world, then="NULL"):
    """`greet` notes each partition's name, and then runs `then`."""
    world.sql(
        "CREATE SCHEMA IF NOT EXISTS hooks",
        "CREATE TABLE IF NOT EXISTS hooks.greeted (name text)",
        f"""CREATE OR REPLACE FUNCTION greet(part regclass) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO hooks.greeted SELECT relname FROM pg_class WHERE oid = part AND relispartition;
                {then};
            END $$""",
    )


def greeted(world):
    return sorted(name for (name,) in world.sql("SELECT name FROM hooks.greeted"))
