"""The commands that have no peer, from the command line and through the API."""

from functools import partial

from benchmarks.bench import SCRIPTS, Database, bench, make_tables, median, report, shown, timed

_CALLS = {
    "plan": ((), "api.plan()"),
    "status": ((), "api.status()"),
    "audit": ((), "api.audit()"),
    "history": ((), "list(api.history())"),
    "partitions": (("t0",), "api.partitions('t0')"),
    "hold add": (("t0", "--reason", "x", "--dry-run"), "api.place_hold('t0', 'x', dry_run=True)"),
}


def _reading(db: Database, size: str) -> None:
    for name, (arguments, call) in _CALLS.items():
        timing = median(partial(db.lifecycle, *name.split(), *arguments))
        report(f"`{name}`, {size}", timing, note=f"API {shown(db.api(call))}")


def _daily_run(db: Database, size: str, tables: int) -> None:
    """Each interface in turn gets one partition to create and one to drop in every table."""
    saved = db.folder / "plan.json"

    def a_day_later(days: int) -> None:
        assert db.partitions() == 60 * tables
        db.policy(ahead=f"{4 + days} days", retain=f"{55 - days} days")

    a_day_later(1)
    command = db.lifecycle("run-now", "--yes")
    a_day_later(2)
    api = db.api("api.run(approve=True)", rounds=1)
    report(f"create one and drop one in each, {size}", command, note=f"API {shown(api)}")
    a_day_later(3)
    planning = db.lifecycle("plan", "--out", str(saved), codes=(0, 1))
    applying = db.lifecycle("apply", str(saved), "--yes")
    report(f"the same by `apply`, {size}", applying, note=f"`plan --out` {shown(planning)}")
    assert db.sql("SELECT count(*) FROM lifecycle.history WHERE action = 'drop'") == 3 * tables


def commands() -> None:
    for tables in (100, 1000):
        with bench(in_memory=True) as host, host.database() as db:
            make_tables(db, tables, range(-55, 4))
            db.sql(
                *(f"INSERT INTO t{n} SELECT 1, current_date - d FROM generate_series(1, 55) d" for n in range(tables))
            )
            db.policy(ahead="4 days", retain="55 days")
            db.lifecycle("run-now")
            _reading(db, f"{tables:,} tables of 60")
            _daily_run(db, f"{tables:,} tables of 60", tables)
            if tables == 100:
                report("`validate`", median(lambda: db.lifecycle("validate"), 9))
                report("`--help`", median(lambda: timed(SCRIPTS / "lifecycle", "--help"), 9))
