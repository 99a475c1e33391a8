"""What a refusal means, and what to say of a step that is given up: what happened, to what, and what to do next."""

import time

from scheduler import text
from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.ddl.guards import Refusal
from scheduler.engine.attempt import Attempt
from scheduler.errors import AnotherRun, Busy, LifecycleError, OldSnapshot, Rejected, RowsChanged, RowsInUse, TooSlow
from scheduler.ledger.history import Entry, Recorder
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.phase import Alone, Outcome, Record, Transaction
from scheduler.model.plan import TablePlan
from scheduler.model.step import Action, Lane, Setback, Step
from scheduler.policy.names import quoted

_DEPENDED_ON, _FORBIDDEN, _NO_IDENTITY = "2BP01", "42501", "42P10"
_LONGEST_REHEARSAL = 120.0


def _sqlstate(problem: LifecycleError) -> str:
    return problem.sqlstate if isinstance(problem, Rejected) else ""


def kinds_of(problem: LifecycleError) -> list[Setback]:
    """None of them, where no other way or longer budget would help."""
    if isinstance(problem, AnotherRun | OldSnapshot) or _sqlstate(problem) in ("", Refusal.STALE):
        return []
    kinds = {
        RowsInUse: Setback.ROWS_IN_USE,
        RowsChanged: Setback.ROWS_CHANGED,
        Busy: Setback.BUSY,
        TooSlow: Setback.SLOW,
    }
    return [next((setback for kind, setback in kinds.items() if isinstance(problem, kind)), Setback.REFUSED)]


def concerns_one_partition(problem: LifecycleError) -> bool:
    of_its_rows = (Refusal.ROWS_REFERRED_TO, Refusal.ROWS_MISPLACED, Refusal.PROCESSED_OTHER_ROWS)
    return _sqlstate(problem) in (*of_its_rows, Refusal.REFUSED, _DEPENDED_ON)


def is_at_before_expire(attempt: Attempt) -> bool:
    """Whatever keeps that call from succeeding, each further partition would be detached only to meet it too."""
    if not attempt.step.ways or attempt.step.waits or attempt.finished:
        return False
    record = attempt.way.phases[attempt.phases_done].record
    return bool(record and record.action is Action.BEFORE_EXPIRE)


def lets_others_try(step: Step, refusal: Rejected) -> bool:
    """Perhaps only this partition is in use. But new ones all wait for the same locks, and the first matters most."""
    return step.lane is not Lane.CREATION or isinstance(refusal, OldSnapshot | RowsInUse)


def may_be_half_done(attempt: Attempt) -> bool:
    return bool(attempt.step.ways) and isinstance(attempt.way.phases[attempt.phases_done], Alone)


def outcome_of(problem: LifecycleError) -> Outcome:
    return Outcome.POSTPONED if isinstance(problem, Busy) else Outcome.FAILED


def report(
    db: Database, plan: TablePlan, attempt: Attempt, others: int, problem: LifecycleError, uncalled: bool
) -> list[Finding]:
    """Records it, unless another run has the work in hand. `others` more partitions wait with this one.

    `uncalled` says that it ended at the call of `before_expire`.
    """
    step, outcome, cause = attempt.step, outcome_of(problem), str(problem).rstrip(".")
    advice = _about_sequences(db, plan, step, problem) or _advice(plan, step, problem)
    if isinstance(problem, TooSlow) and not step.optional:
        cause, advice = _too_slow(db, plan, attempt)
    if uncalled and not isinstance(problem, AnotherRun):
        stays = f"{step.label} is detached and keeps its rows, and no other is detached until a call on it succeeds."
        advice = stays if _sqlstate(problem) == Refusal.HOOK_FAILED else f"{advice} {stays}"
    name = step.label or "the table"
    subject = f"{name} and {others:,} more were" if others else f"{name} was"
    message = f"{subject} not {step.past_tense}: {cause}. {advice}"
    is_call = step.action in (Action.BEFORE_EXPIRE, Action.AFTER_CREATE)
    if is_call and _sqlstate(problem) == Refusal.HOOK_FAILED and not others:  # It was passed to the function, in vain.
        message = f"{name}: {cause}. {advice}"
    kind = FindingKind.POSTPONED if outcome is Outcome.POSTPONED else FindingKind.FAILED
    in_hand = isinstance(problem, AnotherRun) and _runs_take_it(plan, step)
    findings = [Finding(kind, message, attention=not (step.optional or in_hand))]
    if isinstance(problem, AnotherRun):
        return findings
    bounds = (step.partition.lower, step.partition.upper, step.partition.ids) if step.partition else ()
    detail = {"partitions_waiting": others + 1} if others else None
    entry = Entry(Record(step.action, cause, step.label, *bounds)._replace(outcome=outcome, detail=detail))
    # The words for a wait name a process and a time, and so differ on every run.
    lasting_cause = type(problem).__name__ if isinstance(problem, Busy | TooSlow) else cause
    try:
        db.write(
            Recorder.of(plan).once(f"{step.action} {step.item or step.label}", lasting_cause, entry), lock_timeout=10
        )
        Recorder.of(plan).log(entry)
    except Rejected as refusal:
        findings.append(Finding(FindingKind.FAILED, f"the history could not be written: {refusal}"))
    return findings


def _too_slow(db: Database, plan: TablePlan, attempt: Attempt) -> tuple[str, str]:
    step, extension = attempt.step, attempt.extension
    budgets = [phase.budget or 0 for phase in attempt.way.phases if isinstance(phase, Transaction)]
    if not any(budgets):
        return "the server ended it for running too long", _trying_again(plan, step)
    limit = f"max_pause ({text.seconds(max(budgets))})"
    if extension:
        limit = f"the {text.seconds(extension.budget)} that it was allowed beyond max_pause"
    cause = f"it would hold others up for longer than {limit}"
    if step.rehearsal and (needed := _rehearse(db, step.rehearsal)):
        referrers = ", ".join(dict.fromkeys(str(key.referrer.name) for key in plan.observed.table.incoming))
        cause += f". Checking the foreign keys of {referrers} would hold up writers for about {text.seconds(needed)}"
    if step.removes and (clock := plan.observed.ids.clock):
        cause += f". An index on {quoted(clock.column)} makes the check of its rows' times quick"
    if any(one.needs_approval for one in step.extensions) and not attempt.approved:
        return cause, "To approve that, add --yes. To allow it every time, raise max_pause and set a window."
    return cause, "To allow that, raise max_pause."


def _rehearse(db: Database, rehearsal: str) -> float | None:
    began = time.monotonic()
    try:
        db.read(rehearsal, seconds=_LONGEST_REHEARSAL)
    except Rejected:
        return None
    return time.monotonic() - began


def _about_sequences(db: Database, plan: TablePlan, step: Step, problem: LifecycleError) -> str | None:
    """A table that became a partition may still own the sequence that all the others use."""
    if _sqlstate(problem) != _DEPENDED_ON or not step.partition:
        return None
    owned = catalog.sequences_owned_by(db, step.partition.oid)
    remedies = [f"ALTER SEQUENCE {name} OWNED BY {plan.name}.{quoted(column)};" for name, column in owned]
    return f"It owns a sequence, which must stay. Run: {' '.join(remedies)}" if remedies else None


def _advice(plan: TablePlan, step: Step, problem: LifecycleError) -> str:
    state, observed = _sqlstate(problem), plan.observed
    if state == Refusal.HOOK_FAILED:
        return "It takes rows all the same, and the next run calls the function again."
    if state == Refusal.PROCESSED_OTHER_ROWS:
        return "Undo the change. Or account for it in the function's results, and then drop the table yourself."
    if state == _DEPENDED_ON:
        return "Drop or change what depends on it."
    if state == Refusal.ROWS_REFERRED_TO and step.removes:
        return "It goes once no row refers to it."
    if state == Refusal.ROWS_MISPLACED:
        return f"To move them where they belong: {text.command('rescue', plan.name)}"
    if state == Refusal.REFUSED and step.destroys:
        return "Move or delete those rows."
    if state == _FORBIDDEN and isinstance(problem, Rejected) and problem.routine == "check_enable_rls":
        return "Row security would hide rows from this role. Give it BYPASSRLS."
    if state == _FORBIDDEN and isinstance(problem, Rejected) and problem.routine == "check_can_set_role":
        owner = quoted(observed.table.owner)
        return f"New partitions go to {owner}. Connect as that role, or grant it to this one WITH SET TRUE."
    if state == _FORBIDDEN:
        return (
            f"The table's owner, {observed.table.owner}, must own every partition too, and have CREATE on the schema."
        )
    if state == _NO_IDENTITY:
        return "Give the table a primary key, and have its publications send and filter by that key's columns."
    if step.lane is Lane.CREATION and observed.default_rows.unreadable:
        return f"The default partition could not be read: {observed.default_rows.unreadable}."
    if isinstance(problem, OldSnapshot) and _runs_take_it(plan, step):
        return "It goes ahead once that transaction has ended."
    return _trying_again(plan, step)


def _runs_take_it(plan: TablePlan, step: Step) -> bool:
    return not plan.by_command or step.lane is Lane.AFTER_CREATION


def _trying_again(plan: TablePlan, step: Step) -> str:
    if _runs_take_it(plan, step):
        return "The next run tries again."
    return "Once that has ended or is put right, run the same command again."
