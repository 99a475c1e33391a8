"""Commands about the policy file, and the demo."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

import typer

from scheduler import text
from scheduler.cli import output
from scheduler.cli.options import DEFAULT_CONFIG, Config, Dsn, Format, Output


def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Leave the server running, to try the other commands.")] = False,
) -> None:
    """Show the whole story on a throwaway server.

    Example: lifecycle demo --keep
    """
    from scheduler.cli.tour import tour

    tour(keep)


def init(
    source: Annotated[
        str | None, typer.Option("--from", metavar="SOURCE", help="pg_partman, or a postgresql-partition-manager file.")
    ] = None,
    dsns: Annotated[
        list[str] | None,
        typer.Option(
            "--dsn", metavar="DSN", help="A libpq URL or keyword string. Repeat it for several. Default: LIFECYCLE_DSN."
        ),
    ] = None,
) -> None:
    """Print a policy file for what the database holds.

    Example: lifecycle init --dsn postgresql:///iot > policies.yaml
    """
    from scheduler.api import Lifecycle

    # For an option that may be repeated, Typer would split the variable at its spaces.
    draft, left_out = Lifecycle().draft(source, dsns or [os.environ.get("LIFECYCLE_DSN", "")])
    print(draft, end="")
    for why in left_out:
        output.say(f"left out: {why}")


def validate(
    allow_unset: Annotated[
        bool, typer.Option("--allow-unset", help="Check the rest where a ${VARIABLE} is not set, as in CI.")
    ] = False,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    form: Output = Format.table,
) -> None:
    """Check the policy file, with no database.

    It shows each policy with its defaults filled in, and when the service would run.

    Example: lifecycle validate -c policies.yaml
    """
    from scheduler.api import Lifecycle
    from scheduler.policy import file
    from scheduler.policy.fields import KEYS
    from scheduler.service.notify import require_apprise

    found = file.load(config, serving=True, allow_unset=allow_unset)
    found.by_database(dsn)
    readable = (one for one in found.policies if not (found.unset and "${" in (one.database or "")))
    Lifecycle(replace(found, policies=tuple(readable)), dsn)  # Refuses a connection string that is not valid.
    require_apprise(found.notify)
    runs = [found.schedule.after(datetime.now(UTC).replace(microsecond=0))]
    for _ in range(2):
        runs.append(found.schedule.after(runs[-1]))
    policies = [{"table": str(policy.table), **policy.settings} for policy in found.policies]
    if found.unset:
        output.say(f"Not set, so what uses them was not checked: {', '.join(found.unset)}")
    if form == "json":
        print(output.to_json({"schedule": str(found.schedule), "next_runs": runs, "policies": policies}))
    elif form == "csv":
        output.records(form, [key for key in KEYS if key != "database"], policies)
    else:
        output.show(f"{config} is valid{', as far as it could be checked' if found.unset else ''}.", "good")
        for policy in found.policies:
            output.show(str(policy.table), "title")
            output.show(", ".join(f"{key}: {value}" for key, value in policy.settings.items()), indent=2, hang=0)
        times = ", ".join(text.moment(run, found.schedule.zone, clock=True) for run in runs)
        output.show(f"Schedule: {found.schedule}. Next runs: {times}.")


def schema() -> None:
    """Print the policy file's JSON Schema.

    Example: lifecycle schema > policies.schema.json
    """
    from scheduler.policy.fields import json_schema

    print(json.dumps(json_schema(), indent=2))
