"""`lifecycle demo`: the real commands, one after another, on a throwaway server."""

import os
import shlex
import subprocess
import sys

from scheduler.cli import output, tables
from scheduler.demo.stage import Stage
from scheduler.errors import LifecycleError

_OWN = ("--config", "readings.yaml")
_ROLLUP = (
    "SELECT to_char(hour, 'YYYY-MM') AS month, count(*) AS hourly_rows, sum(events) AS events, "
    "max(max_temperature) AS max_temperature FROM events_hourly GROUP BY 1 ORDER BY 1"
)
_STORY: tuple[tuple[str, list[str] | str, int], ...] = (
    ("Nothing is ready for next month, and old rows pile up.", ["status"], 1),
    ("What would a run do? This changes nothing.", ["plan"], 0),
    ("Do it.", ["run-now"], 0),
    ("Before each month went, `roll_up_events` kept its hourly figures.", _ROLLUP, 0),
    ("A second run has nothing to do.", ["run-now"], 0),
    ("Each action was recorded in the transaction that took it.", ["history"], 0),
    ("And this is what an auditor sees.", ["audit"], 0),
    (
        "`readings` is a plain table that is to keep 3 months. Partition it, with no copy.",
        ["convert", "readings", "--by", "event_time", "--yes", *_OWN],
        0,
    ),
    ("Its old rows are in one partition. Cut that into months.", ["split", "readings", "--yes", *_OWN], 0),
    ("Now its old months can be dropped.", ["run-now", "--yes", *_OWN], 0),
    ("This is what is left.", ["partitions", "readings", *_OWN], 0),
)


def _show_query(stage: Stage, query: str) -> None:
    output.show(f'$ psql -c "{query}"', "title")
    headings, rows = stage.ask(query)
    tables.show(headings, ([str(value) for value in row] for row in rows), indent=2)
    print()


def tour(keep: bool) -> None:
    stage, kept = Stage(), False
    # libpq's variables are for another server, and PGHOSTADDR would win over this one's socket.
    foreign = sorted(name for name in os.environ if name.startswith("PG"))
    for name in foreign:
        del os.environ[name]
    try:
        output.show(stage.set_up(), "soft")
        output.show("$ cat policies.yaml", "title")
        print(stage.policies.read_text("utf-8"))
        settings = {"LIFECYCLE_DSN": stage.dsn, "LIFECYCLE_CONFIG": str(stage.policies)}
        for remark, arguments, expected in _STORY:
            output.show(f"# {remark}", "soft")
            if isinstance(arguments, str):
                _show_query(stage, arguments)
                continue
            output.show(f"$ lifecycle {shlex.join(arguments)}", "title")
            sys.stdout.flush()
            done = subprocess.run(
                [sys.executable, "-m", "scheduler", *arguments],
                env=os.environ | settings,
                cwd=stage.policies.parent,
                stderr=subprocess.PIPE,
                text=True,
            )
            if done.returncode != expected:
                raise LifecycleError(f"lifecycle {arguments[0]} exited with {done.returncode}: {done.stderr.strip()}")
            print()
        kept = keep
    finally:
        if not kept:
            stage.remove()
    if not kept:
        output.show("The server is gone again. To keep it and try the other commands: lifecycle demo --keep")
        return
    print("The server is still running. Try:\n")
    if foreign:
        print(f"  unset {shlex.join(foreign)}")
    for name, value in settings.items():
        print(f"  export {name}={shlex.quote(value)}")
    for arguments_text in (
        "status",
        "hold add events --reason 'a trial'",
        "plan --at 2040-01-01",
        "audit --format html > audit.html",
    ):
        print(f"  {shlex.quote(sys.argv[0])} {arguments_text}")
    print(f"\nTo remove it:\n\n  {stage.removal()}")
