"""From a situation to a plan: what each action asks for, less what the brake, a pause and the window hold back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Protocol, cast

from scheduler import actions, notices, text
from scheduler.ddl import hooks
from scheduler.model.bounds import BEGINNING
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import Trust
from scheduler.model.step import Approval, Lane, Step, Wait, is_approved
from scheduler.model.tree import Fingerprint
from scheduler.retention import brake, holds
from scheduler.situation import Situation


class RoutineAction(Protocol):
    """A file in `actions` that is part of every run."""

    ORDER: int

    def needs(self, situation: Situation) -> Needs: ...

    def plan(self, situation: Situation) -> Iterable[Step | Finding]: ...


@cache
def routine_actions() -> list[RoutineAction]:
    """In their order, and then by name."""
    modules = [import_module(found.name) for found in iter_modules(actions.__path__, f"{actions.__name__}.")]
    return sorted((cast(RoutineAction, m) for m in modules if hasattr(m, "ORDER")), key=lambda action: action.ORDER)


def needs(situation: Situation) -> list[Needs]:
    found = [action.needs(situation) for action in routine_actions()]
    if brake.weighs_the_rest(situation.observed, situation.leaving):
        found.append(Needs(counted=tuple(situation.observed.partitions)))
    return found


def plan_run(situation: Situation, approval: Approval = False) -> TablePlan:
    """What a run does with one table."""
    ordered: list[tuple[int, Step]] = []
    findings: list[Finding] = []
    for action in routine_actions():
        for found in action.plan(situation):
            if isinstance(found, Finding):
                findings.append(found)
            else:
                ordered.append((action.ORDER, found))
    # A partition's archive comes just before its drop.
    ordered.sort(key=lambda entry: (entry[0], entry[1].due if entry[1].lane is Lane.EXPIRY else BEGINNING))
    steps, trust = _apply_brake(situation, [step for _, step in ordered], findings, approval)
    steps = _ask_about_gap(situation, steps, findings, approval)
    if "before_expire" in situation.observed.hook_problems:
        steps = [step._replace(waits=Wait.REPAIR) if _expires(step) else step for step in steps]
    plan = _bound(situation, [*steps, *findings], approval)
    steps = [step._replace(waits=waits) if (waits := _waits_for(situation, step)) else step for step in plan.steps]
    findings = [*plan.findings, *notices.of(situation, steps)]
    plan = replace(plan, held=situation.held, trust=trust, window=situation.window, pausable=True)
    return replace(plan, steps=_with_calls(situation, steps), findings=tuple(findings))


def assemble(situation: Situation, parts: Iterable[Step | Finding], approval: Approval = False) -> TablePlan:
    """A command's own plan."""
    plan = _bound(situation, parts, approval)
    return replace(plan, steps=_with_calls(situation, plan.steps))


def _expires(step: Step) -> bool:
    return step.lane is Lane.EXPIRY and step.yields_to_holds


def _with_calls(situation: Situation, steps: Sequence[Step]) -> tuple[Step, ...]:
    """`after_create` comes once the last partition is made, so that none waits for the call on another."""
    calls = [hooks.calls_after(situation, step) for step in steps] if situation.policy.after_create else []
    end = max((place for place, some in enumerate(calls, 1) if some), default=0)
    return (*steps[:end], *(call for some in calls for call in some), *steps[end:])


def _bound(situation: Situation, parts: Iterable[Step | Finding], approval: Approval) -> TablePlan:
    """A plan of these steps, with the checks that every step is bound by."""
    table, observed, listed = situation.table, situation.observed, list(parts)
    steps = [part for part in listed if isinstance(part, Step)]
    findings = [part for part in listed if isinstance(part, Finding)]
    if long := [step for step in steps if step.needs and not step.waits and not is_approved(step, approval)]:
        waiting = {step.label for step in long}
        steps = [step._replace(waits=Wait.APPROVAL) if step.label in waiting else step for step in steps]
        findings.append(_needs_a_pause(situation, long))
    expects: tuple[Fingerprint, ...] = ()
    if steps:
        expects = tuple(node.fingerprint for node in observed.line)
        expects += observed.fingerprints(table.default.oid) if table.default else ()
    subject = (table.name, situation.policy, situation.now, table.oid, observed.memory, observed)
    return TablePlan(*subject, tuple(steps), tuple(findings), expects=expects, hold_reach=holds.reach(table))


def _needs_a_pause(situation: Situation, steps: list[Step]) -> Finding:
    names = text.some([f"{step.action} {step.label}" for step in steps])
    longest = text.seconds(max(step.needs or 0 for step in steps))
    message = (
        f"{names} would hold others up for as long as {longest}, which is over max_pause. "
        "To approve that, add --yes. To allow it every time, raise max_pause and set a window."
    )
    return Finding(FindingKind.APPROVAL, message)


def _apply_brake(
    situation: Situation, steps: list[Step], findings: list[Finding], approval: Approval
) -> tuple[list[Step], Trust]:
    judged = brake.judge(
        situation.policy, situation.observed, situation.leaving, situation.now, situation.leaving_archives
    )
    if not judged.why and not judged.unsure:
        return steps, judged.trust
    removals = [step for step in steps if step.removes]
    if all(is_approved(step, approval) for step in removals):
        return steps, judged.if_approved or judged.trust
    if judged.why:
        total = sum(step.size.bytes for step in removals if step.size)
        names = text.some([step.label or "" for step in removals], 12)
        message = (
            f"removing {_counted(removals)} ({text.size(total)}) needs approval, because "
            f"{judged.why}: {names}. To approve: {text.command('run-now', situation.table.name, '--yes')}"
        )
        findings.append(Finding(FindingKind.APPROVAL, message))
    waits = Wait.APPROVAL if judged.why else Wait.LOCK
    return [step._replace(waits=waits) if step.yields_to_holds else step for step in steps], judged.trust


def _counted(removals: Sequence[Step]) -> str:
    nouns = Counter("archive" if step.lane is Lane.ARCHIVES else "partition" for step in removals)
    return " and ".join(text.plural(count, noun) for noun, count in nouns.items())


def _ask_about_gap(situation: Situation, steps: list[Step], findings: list[Finding], approval: Approval) -> list[Step]:
    gap = set(situation.long_gap)
    creations = (step for step in steps if step.lane is Lane.CREATION and not step.waits) if gap else ()
    filling = (step for step in creations if step.partition and (step.partition.lower, step.partition.upper) in gap)
    if not (waiting := {step.id for step in filling if not is_approved(step, approval)}):
        return steps
    first, last = (text.moment(edge, situation.policy.timezone) for edge in (min(gap)[0], max(gap)[1]))
    message = (
        f"{text.plural(len(waiting), 'past period')} between {first} and {last} have no partition, and so many are "
        f"created only on approval: {text.command('run-now', situation.table.name, '--yes')}. "
        "Or set start to the date from which you need them."
    )
    findings.append(Finding(FindingKind.GAP, message))
    return [step._replace(waits=Wait.APPROVAL) if step.id in waiting else step for step in steps]


def _waits_for(situation: Situation, step: Step) -> Wait | None:
    if not step.lane.creates and holds.pause_on(situation.observed, situation.now, step.hold_reach):
        return Wait.PAUSE
    if step.needs_window and step.waits is not Wait.APPROVAL and situation.window_is_closed:
        return Wait.WINDOW
    return None
