"""Prints plans, and what a run made of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import starmap

from scheduler import text
from scheduler.cli import output, tables
from scheduler.model.bounds import id_ends
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.phase import Outcome, Transaction
from scheduler.model.results import Plan, PlannedTable, Result
from scheduler.model.step import Action, Phase, Step, Wait, Way, as_script

FIELDS = (
    *("table", "partition", "action", "from", "to", "reason"),
    *("bytes", "rows", "rows_estimated", "waits", "cutoff", "database", "id_from", "id_to"),
)
_FEW_TABLES, _FEW_STEPS = 20, 50
_AWAITED = {
    Wait.APPROVAL: "approval",
    Wait.WINDOW: "the window",
    Wait.PAUSE: "the end of a pause",
    Wait.LOCK: "a lock",
    Wait.RESCUE: "rescue",
    Wait.REPAIR: "a repair",
}


def _record(table: PlannedTable, step: Step) -> output.Record:
    size, partition = step.size, step.partition
    return {
        "table": table.table,
        "partition": step.label,
        "action": step.action,
        "from": partition.lower if partition and not partition.ids else None,
        "to": partition.upper if partition and not partition.ids else None,
        **id_ends(partition and partition.ids),
        "reason": step.reason,
        "bytes": size.bytes if size else None,
        "rows": size.rows if size else None,
        "rows_estimated": not size.counted if size else None,
        "waits": step.waits,
        "cutoff": table.cutoff,
        "database": table.database,
    }


def _budget(way: Way) -> float:
    return max((phase.budget or 0 for phase in way.phases if isinstance(phase, Transaction)), default=0)


def _program(step: Step) -> output.Record:
    phases = step.ways[0].phases if step.ways else ()
    locks = (lock for phase in phases if isinstance(phase, Transaction) for lock in (*phase.early_locks, *phase.locks))
    return {
        "sql": step.sql,
        "locks": list(dict.fromkeys(f"{lock.relation.name}: {lock.mode}" for lock in locks)),
        "max_pause_ms": round(1000 * _budget(step.ways[0])) if step.ways else None,
        "fallbacks": [{"when": _when(way), "sql": as_script(way.statements)} for way in step.ways[1:]],
    }


def _when(way: Way) -> str:
    return ", or ".join(way.after)


def findings(name: object, found: Iterable[Finding], form: str = "table") -> None:
    for finding in found:
        if form == "table":
            output.show(f"{name}: {finding.message}", "bad" if finding.attention else "notice")
        else:
            output.say(f"{name}: {finding.message}")


def _names(planned: Iterable[PlannedTable]) -> list[str]:
    listed = list(planned)
    several = len({table.database for table in listed}) > 1
    return [f"{table.table} in {table.database}" if several else table.table for table in listed]


def show(plan: Plan, form: str) -> None:
    if form == "sql":
        for table in plan.tables:
            show_sql(table)
    elif form != "table":
        steps = (_record(table, step) | _program(step) for table in plan.tables for step in table.steps)
        output.records(form, (*FIELDS, "sql", "locks", "max_pause_ms", "fallbacks"), steps)
    many = len(plan.tables) > _FEW_TABLES or len(plan.steps) > _FEW_STEPS
    if form == "table" and many and (plan.steps or plan.findings):
        _show_overview(plan)
    for name, table in zip(_names(plan.tables), plan.tables, strict=True):
        if form == "table" and (table.steps or (table.manageable and len(plan.tables) <= _FEW_TABLES)):
            _show_steps(name, table, many)
        findings(name, table.findings, form)
    if form == "table":
        output.show(_summary(plan))


def _show_overview(plan: Plan) -> None:
    output.show(_summary(plan), "title")
    groups: dict[tuple[str, str], list[Step]] = {}
    for step in plan.steps:
        groups.setdefault((step.action, step.waits or ""), []).append(step)
    rows = []
    for (action, waits), steps in groups.items():
        size, touched = sum(step.size.bytes for step in steps if step.size), {(s.database, s.table) for s in steps}
        rows.append((action, f"{len(steps):,}", f"{len(touched):,}", text.size(size) if size else "", waits))
    if rows:
        tables.show(("Step", "Count", "Tables", "Size", "Waits for"), rows, indent=2)
    troubled = {(finding.database, finding.table, finding.kind) for finding in plan.findings if finding.attention}
    for kind, count in Counter(kind for _, _, kind in troubled).most_common():
        output.show(f"{kind}: needs attention on {text.plural(count, 'table')}", "bad", indent=2)
    print()


def _to_do(action: str, count: int) -> str:
    if action == Action.REMOVE_ARCHIVE:
        return f"{text.plural(count, 'archive')} to remove"
    is_call = action in (Action.BEFORE_EXPIRE, Action.AFTER_CREATE)
    return f"{text.plural(count, 'call')} of {action}" if is_call else f"{count:,} to {action}"


def _summary(plan: Plan) -> str:
    if not (steps := plan.steps):
        return _why_nothing(len(plan.tables), plan.findings, bool(plan.errors))
    counts = ", ".join(_to_do(action, count) for action, count in Counter(step.action for step in steps).items())
    if freed := sum(step.size.bytes for step in steps if step.destroys and step.size):
        counts += f"; frees {text.size(freed)}"
    waiting = _waiting(steps)
    return f"Plan: {counts}." + (f" Of those, {', and '.join(waiting)}." if waiting else "")


def _waiting(steps: Iterable[Step]) -> list[str]:
    counts = Counter(step.waits for step in steps if step.waits)
    return [
        f"{text.plural(n, 'step')} {'waits' if n == 1 else 'wait'} for {_AWAITED[waits]}" for waits, n in counts.items()
    ]


def _why_nothing(count: int, found: Sequence[Finding], failed: bool, reasons: Sequence[str] = ()) -> str:
    reasons = list(reasons)
    if held := {(f.database, f.table) for f in found if f.kind is FindingKind.HELD}:
        reasons.append(f"holds keep what has expired in {text.plural(len(held), 'table')}")
    if paused := {(f.database, f.table) for f in found if f.kind is FindingKind.PAUSED}:
        reasons.append(f"{text.plural(len(paused), 'table')} paused")
    if troubled := {(f.database, f.table) for f in found if f.attention}:
        reasons.append(f"attention is needed on {text.plural(len(troubled), 'table')}")
    if failed:
        reasons.append("a database could not be served")
    if not reasons and not count:
        reasons.append("no table has a policy")
    return (
        f"No step is taken: {'; '.join(reasons)}." if reasons else f"Nothing to do for {text.plural(count, 'table')}."
    )


def _show_steps(name: str, table: PlannedTable, many: bool) -> None:
    policy = table.policy
    cutoff = f", cutoff {text.moment(table.cutoff, table.zone)}" if table.cutoff else ""
    output.show(f"{name}: interval {policy['interval']}, retain {policy['retain']}{cutoff}", "title")
    if table.steps:
        headings = ("Step", "Partition", "From", "To", "Amount", "Reason")
        tables.show(headings, (_row(table, step) for step in table.steps), ["Reason"], indent=2, many=many)
        print()


def _row(table: PlannedTable, step: Step) -> tuple[object, ...]:
    partition, size, reason = step.partition, step.size, step.reason
    bounds = output.ends(partition.lower, partition.upper, partition.ids, table.zone) if partition else ["", ""]
    records = [phase.record for way in step.ways[:1] for phase in way.phases[:-1] if phase.record]
    if earlier := [record.action if record.reason == step.reason else record.reason for record in records]:
        reason += f" (first: {'; '.join(earlier)})"
    if step.waits:
        reason += f" (waits for {step.waits})"
    amount = text.amount(size.bytes, size.rows, not size.counted) if size else ""
    return step.action, step.label, *bounds, amount, reason


def show_sql(table: PlannedTable) -> None:
    """Only what makes a new, empty partition can be pasted. The rest is safe only with the executor's checks."""
    for step in table.steps:
        waits = f" (waits for {step.waits}, so a run leaves it out)" if step.waits else ""
        _comment(f"{table.table}: {' '.join(filter(None, [step.action, step.label]))}: {step.reason}{waits}")
        for number, way in enumerate(step.ways):
            if number:
                _comment(f"If {_when(way)}:")
            harmless = step.action is Action.CREATE and not (number or step.waits or step.moves or way.cleanup)
            for phase in way.phases:
                _show_phase(phase, runnable=harmless)
            for phase in way.cleanup:
                if phase.statements:
                    _comment("If it is given up after its first phase:")
                    _show_phase(phase, runnable=False)
        for extension in step.extensions:
            if not extension.needs_approval:
                _comment(f"If {', or '.join(extension.after)}, it may take {text.seconds(extension.budget)}.")
        print()


def _show_phase(phase: Phase, runnable: bool) -> None:
    statements = phase.statements
    if isinstance(phase, Transaction):
        statements = ["BEGIN", f"SET LOCAL lock_timeout = '{phase.lock_wait * 1000:.0f}ms'", *statements, "COMMIT"]
        if phase.budget:
            _comment(f"The server ends this if it holds others up for over {text.seconds(phase.budget)}.")
    for statement in statements:
        if runnable:
            print(f"{statement};")
        else:
            _comment(f"{statement};")


def _comment(words: str) -> None:
    print(f"-- {text.printable(words)}")


def _counted(done: str, count: int) -> str:
    """Such as "dropped 2", or "removed 2 from the archive"."""
    verb, *rest = done.split()
    return " ".join([verb, f"{count:,}", *rest])


def show_result(result: Result, form: str) -> None:
    if form != "table":
        taken = (
            _record(one.plan, step) | {"outcome": outcome}
            for one in result.tables
            for step, outcome in (*((step, Outcome.DONE) for step in one.done), *one.missed)
        )
        output.records(form, (*FIELDS, "outcome"), taken)
    for name, one in zip(_names(one.plan for one in result.tables), result.tables, strict=True):
        if form == "table" and one.done:
            counts = ", ".join(starmap(_counted, Counter(step.past_tense for step in one.done).items()))
            freed = f"; freed {text.size(one.bytes_freed)}" if one.bytes_freed else ""
            output.show(f"{name}: {counts}{freed}.", "good")
        findings(name, one.findings, form)
    if form == "table" and result.ok and not result.done:
        reasons = _waiting(step for one in result.tables for step in one.plan.steps)
        if left := sum(one.unfinished for one in result.tables):
            reasons.append(f"--only left out what is due on {text.plural(left, 'table')}")
        output.show(_why_nothing(len(result.tables), result.findings, False, reasons))
